"""Find a prompt, a chosen reply and a rejected one in a row of any of the usual forms."""

import re
from collections import Counter
from typing import Any

from tokenmill.errors import BadRecordError, MissingColumnError
from tokenmill.format import Role
from tokenmill.kinds.chat.content import MEDIA, malformed
from tokenmill.kinds.chat.reader import (
    PROMPT_COLUMNS,
    TEMPLATE_ARGS_COLUMN,
    TURN_COLUMNS,
    ChatReader,
    cell_of,
    check_replies,
    main_column,
)
from tokenmill.kinds.chat.turns import (
    ATTACHED_ROLES,
    Part,
    as_turns,
    parts_of_turns,
)
from tokenmill.kinds.columns import find_key, keys_among, listing, names_in

BRANCH_COLUMNS = {
    "chosen": ("chosen", "chosen_response", "response_chosen"),
    "rejected": ("rejected", "rejected_response", "response_rejected"),
}
FIELD = "{user: COLUMN, chosen: COLUMN, rejected: COLUMN}"
BRANCH: Part = (Role.BRANCH, "")
_SPEAKER = re.compile(r"\n\n(Human|Assistant): ?")  # in the transcripts of Anthropic's HH-RLHF


def branch_columns(row: Any) -> list[str]:
    """The row's columns for the chosen and the rejected reply, or none unless it has both."""
    keys = [find_key(row, names) for names in BRANCH_COLUMNS.values()]
    return keys if all(keys) else []


class PreferenceReader(ChatReader):
    watched_columns = (TEMPLATE_ARGS_COLUMN, *MEDIA)
    reply_columns = BRANCH_COLUMNS

    def columns(self, header: dict[str, Any]) -> tuple[list[str], list[str]]:
        needed = [name for field in self._branch_fields(header) for name in names_in(field)]
        if self.fields:
            return needed, self.named
        return needed, [*filter(None, [main_column(header)]), *self.optional_columns(header)]

    def parts_of(self, row: Any, notes: Counter[str]) -> list[Part]:
        fields, prompt = self._branch_fields(row), self._prompt(row, notes)
        has_prompt = any(role != Role.SYSTEM for role, _ in prompt)
        both = [_turns_in(row, field, has_prompt, notes) for field in fields]
        roles = self.source.roles
        first_role = parts_of_turns(both[0][:1], roles, Counter())[0][0]
        is_whole = first_role != Role.ASSISTANT or not has_prompt  # each is a whole conversation
        shared = _shared_turns(*both) if is_whole else 0
        chosen, rejected = (parts_of_turns(turns[shared:], roles, notes) for turns in both)
        for field, branch in zip(fields, (chosen, rejected), strict=True):
            _check_branch(branch, field, shared)
        check_replies(chosen)  # an empty reply may well be the rejected one

        if is_whole:
            history = parts_of_turns(both[0][:shared], roles, notes, first_scored=shared)
            prompt = _not_repeated(prompt, history + chosen) + history
        elif _last_role(prompt) == Role.ASSISTANT:
            raise malformed("the prompt ends with a reply; take that out with a `map`")
        if all(role == Role.SYSTEM for role, _ in prompt):
            raise BadRecordError(
                "lacking a prompt",
                f"the replies have no prompt; name its column in `field`, as in {FIELD}, or cut it "
                "off them with a `map`",
            )
        return [*prompt, BRANCH, *chosen, BRANCH, *rejected]

    def _branch_fields(self, row: Any) -> list[str]:
        if self.fields:
            return [self.fields[name] for name in BRANCH_COLUMNS]
        if keys := branch_columns(row):
            return keys
        columns = listing(row if isinstance(row, dict) else [])
        raise MissingColumnError(
            f"no known form of preference; set `field` to {FIELD}; the columns are {columns}. "
            "If a column says which reply is better, put them in order with a `map` instead"
        )

    def _prompt(self, row: Any, notes: Counter[str]) -> list[Part]:
        """What the row has in columns of its own. The replies in it are context only."""
        if self.fields:
            return self.prompt_by_field(row, notes)
        if not any(row[key] for key in keys_among(tuple(row), TURN_COLUMNS + PROMPT_COLUMNS)):
            return []
        if (turns := self.turns_of(row)) is None:
            return self.prompt_by_names(row, notes, history_scored=False)
        return parts_of_turns(turns, self.source.roles, notes, first_scored=len(turns))


def _turns_in(row: Any, field: str, has_prompt: bool, notes: Counter[str]) -> list[Any]:
    cell = cell_of(row, field)
    if cell is None or cell == []:
        raise BadRecordError("lacking a reply", f"{field!r} is empty; fill it or remove the row")
    if isinstance(cell, str) and not has_prompt and _SPEAKER.match(cell):
        said = _SPEAKER.split(cell)[1:]
        return [{"role": r, "content": text} for r, text in zip(said[::2], said[1::2], strict=True)]
    return as_turns("assistant", cell, field, notes)


def _shared_turns(chosen: list[Any], rejected: list[Any]) -> int:
    """How many first turns of two conversations are the same. Each keeps its last."""
    most = min(len(chosen), len(rejected)) - 1
    return next((n for n in range(most) if chosen[n] != rejected[n]), most)


def _check_branch(parts: list[Part], field: str, shared_turns: int) -> None:
    roles = [role for role, _ in parts]
    if roles[0] != Role.ASSISTANT:
        raise malformed(
            f"the two sides first differ in turn {shared_turns + 1}, which in {field!r} is no "
            "reply, so they do not answer the same prompt; mend or remove the row"
        )
    if roles.count(Role.UNSCORED) == roles.count(Role.ASSISTANT):
        raise malformed(f"each reply in {field!r} has weight 0; give one the weight 1")


def _not_repeated(prompt: list[Part], conversation: list[Part]) -> list[Part]:
    """Beside whole conversations, a prompt's column may add only a system turn."""
    more = [(r, t) for r, t in prompt if not any(t.strip() in text for _, text in conversation)]
    for role, text in more:
        if role != Role.SYSTEM:
            raise BadRecordError(
                "ambiguous",
                f"the two conversations lack the prompt {text[:60]!r} that another column has; "
                "to go by the conversations, put that column in `ignore`",
            )
    return more


def _last_role(parts: list[Part]) -> Role:
    return next(role for role, _ in reversed(parts) if role not in ATTACHED_ROLES)
