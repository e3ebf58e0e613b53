"""The split of every cleaned record in the corpus. It is held in memory, so it has no text."""

from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tokenmill.arrays import Array, offsets_of, ranges
from tokenmill.format import SPLITS, TEST, VALID
from tokenmill.params import Params
from tokenmill.pipeline.assign.columns import CleanedColumns
from tokenmill.shards.excerpts import Excerpt
from tokenmill.shards.folders import CLEANED
from tokenmill.shards.ledger import Tally
from tokenmill.shards.outputs import Shard
from tokenmill.shards.records import ASSIGNED_SCHEMA, LEFT_OUT, TRAIN_TEXT
from tokenmill.shards.tables import read_table, write_table

# Where a split starts inside a record: the character, by the record's row and the split.
Borders = dict[tuple[int, int], int]
Sizes = dict[int, int | float]  # for each split to hold out, a share or a count


class RowRanges(NamedTuple):
    """Some documents, each given by its first row in the table and the row after its last."""

    firsts: Array
    stops: Array

    @staticmethod
    def joined(parts: "list[RowRanges]") -> "RowRanges":
        return RowRanges(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, which: Array) -> "RowRanges":
        return RowRanges(self.firsts[which], self.stops[which])

    def rows(self) -> Array:
        return ranges(self.firsts, self.stops - self.firsts)

    def slices(self) -> list[slice]:
        return list(map(slice, self.firsts.tolist(), self.stops.tolist()))


class Unwanted(NamedTuple):
    """What a search for duplicates or for contamination has found."""

    reason: str
    rows: Array  # a mask of those to leave out
    excerpts: list[tuple[str, list[Excerpt]]]  # each with its source
    tallies: list[tuple[str, Tally]]  # further notes, likewise


class SplitTable:
    """A row for each record. `split` is the split of its first character, or LEFT_OUT."""

    def __init__(self, shards: list[Shard], params: Params) -> None:
        self.shards, self.column = shards, CleanedColumns(shards, params).read
        sizes = [read_table(shard.under(CLEANED)).num_rows for shard in shards]
        self.offsets = offsets_of(sizes)
        self.split = np.repeat(np.array([SPLITS.index(s.split) for s in shards], np.int8), sizes)
        self.borders: Borders = {}
        self.starts = self.column("starts")  # false for a slice that continues a record
        # The rows of the copies that are cut like another document, which is split by position.
        self.is_copy = np.zeros(len(self.split), bool)
        self.train_texts: dict[Shard, Path] = {}  # files with the column TRAIN_TEXT

    def by_shard(self) -> Iterator[tuple[Shard, slice]]:
        return zip(self.shards, map(slice, self.offsets, self.offsets[1:]), strict=True)

    def locate(self, row: int) -> tuple[Shard, int]:
        """A row's shard, and its number there."""
        n = int(np.searchsorted(self.offsets, row, "right")) - 1
        return self.shards[n], int(row - self.offsets[n])

    def place(self, row: int) -> str:
        shard, own = self.locate(row)
        records = read_table(shard.under(CLEANED))
        return f"{records['file'][own].as_py()}:{records['line'][own]} of source {shard.source}"

    def shards_of(self, source: str) -> list[Shard]:
        return [shard for shard in self.shards if shard.source == source]

    def document_keys(self, shards: list[Shard], unit: str) -> Array:
        """For each record, the key of its whole document. It does not depend on the unit."""
        return self.column("key" if unit == "document" else "document_key", shards)

    def rows_of(self, source: str, ready_made: str | None = None) -> slice:
        """The rows of a source, or of one of its ready-made splits. Ingest keeps them together."""
        splits = [ready_made] if ready_made else SPLITS
        found = [rows for s, rows in self.by_shard() if s.source == source and s.split in splits]
        return slice(found[0].start, found[-1].stop)

    def shard_mask(self, test: Callable[[Shard], bool]) -> Array:
        """A mask of the rows whose shard passes the test."""
        return np.repeat([test(shard) for shard in self.shards], np.diff(self.offsets))

    def in_split(self, split: int) -> Array:
        """A mask of the rows that have any text in the split."""
        found = self.split == split
        found[[row for row, later in self.borders if later == split]] = True
        return found

    def counts(self, rows: slice) -> Counter[int]:
        """For each split that has text of these records, the number of such records."""
        split = self.split[rows]
        counts = Counter({code: np.count_nonzero(split == code) for code in range(len(SPLITS))})
        return counts + Counter(code for row, code in self.borders if rows.start <= row < rows.stop)

    def splits_of(self, source: str) -> list[str]:
        return [SPLITS[code] for code in sorted(self.counts(self.rows_of(source)))]

    def leave_out(self, dropped: Array) -> None:
        self.split[dropped] = LEFT_OUT
        self.borders = {place: at for place, at in self.borders.items() if not dropped[place[0]]}

    def records_in(self, mask: Array) -> list[slice]:
        """The rows of each record of the mask, which has either all slices of a record or none."""
        lasts = np.flatnonzero(mask & np.append(self.starts[1:], True))
        return RowRanges(np.flatnonzero(mask & self.starts), lasts + 1).slices()

    def over_slices(self, combine: np.ufunc, values: Array) -> Array:
        """Combine the values of each sliced record, and give the result to all its slices."""
        rows = np.flatnonzero(~self.starts | ~np.append(self.starts[1:], True))
        firsts, result = np.flatnonzero(self.starts[rows]), values.copy()
        combined = combine.reduceat(values[rows], firsts, dtype=values.dtype)
        result[rows] = np.repeat(combined, np.diff(firsts, append=len(rows)))
        return result

    def last_splits(self) -> Array:
        """The split of each record's last character. A sliced record is taken as a whole."""
        split = self.split.copy()
        for row, later in self.borders:
            split[row] = max(split[row], later)
        return self.over_slices(np.maximum, split)

    def in_several_splits(self) -> Array:
        return self.last_splits() != self.over_slices(np.minimum, self.split)

    def write(self, folder: Path) -> None:
        for shard, rows in self.by_shard():
            starts = {later: np.zeros(rows.stop - rows.start, np.int32) for later in (VALID, TEST)}
            for (row, later), character in self.borders.items():
                if rows.start <= row < rows.stop:
                    starts[later][row - rows.start] = character
            table = pa.table([self.split[rows], *starts.values()], schema=ASSIGNED_SCHEMA)
            if shard in self.train_texts:
                texts = read_table(self.train_texts[shard])[TRAIN_TEXT]
                table = table.append_column(TRAIN_TEXT, texts)
            write_table(shard.under(folder), table)
