"""What comes before a chat's turns, from columns of its own: the tools and the system prompt."""

from typing import Any

from tokenmill.format import Role
from tokenmill.kinds.chat.content import malformed
from tokenmill.kinds.chat.turns import Part, parsed
from tokenmill.kinds.columns import as_text, filled_keys, find_key, to_json

SYSTEM_COLUMNS = ("system", "system_prompt")
TOOL_COLUMNS = ("tools", "functions")


def with_preamble(parts: list[Part], row: dict[str, Any], default_system: str | None) -> list[Part]:
    if row and (key := find_key(row, SYSTEM_COLUMNS)) and (system := as_text(row[key], key)):
        parts = parts if parts[0] == (Role.SYSTEM, system) else [(Role.SYSTEM, system), *parts]
    if default_system and all(role != Role.SYSTEM for role, _ in parts):
        parts = [(Role.SYSTEM, default_system), *parts]
    return [(Role.TOOLS, to_json(tools)), *parts] if row and (tools := _tools(row)) else parts


def _tools(row: dict[str, Any]) -> list[dict[str, Any]]:
    tools: list[dict[str, Any]] = []
    for key in filled_keys(row, TOOL_COLUMNS):
        schemas = parsed(row[key], repr(key)) or []
        if not (isinstance(schemas, list) and all(isinstance(each, dict) for each in schemas)):
            raise malformed(f"{key!r} must be a list of JSON schemas")
        schemas = [{k: v for k, v in each.items() if v is not None} for each in schemas]
        wrapped = [s if "function" in s else {"type": "function", "function": s} for s in schemas]
        tools += [tool for tool in wrapped if tool not in tools]
    return tools
