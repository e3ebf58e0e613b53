"""Write params.schema.json and docs/params.md. Run it at the top of a checkout."""

import json
from pathlib import Path

from tokenmill.cli.schema import SCHEMA, Json, schema, schema_text

PAGE = "docs/params.md"
INTRODUCTION = f"""\
# Params

This page lists every key of `params.yaml`. DVC needs every section, even if it is just `{{}}`. Keys
may be left out, but `dvc exp run -S` can only set those that are in the file.

A section's `overrides` sets its keys for one source: `overrides: {{chats: {{mode: pack}}}}`.
`context_length`, `seed`, `boilerplate_documents`, `near_threshold` and `ngram_words` cannot be
overridden.

Editors with a YAML language server complete and check the file with `{SCHEMA}`.
`python docs/make_params.py` generates that schema and this page.
"""
TYPES = {
    "string": "text",
    "integer": "whole number",
    "boolean": "`true`, `false`",
    "null": "`null`",
}


def page_text() -> str:
    whole, lines = schema(), [INTRODUCTION]
    for name, entry in whole["properties"].items():
        named = entry.get("additionalProperties")
        section = whole["$defs"][(named or entry)["$ref"].rpartition("/")[2]]
        lines += [f"## {name}{'.NAME' if named else ''}", ""]
        lines += [entry["description"], ""] if "description" in entry else []
        lines += ["| key | values | default | meaning |", "|---|---|---|---|"]
        # Every section that has `overrides` inherits it, which puts it first.
        for key, about in sorted(section["properties"].items(), key=lambda k: k[0] == "overrides"):
            default = f"`{_as_yaml(about['default'])}`" if "default" in about else "required"
            cells = [f"`{key}`", _values(about), default, about["description"]]
            lines.append("| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |")
        lines.append("")
    return "\n".join(lines)


def _as_yaml(value: object) -> str:
    return value if isinstance(value, str) and value else json.dumps(value, ensure_ascii=False)


def _values(about: Json) -> str:
    if "anyOf" in about:
        return ", ".join(map(_values, about["anyOf"]))
    if "enum" in about:
        return ", ".join(f"`{choice}`" for choice in about["enum"])
    kind: str = about["type"]
    words = (TYPES | {"array": "list", "object": "mapping"}).get(kind, kind)
    least, most = about.get("minimum"), about.get("maximum")
    return words + f" from {least}" * (least is not None) + f" to {most}" * (most is not None)


if __name__ == "__main__":
    Path(SCHEMA).write_bytes(schema_text().encode())
    Path(PAGE).write_bytes(page_text().encode())
