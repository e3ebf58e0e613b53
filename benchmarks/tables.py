"""Fill the tables of benchmarks/README.md from the saved results."""

import re
from typing import Any

from benchmarks.harness import HERE, Row, load, table

README = HERE / "README.md"
BLOCK = re.compile(r"(<!-- results: (\S+) -->\n).*?(<!-- end -->)", re.DOTALL)


def section(name: str) -> str:
    """A benchmark's tables, each under the names of its cases, then what they were measured on.

    Cases whose rows name their `work` need no title, and share a table if their columns agree.
    """
    cases = load(name)
    tables: dict[object, tuple[str, list[Row]]] = {}
    for case, saved in cases.items():
        columns = tuple(saved["rows"][0])
        key, title = (columns, "") if "work" in columns else (case, f"**{case}**\n\n")
        tables.setdefault(key, (title, []))[1].extend(saved["rows"])
    machines = dict.fromkeys(describe(saved["machine"]) for saved in cases.values())
    blocks = [title + table(rows) for title, rows in tables.values()] + list(machines)
    return "\n\n".join(blocks) or "No figures are saved yet."


def describe(machine: dict[str, Any]) -> str:
    libraries = ", ".join(f"{name} {version}" for name, version in machine["libraries"].items())
    hardware = "{cores} cores of {cpu}, {memory_gb} GB, {system}, Python {python}".format(**machine)
    return f"Measured on {hardware}; {libraries}."


def filled(page: str) -> str:
    return BLOCK.sub(lambda block: f"{block[1]}\n{section(block[2])}\n\n{block[3]}", page)


if __name__ == "__main__":
    README.write_text(filled(README.read_text()))
