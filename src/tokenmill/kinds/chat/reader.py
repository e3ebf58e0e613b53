"""Find the turns of a chat in a row of any of the usual forms."""

from collections import Counter
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

from msgspec import to_builtins

from tokenmill.errors import BadRecordError, MissingColumnError
from tokenmill.format import Role
from tokenmill.kinds.chat.content import MEDIA, malformed, not_text
from tokenmill.kinds.chat.preamble import SYSTEM_COLUMNS, TOOL_COLUMNS, with_preamble
from tokenmill.kinds.chat.turns import (
    CONTENT_KEYS,
    ROLE_KEYS,
    ROLES,
    Part,
    as_turns,
    parsed,
    parts_of_turns,
)
from tokenmill.kinds.columns import (
    advice_on_branches,
    as_text,
    column,
    filled_keys,
    find_key,
    fold,
    has_columns,
    keys_among,
    listing,
    names_in,
    template_of,
    texts,
)
from tokenmill.kinds.kind import Parts, Reader
from tokenmill.params import SourceParams
from tokenmill.params.advice import as_yaml

TURN_COLUMNS = ("messages", "conversations", "conversation", "dialog", "dialogue", "turns")
PROMPT_COLUMNS = ("instruction", "prompt", "question", "input")
REPLY_COLUMNS = ("output", "completion", "response", "answer")
EXTRA_COLUMNS = ("input", "context")  # what Alpaca and Dolly add to an instruction
LABEL_COLUMNS = ("label", "kto_tag")  # whether the last reply is a good one
TEMPLATE_ARGS_COLUMN = "chat_template_kwargs"  # TRL gives these to the template, row by row


class ChatReader(Reader):
    has_known_forms = True
    watched_columns = (*LABEL_COLUMNS, TEMPLATE_ARGS_COLUMN, *MEDIA)
    # The usual names of the columns of replies, for each key of `field`.
    reply_columns: Mapping[str, tuple[str, ...]] = {"assistant": REPLY_COLUMNS}

    def __init__(self, source: SourceParams, predict: bool) -> None:
        super().__init__(source, predict)
        field = source.field
        if isinstance(field, list):
            field = {"user": field[0], "assistant": field[1]}
        self.fields = field if isinstance(field, dict) else {}  # a column or template by role
        self.turn_column = field if isinstance(field, str) else None
        self.named = [name for each in source.fields for name in names_in(each)]
        used = set(map(fold, [*self.named, *source.keep, source.group]))
        self.media_columns = tuple(name for name in MEDIA if name not in used)
        self.kept_labels = tuple(name for name in source.keep if fold(name) in LABEL_COLUMNS)

    def columns(self, header: dict[str, Any]) -> tuple[list[str], list[str]]:
        if self.fields:
            return names_in(self.fields["user"]), self.named
        if not (main := self.turn_column or main_column(header)):
            raise _unknown_format(header)
        return [main], self.optional_columns(header)

    def optional_columns(self, header: dict[str, Any]) -> list[str]:
        optional = [*TOOL_COLUMNS, *keys_among(tuple(header), SYSTEM_COLUMNS)[:1]]
        if self.turn_column:
            return optional
        optional += [name for names in self.reply_columns.values() for name in names]
        if find_key(header, TURN_COLUMNS):
            return optional
        return [*optional, *PROMPT_COLUMNS, *EXTRA_COLUMNS, "history"]

    def field_with(self, row: Any, columns: list[str]) -> dict[str, str] | None:
        if not isinstance(row, dict) or find_key(row, (*TURN_COLUMNS, "history", *TOOL_COLUMNS)):
            return None
        keys = tuple(row)
        prompt = [*columns, *dict.fromkeys(keys_among(keys, (*PROMPT_COLUMNS, *EXTRA_COLUMNS)))]
        if any(isinstance(row.get(key), list) for key in prompt):
            return None
        by_role = {"system": keys_among(keys, SYSTEM_COLUMNS)[:1], "user": prompt}
        by_role |= {role: filled_keys(row, names)[:1] for role, names in self.reply_columns.items()}
        return {role: template_of(names) for role, names in by_role.items() if names}

    def question_about(self, name: str, cell: Any) -> str | None:
        if fold(name) in LABEL_COLUMNS and (value := str(cell).lower()) in ("false", "0", "0.0"):
            good = True if value == "false" else {"not": 0}
            where, keep = to_builtins(self.source.where) | {name: good}, self.source.keep
            keep = keep | {name: "auto"} if isinstance(keep, dict) else [*keep, name]
            return (
                f"{name!r} is {value}, so this may be a bad reply, and it would be trained on like "
                "the good ones. To train on the good replies only, add\n"
                f"    where: {as_yaml(where)}\n"
                "or, to have each chat's label in the batch, as KTO needs, add\n"
                f"    keep: {as_yaml(keep)}\n"
                "or, if the column does not say whether a reply is good, add"
            )
        if fold(name) == TEMPLATE_ARGS_COLUMN and cell:
            return (
                f"{name!r} has arguments for the chat template, {str(cell)[:60]}, but a source has "
                "one set of those. Put them in tokenize.template_args, with a source for each set "
                "if the rows differ, and then add"
            )
        return None

    def read(self, rows: list[Any], notes: Counter[str]) -> Parts:
        chats = []
        for row in rows:
            has_more = isinstance(row, dict) and len(row) > 1
            for key in keys_among(tuple(row), self.media_columns) if has_more else ():
                if row[key]:
                    raise not_text(fold(key), f"the column {key!r}", f"add `ignore: [{key}]`")
            parts, own = self.parts_of(row, notes), row if has_more else {}
            if self.fields:  # then no column is read for its name
                own = (
                    {"tools": cell_of(row, self.fields["tools"])} if "tools" in self.fields else {}
                )
            chats.append(with_preamble(parts, own, self.source.system))
        roles = bytes([role for chat in chats for role, _ in chat])
        return Parts(list(map(len, chats)), roles, [text for chat in chats for _, text in chat])

    def parts_of(self, row: Any, notes: Counter[str]) -> list[Part]:
        """The role and the text of each part of a row's turns.

        >>> reader = ChatReader(SourceParams(path="a", kind="chat"), predict=False)
        >>> parts = reader.parts_of({"question": "Why?", "answer": "So."}, Counter())
        >>> [(role.name, text) for role, text in parts]
        [('USER', 'Why?'), ('ASSISTANT', 'So.')]
        """
        # A true or false label is about the last reply, so the earlier ones are context only.
        labels = filled_keys(row, self.kept_labels) if self.kept_labels else ()
        scored = not any(str(row[key]).lower() in ("true", "false") for key in labels)
        if self.fields:
            parts = self.prompt_by_field(row, notes) + self._reply_by_field(row, notes)
        elif (turns := self.turns_of(row)) is None:
            parts = self.prompt_by_names(row, notes, scored)
            if reply := _only_filled(row, REPLY_COLUMNS):
                parts += self.cell_parts("assistant", row[reply], reply, notes)
        else:
            turns = turns + self._reply_after(turns, row, notes)
            first = 0 if scored else len(turns) - 1
            parts = parts_of_turns(turns, self.source.roles, notes, first_scored=first)
        if not (self.predict and parts):
            check_replies(parts, row)
        return parts

    def turns_of(self, row: Any) -> list[Any] | None:
        """The row's list of turns, if it has one."""
        if isinstance(row, list) and not self.turn_column:
            return row
        if not (name := self.turn_column or find_key(row, TURN_COLUMNS)):
            return None
        turns = parsed(column([row], name, "field")[0], f"the turns in {name!r}")
        if not isinstance(turns, list):
            raise malformed(f"{name!r} holds no list of turns; check `field`")
        return turns

    def prompt_by_names(self, row: Any, notes: Counter[str], history_scored: bool) -> list[Part]:
        """A prompt as in Alpaca, perhaps after a history of earlier prompts and replies."""
        if not find_key(row, PROMPT_COLUMNS):
            raise _unknown_format(row)
        parts = []
        history = parsed(row.get(find_key(row, ("history",))) or [], "'history'")
        for exchange in history if isinstance(history, list) else [history]:
            if not (isinstance(exchange, list) and len(exchange) == 2):
                raise malformed("'history' must be a list of [prompt, reply]")
            for role, cell in zip(("user", "assistant"), exchange, strict=True):
                parts += self.cell_parts(role, cell, "history", notes, history_scored)
        prompt = _only_filled(row, PROMPT_COLUMNS[:-1]) or _only_filled(row, PROMPT_COLUMNS[-1:])
        if not prompt:
            advice = "the prompt is empty; fill it or remove the row"
            raise BadRecordError("lacking a prompt", advice)
        asked = row[prompt]
        for extra in filled_keys(row, EXTRA_COLUMNS):
            if extra != prompt:
                asked = f"{as_text(asked, prompt)}\n\n{as_text(row[extra], extra)}"
        return parts + self.cell_parts("user", asked, prompt, notes, scored=False)

    def prompt_by_field(self, row: Any, notes: Counter[str]) -> list[Part]:
        system = texts([row], self.fields["system"])[0] if "system" in self.fields else ""
        parts = [(Role.SYSTEM, system)] if system else []
        if user := self.fields.get("user"):
            parts += self.cell_parts("user", cell_of(row, user), user, notes, scored=False)
        return parts

    def cell_parts(
        self, role: str, cell: Any, name: str, notes: Counter[str], scored: bool = True
    ) -> list[Part]:
        turns = as_turns(role, cell, name, notes)
        return parts_of_turns(turns, self.source.roles, notes, 0 if scored else len(turns))

    def _reply_by_field(self, row: Any, notes: Counter[str]) -> list[Part]:
        field = self.fields.get("assistant")
        if not field or (self.predict and not has_columns(row, field)):
            return []
        cell = cell_of(row, field)
        return [] if cell in (None, "") else self.cell_parts("assistant", cell, field, notes)

    def _reply_after(self, turns: list[Any], row: Any, notes: Counter[str]) -> list[Any]:
        """Some datasets hold the last reply in a column of its own, and some repeat it there."""
        has_columns_to_read = isinstance(row, dict) and not self.turn_column
        if not (reply := has_columns_to_read and _only_filled(row, REPLY_COLUMNS)):
            return []
        last = turns[-1] if turns and isinstance(turns[-1], dict) else {}
        if ROLES.get(fold(str(last.get(find_key(last, ROLE_KEYS))))) == Role.USER:
            return as_turns("assistant", row[reply], reply, notes)
        if row[reply] != last.get(find_key(last, CONTENT_KEYS)):
            notes[f"chats whose column {reply!r} was not read"] += 1
        return []


def main_column(row: Any) -> str | None:
    """Return the column of turns, or else that of the prompt."""
    return find_key(row, TURN_COLUMNS) or find_key(row, PROMPT_COLUMNS)


def cell_of(row: Any, field: str) -> Any:
    """The value of a column, or the text of a template."""
    return texts([row], field)[0] if "{" in field else column([row], field, "field")[0]


def check_replies(parts: list[Part], row: Any = None) -> None:
    if not any(role in (Role.ASSISTANT, Role.CALLS) and text.strip() for role, text in parts):
        if other_kind := advice_on_branches(row):
            raise BadRecordError("lacking a reply", f"the chat has no reply. {other_kind}")
        raise BadRecordError(
            "lacking a reply",
            "the chat has no reply",
            last_resort="If no chat has a reply, check `field` and `roles`; prompts for a model to "
            'answer belong in the split predict, with `files: {predict: "*"}`',
        )
    for (role, text), (following, _) in pairwise([*parts, (Role.USER, "")]):
        if role == Role.ASSISTANT and not text.strip() and following != Role.CALLS:
            raise BadRecordError("lacking a reply", "a reply is empty; fill it or remove it")


def _unknown_format(row: Any) -> BadRecordError:
    there = f"the columns are {listing(row)}" if isinstance(row, dict) else "the row is no object"
    advice = "set `field` to the column of turns, or to {user: COLUMN, assistant: COLUMN}"
    return MissingColumnError(f"no known form of chat; {advice}; {there}")


def _only_filled(row: Any, names: tuple[str, ...]) -> str | None:
    """Return the one of these columns that has a value. Choosing among several would lose text."""
    found = filled_keys(row, names)
    if any(row[key] != row[found[0]] for key in found):
        raise BadRecordError(
            "ambiguous",
            f"{' and '.join(map(repr, found))} are all filled; put those that are not to be read "
            f"in `ignore`, or join them in `field` with the template {as_yaml(template_of(found))}",
        )
    return found[0] if found else None
