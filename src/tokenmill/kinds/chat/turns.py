"""Make parts of turns, in any of the usual ways to write them."""

from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import msgspec

from tokenmill.errors import BadRecordError
from tokenmill.format import Role
from tokenmill.kinds.chat.content import MEDIA, are_pieces, malformed, not_text, read_content
from tokenmill.kinds.columns import as_text, find_key, fold, listing, to_json
from tokenmill.params.advice import as_yaml

Part = tuple[Role, str]

ROLES = {
    **dict.fromkeys(["system", "developer"], Role.SYSTEM),
    **dict.fromkeys(["user", "human", "prompter"], Role.USER),
    **dict.fromkeys(["assistant", "gpt", "chatgpt", "bot", "model", "ai"], Role.ASSISTANT),
    **dict.fromkeys(["tool", "function", "observation", "function_response", "ipython"], Role.TOOL),
    **dict.fromkeys(["function_call", "tool_call"], Role.CALLS),
}
ROLE_KEYS = ("role", "from", "speaker", "author")
CONTENT_KEYS = ("content", "value", "text", "utterance", "message")
CALL_KEYS = ("tool_calls", "function_call")
REASONING_KEYS = ("reasoning_content", "thinking", "reasoning")  # transformers takes the first
THINK_START, THINK_END = "<think>", "</think>"  # around reasoning that is inside a reply's content
DETAIL_KEYS = ("name", "tool_call_id", *REASONING_KEYS)
WEIGHT_KEYS = ("weight", "loss_weight", "train")  # OpenAI's, LLaMA-Factory's and axolotl's
_READ_KEYS = {*ROLE_KEYS, *CONTENT_KEYS, *CALL_KEYS, *DETAIL_KEYS, *WEIGHT_KEYS}
ATTACHED_ROLES = (Role.CALLS, Role.DETAILS, Role.UNSCORED)  # such parts are of the turn before them


@lru_cache(maxsize=256)
def _turn_keys(keys: tuple[str, ...]) -> tuple[Any, Any]:
    turn = dict.fromkeys(keys)
    return find_key(turn, ROLE_KEYS), find_key(turn, CONTENT_KEYS)


def parsed(value: Any, what: str) -> Any:
    """Parse a value if it is JSON in a string, as in a table's cell or in ShareGPT's calls."""
    try:
        return msgspec.json.decode(value) if type(value) is str else value
    except (msgspec.DecodeError, RecursionError):
        raise malformed(f"{what} must be JSON, not {value[:60]!r}; parse it in a `map`") from None


def as_turns(role: str, cell: Any, name: str, notes: Counter[str]) -> list[Any]:
    """The cell of the column `name` holds turns, one turn, or the content of a turn of `role`."""
    if isinstance(cell, list | dict):
        items = cell if isinstance(cell, list) else [cell]
        if all(find_key(i, ROLE_KEYS) and find_key(i, CONTENT_KEYS + CALL_KEYS) for i in items):
            return items
        if not all(isinstance(item, dict) for item in items):
            raise malformed(f"{str(cell)[:60]} is a list; pick one in `field`, as in `{name}.0`")
        if role == "assistant" and not are_pieces(cell):
            notes[f"cells of {name!r} read as JSON text"] += 1
            cell = to_json(cell)
    return [{"role": role, "content": cell if isinstance(cell, list) else as_text(cell, name)}]


def parts_of_turns(
    turns: Iterable[Any], roles: dict[str, Any], notes: Counter[str], first_scored: int = 0
) -> list[Part]:
    """Replies before the turn `first_scored` are context only. `roles` is the source's."""
    parts: list[Part] = []
    for index, turn in enumerate(turns):
        if isinstance(turn, str):  # bare texts take turns, the user first
            role = Role.ASSISTANT if parts and parts[-1][0] == Role.USER else Role.USER
            parts.append((role, turn))
            weight = 1
        else:
            role = _add_turn(parts, turn, roles, notes)
            weight = _weight(turn) if len(turn) > 2 else 1
        if role == Role.ASSISTANT and (index < first_scored or not weight):
            parts.append((Role.UNSCORED, ""))
    return parts


def _add_turn(parts: list[Part], turn: Any, roles: dict[str, Any], notes: Counter[str]) -> Role:
    """Add its text, and then its calls and its details if it has any. Return its role."""
    if not isinstance(turn, dict):
        raise malformed(f"a turn must have a role and a content, not be {str(turn)[:60]}")
    role_key, key = _turn_keys(tuple(turn))
    calls = turn.get("tool_calls") or turn.get("function_call")
    if not role_key or not (key or calls):
        raise malformed(f"a turn needs 'role' and 'content', but has {listing(turn)}")
    name = str(turn[role_key])
    role = ROLES.get(roles.get(name) or fold(name))
    if role is None:
        raise BadRecordError(
            "with an unknown role",
            f"unknown role {name!r}; add `roles: {as_yaml(roles | {name: 'ROLE'})}`, where ROLE is "
            "assistant if the model is to write such turns, and else user, system or tool",
        )
    text: Any = turn.get(key)
    details = _details(turn, notes) if len(turn) > 2 else {}
    if role == Role.CALLS:
        role, calls, text = Role.ASSISTANT, text, ""
    calls = _calls(calls) if calls else []
    if not isinstance(text, str):
        text, reasonings, more_calls = read_content(text, role)
        calls += [call for each in more_calls for call in _calls(each)]
        if reasonings:
            given = [str(details.pop(key)) for key in REASONING_KEYS if details.get(key)]
            details[REASONING_KEYS[0]] = "\n\n".join(dict.fromkeys(given + reasonings))

    parts.append((role, text))
    if calls:
        if role != Role.ASSISTANT:
            raise malformed(f"a turn of {name!r} calls a tool, as only the assistant can")
        parts.append((Role.CALLS, to_json(calls)))
    if details:
        parts.append((Role.DETAILS, to_json(details)))
    return role


def _details(turn: dict[str, Any], notes: Counter[str]) -> dict[str, Any]:
    """The keys that go to the template. Those that are not read are counted."""
    for key, value in turn.items():
        if key in MEDIA and value:
            raise not_text(key, f"a turn's {key!r}")
        if value is not None and key not in _READ_KEYS and key not in _turn_keys(tuple(turn)):
            notes[f"turns whose {key} was not read"] += 1
    return {key: turn[key] for key in DETAIL_KEYS if turn.get(key) is not None}


def _weight(turn: dict[str, Any]) -> int:
    for key in WEIGHT_KEYS:
        if (value := turn.get(key)) is None:
            continue
        if (spelled := str(value).lower().removesuffix(".0")) not in ("0", "1", "false", "true"):
            raise BadRecordError(
                "with a weight other than 0 or 1",
                f"a turn's {key!r} is {value}, but a reply is either a target (1) or context only "
                "(0); round it with a `map`",
            )
        return int(spelled in ("1", "true"))
    return 1


def _calls(given: Any) -> list[dict[str, Any]]:
    given = parsed(given, "a tool call")
    return list(map(_call, given if isinstance(given, list) else [given]))


def _call(call: Any) -> dict[str, Any]:
    function = (call.get("function") or call) if isinstance(call, dict) else None
    if not (isinstance(function, dict) and isinstance(function.get("name"), str)):
        raise malformed(f"a tool call needs a name: {str(call)[:80]}")
    arguments = parsed(function.get("arguments") or {}, "a tool call's arguments")
    if not isinstance(arguments, dict):
        raise malformed(f"a tool call's arguments must be an object, not {str(arguments)[:60]}")
    named = {"type": "function", "function": {"name": function["name"], "arguments": arguments}}
    return named | ({"id": call["id"]} if call.get("id") else {})
