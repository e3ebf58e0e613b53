"""Refuse to pool rows whose column `split` marks them as held out."""

from collections.abc import Collection
from typing import Any

from tokenmill.errors import InputError
from tokenmill.kinds.columns import column, fold, key_of, listing
from tokenmill.params import SourceParams
from tokenmill.params.advice import as_yaml
from tokenmill.pipeline.ingest.split_names import advice_to_separate, split_named

SPLIT_COLUMN = "split"
MAX_SPLIT_VALUES = 100  # a column with more values than this holds something other than splits


def split_values(rows: list[Any]) -> set[str]:
    if not (rows and key_of(rows[0], SPLIT_COLUMN)):
        return set()
    cells = column(rows, SPLIT_COLUMN, "", optional=True)
    return {cell[:100] for cell in cells if type(cell) is str and cell}


def refuse_to_pool(values: Collection[str], source: SourceParams) -> None:
    """Stop if the rows for train name another split, unless the params mention that column."""
    known = SPLIT_COLUMN in map(fold, [*source.where, *source.keep, *source.ignore, source.group])
    if known or source.benchmark or len(values) >= MAX_SPLIT_VALUES:
        return
    others = [value for value in values if split_named(value) != "train"]
    if any(map(split_named, others)) or 0 < len(others) < len(values):
        held = min(others, key=lambda value: (not split_named(value), value))
        advice = advice_to_separate(f"where: {{{SPLIT_COLUMN}: {held}}}", held)
        raise InputError(
            f"the column {SPLIT_COLUMN!r} has {listing(sorted(values))}, which would be pooled. "
            f"{advice}; or pool them with `where: {as_yaml({SPLIT_COLUMN: sorted(values)})}`"
        )
