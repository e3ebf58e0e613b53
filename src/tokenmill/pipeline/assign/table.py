"""The split of every cleaned record in the corpus. It takes one byte of memory for each."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tokenmill.arrays import Array, offsets_of, places_by_value, ranges
from tokenmill.format import SPLITS, TEST, VALID
from tokenmill.params import Params
from tokenmill.pipeline.assign.columns import CleanedColumns
from tokenmill.pipeline.hashing.sets import BLOCK
from tokenmill.shards.excerpts import Excerpt
from tokenmill.shards.folders import CLEANED
from tokenmill.shards.ledger import Tally
from tokenmill.shards.outputs import Shard
from tokenmill.shards.records import BORDER_COLUMNS, LEFT_OUT, TRAIN_TEXT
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
    """A row for each record. `split` is the split of its first character, or LEFT_OUT.

    All else about the records stays on disk, and `columns` reads it one shard at a time.
    """

    def __init__(self, shards: list[Shard], params: Params) -> None:
        self.shards, self.columns = shards, CleanedColumns(shards, params)
        self.offsets = offsets_of(self.columns.sizes)
        offsets = self.offsets.tolist()
        self._rows = dict(zip(shards, map(slice, offsets, offsets[1:]), strict=True))
        self.sliced_records = []  # the rows of each
        for slices in self.columns.sliced_records:
            rows = [self._rows[shard].start + row for shard, row in slices]
            self.sliced_records.append(slice(rows[0], rows[-1] + 1))
        ready_made = np.array([SPLITS.index(shard.split) for shard in shards], np.int8)
        self.split = np.repeat(ready_made, self.columns.sizes)
        self.borders: Borders = {}
        self.is_split_by_text = False  # whether the same text is sure to have the same split
        self.train_texts: dict[Shard, Path] = {}  # files with the column TRAIN_TEXT

    @cached_property
    def is_copy(self) -> Array:
        """A mask of the copies that are cut like another document, which is split by position."""
        return self.empty_mask()

    def empty_mask(self) -> Array:
        """False for each row. Only those of its pages that are written to take memory."""
        return np.zeros(len(self.split), bool)

    def rows_in(self, shard: Shard) -> slice:
        return self._rows[shard]

    def by_shard(self, shards: Iterable[Shard] | None = None) -> Iterator[tuple[Shard, slice]]:
        """Each of these shards, or of all, with its rows."""
        return ((shard, self._rows[shard]) for shard in (self.shards if shards is None else shards))

    def take(self, name: str, rows: Array) -> Array:
        """The values of a column in these rows. There must be at least one."""
        places, values = [], []
        for n, own in places_by_value(np.searchsorted(self.offsets, rows, "right") - 1):
            places.append(own)
            values.append(self.columns.read(name, self.shards[n])[rows[own] - self.offsets[n]])
        return np.concatenate(values)[np.argsort(np.concatenate(places))]

    def locate(self, row: int) -> tuple[Shard, int]:
        """A row's shard, and its number there."""
        n = int(np.searchsorted(self.offsets, row, "right")) - 1
        return self.shards[n], int(row - self.offsets[n])

    def place(self, row: int) -> str:
        shard, own = self.locate(row)
        records = read_table(shard.under(CLEANED), ["file", "line"])
        return f"{records['file'][own].as_py()}:{records['line'][own]} of source {shard.source}"

    def shards_of(self, source: str) -> list[Shard]:
        return [shard for shard in self.shards if shard.source == source]

    def document_keys(self, shard: Shard, unit: str) -> Array:
        """For each record, the key of its whole document. It does not depend on the unit."""
        return self.columns.read("key" if unit == "document" else "document_key", shard)

    def rows_of(self, source: str, ready_made: str | None = None) -> slice:
        """The rows of a source, or of one of its ready-made splits. Ingest keeps them together."""
        splits = [ready_made] if ready_made else SPLITS
        found = [rows for s, rows in self.by_shard() if s.source == source and s.split in splits]
        return slice(found[0].start, found[-1].stop)

    def in_split(self, split: int, rows: slice) -> Array:
        """A mask of those of these rows that have any text in the split."""
        found = self.split[rows] == split
        found[[row for row, later in self._borders_in(rows) if later == split]] = True
        return found

    def _borders_in(self, rows: slice) -> Borders:
        """The borders inside these rows, which are counted from the first of them."""
        return {
            (row - rows.start, later): character
            for (row, later), character in self.borders.items()
            if rows.start <= row < rows.stop
        }

    def counts(self, rows: slice) -> Counter[int]:
        """For each split that has text of these records, the number of such records."""
        counts = Counter(later for _, later in self._borders_in(rows))
        for start in range(rows.start, rows.stop, BLOCK):
            split = self.split[start : min(start + BLOCK, rows.stop)]
            counts.update({code: np.count_nonzero(split == code) for code in range(len(SPLITS))})
        return +counts

    def splits_of(self, source: str) -> list[str]:
        return [SPLITS[code] for code in sorted(self.counts(self.rows_of(source)))]

    def leave_out(self, dropped: Array) -> None:
        self.split[dropped] = LEFT_OUT
        self.borders = {place: at for place, at in self.borders.items() if not dropped[place[0]]}

    def spread_over_slices(self, mask: Array) -> None:
        """Add to the mask all slices of each record that has one in it."""
        for rows in self.sliced_records:
            mask[rows] = mask[rows].any()

    def splits_of_record(self, rows: slice) -> list[int]:
        """The splits that a record's rows have text in. A split comes once for each such row."""
        places = product(range(rows.start, rows.stop), (VALID, TEST))
        return self.split[rows].tolist() + [place[1] for place in places if place in self.borders]

    def cut_records(self) -> list[slice]:
        """The rows of each record that lies in several splits."""
        slices = {row for rows in self.sliced_records for row in range(rows.start, rows.stop)}
        unsliced = [slice(row, row + 1) for row in {row for row, _ in self.borders} - slices]
        sliced = [rows for rows in self.sliced_records if len(set(self.splits_of_record(rows))) > 1]
        return sorted(unsliced + sliced)

    def in_several_splits(self) -> Array:
        """A mask of the rows of those records."""
        found = self.empty_mask()
        for rows in self.cut_records():
            found[rows] = True
        return found

    def write(self, folder: Path) -> None:
        for shard, rows in self.by_shard():
            columns = {"split": self.split[rows]}
            if borders := self._borders_in(rows):
                starts = np.zeros((len(BORDER_COLUMNS), rows.stop - rows.start), np.int32)
                for (row, later), character in borders.items():
                    starts[later - VALID, row] = character
                columns.update(zip(BORDER_COLUMNS, starts, strict=True))
            if shard in self.train_texts:
                columns[TRAIN_TEXT] = read_table(self.train_texts[shard])[TRAIN_TEXT]
            write_table(shard.under(folder), pa.table(columns))
