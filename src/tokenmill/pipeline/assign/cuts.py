"""Where the splits start in a text that lies in several, in terms that hold for its copies too."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from tokenmill.arrays import Array, offsets_of
from tokenmill.format import TEST, VALID
from tokenmill.pipeline.assign.table import SplitTable
from tokenmill.shards.records import RecordFiles, read_records

# Split n has the characters from `cut[n]` up to `cut[n + 1]`. They are counted from the first that
# is no white space. A split that the text starts in starts at -inf, and its last one ends at inf.
# So (-inf, 900, inf, inf) is a text whose first 900 characters are train, and the rest valid.
Cut = tuple[float, float, float, float]


def get_cuts(table: SplitTable, texts: list[slice]) -> Iterator[Cut]:
    """The cut of each text, which is given by its rows in the table."""
    for rows, places in zip(texts, _row_starts(table, texts), strict=True):
        starts = {}
        for held in (VALID, TEST):
            row = int(np.searchsorted(table.split[rows], held))  # the first that starts in it
            inside = [table.borders.get((rows.start + row - 1, s)) for s in range(held, TEST + 1)]
            if row == 0:
                starts[held] = -math.inf
            elif any(inside):
                starts[held] = places[row - 1] + min(filter(None, inside))
            else:
                starts[held] = places[row] if rows.start + row < rows.stop else math.inf
        yield -math.inf, starts[VALID], starts[TEST], math.inf


def set_cuts(table: SplitTable, texts: list[slice], cuts: Iterable[Cut]) -> None:
    for rows, places, cut in zip(texts, _row_starts(table, texts), cuts, strict=True):
        table.split[rows] = np.searchsorted(cut, places[:-1], "right") - 1
        for held in (VALID, TEST):
            if places[0] < cut[held] < min(cut[held + 1], places[-1]) and cut[held] not in places:
                row = int(np.searchsorted(places, cut[held])) - 1
                table.borders[rows.start + row, held] = int(cut[held] - places[row])


def _row_starts(table: SplitTable, texts: list[slice]) -> Iterator[Array]:
    """For each text, the character at which each of its rows starts, and at which the last ends."""
    if not texts:
        return
    chars, loaded = table.take("chars", np.r_[*texts]), {}
    for rows in texts:
        lengths, chars = np.split(chars, [rows.stop - rows.start])
        indent = 0
        for row in range(rows.start, rows.stop):
            shard, own = table.locate(row)
            if shard not in loaded:
                loaded = {shard: read_records(RecordFiles.of(shard))["texts"]}
            (text,) = loaded[shard][own].as_py()
            indent += len(text) - len(visible := text.lstrip())
            if visible:
                break
        yield offsets_of(lengths) - indent
