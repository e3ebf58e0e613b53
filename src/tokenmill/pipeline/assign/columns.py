"""Read a column of the cleaned records. A slice gets the hashes of its whole record."""

from collections import defaultdict
from functools import cached_property
from pathlib import Path

import msgspec
import numpy as np

from tokenmill.arrays import Array, numbers
from tokenmill.params import Params
from tokenmill.shards.folders import CLEANED, INGESTED
from tokenmill.shards.outputs import Shard
from tokenmill.shards.tables import read_column, read_table

Slices = list[tuple[Shard, int]]  # of one record: each one's shard, and its row there
# The rows from a first one up to a stop, and the values that replace theirs, by column.
Replacement = tuple[int, int, dict[str, int]]
Replacements = dict[Shard, list[Replacement]]


class ShardColumns(msgspec.Struct, frozen=True):
    """The columns of one cleaned shard, in a form that a job can be given."""

    path: Path
    replacements: list[Replacement]

    def read(self, *names: str) -> list[Array]:
        table = read_table(self.path, names)
        columns = {name: numbers(table[name]).copy() for name in names}  # a copy is writable
        for first, stop, values in self.replacements:
            for name in columns.keys() & values.keys():
                columns[name][first:stop] = values[name]
        return list(columns.values())


class CleanedColumns:
    def __init__(self, shards: list[Shard], params: Params) -> None:
        self.shards, self.params = shards, params
        self.sizes, self.sliced_records = _sizes_and_slices(shards, CLEANED)

    def of(self, shard: Shard) -> ShardColumns:
        """These have all columns but `document_key`, which is slow to get for huge documents."""
        return ShardColumns(shard.under(CLEANED), self._hashes_of_sliced_records[shard])

    def read(self, name: str, shard: Shard) -> Array:
        if name == "document_key":
            columns = ShardColumns(shard.under(CLEANED), self._keys_of_sliced_documents[shard])
            return columns.read(name)[0]
        return self.of(shard).read(name)[0]

    def joined(self, name: str, shards: list[Shard]) -> Array:
        """The column of all these shards. It takes memory for each record, so prefer `read`."""
        return np.concatenate([self.read(name, shard) for shard in shards])

    @cached_property
    def _hashes_of_sliced_records(self) -> Replacements:
        found: Replacements = defaultdict(list)
        if records := self.sliced_records:
            from tokenmill.pipeline.assign.sliced import record_hashes  # slow to import

            for slices, hashes in zip(records, record_hashes(records, self.params), strict=True):
                for shard, row in slices:
                    found[shard].append((row, row + 1, hashes))
        return found

    @cached_property
    def _keys_of_sliced_documents(self) -> Replacements:
        found: Replacements = defaultdict(list)
        in_units = [s for s in self.shards if self.params.clean.of(s.source).unit != "document"]
        if documents := _sizes_and_slices(in_units, INGESTED)[1]:
            from tokenmill.pipeline.assign.sliced import document_keys

            for slices, key in zip(documents, document_keys(documents, self.params), strict=True):
                for shard, row in slices:
                    origin = read_column(shard.under(CLEANED), "origin")
                    first, stop = np.searchsorted(origin, [row, row + 1]).tolist()
                    found[shard].append((first, stop, {"document_key": key}))
        return found


def _sizes_and_slices(shards: list[Shard], folder: Path) -> tuple[list[int], list[Slices]]:
    """The number of rows of each shard in the folder, and the slices of each sliced record."""
    sizes = []
    records: list[Slices] = []
    for shard in shards:
        table = read_table(shard.under(folder), ["starts", "ends"])
        starts, ends = numbers(table["starts"]), numbers(table["ends"])
        sizes.append(len(table))
        for row in np.flatnonzero(~(starts & ends)).tolist():
            if starts[row]:
                records.append([])
            records[-1].append((shard, row))
    return sizes, records
