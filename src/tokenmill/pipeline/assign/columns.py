"""Read a column of the cleaned records. A slice gets the hashes of its whole record."""

from collections import defaultdict
from functools import cached_property
from pathlib import Path

import numpy as np

from tokenmill.arrays import Array, numbers
from tokenmill.params import Params
from tokenmill.shards.folders import CLEANED, INGESTED
from tokenmill.shards.outputs import Shard
from tokenmill.shards.tables import read_table

# For each shard, the rows that hold slices, with the values that replace theirs, by column.
Replacements = dict[Shard, list[tuple[slice | int, dict[str, int]]]]


class CleanedColumns:
    def __init__(self, shards: list[Shard], params: Params) -> None:
        self.shards, self.params = shards, params

    def read(self, name: str, shards: list[Shard] | None = None) -> Array:
        """The column of these shards, or of all."""
        if name == "document_key":
            replacements = self._keys_of_sliced_documents
        else:
            replacements = self._hashes_of_sliced_records
        columns = []
        for shard in self.shards if shards is None else shards:
            # A copy lets go of each file, so that its pages do not stay mapped.
            columns.append(column := numbers(read_table(shard.under(CLEANED))[name]).copy())
            for rows, values in replacements[shard]:
                if name in values:
                    column[rows] = values[name]
        return np.concatenate(columns)

    @cached_property
    def _hashes_of_sliced_records(self) -> Replacements:
        found: Replacements = defaultdict(list)
        if records := _sliced(self.shards, CLEANED):
            from tokenmill.pipeline.assign.sliced import record_hashes  # slow to import

            for slices, hashes in zip(records, record_hashes(records, self.params), strict=True):
                for shard, row in slices:
                    found[shard].append((row, hashes))
        return found

    @cached_property
    def _keys_of_sliced_documents(self) -> Replacements:
        found: Replacements = defaultdict(list)
        in_units = [s for s in self.shards if self.params.clean.of(s.source).unit != "document"]
        if documents := _sliced(in_units, INGESTED):
            from tokenmill.pipeline.assign.sliced import document_keys

            for slices, key in zip(documents, document_keys(documents, self.params), strict=True):
                for shard, row in slices:
                    origin = numbers(read_table(shard.under(CLEANED))["origin"])
                    units = slice(*np.searchsorted(origin, [row, row + 1]))
                    found[shard].append((units, {"document_key": key}))
        return found


def _sliced(shards: list[Shard], folder: Path) -> list[list[tuple[Shard, int]]]:
    """For each sliced record in the folder, the shard and the row of each of its slices."""
    records: list[list[tuple[Shard, int]]] = []
    for shard in shards:
        table = read_table(shard.under(folder))
        starts, ends = numbers(table["starts"]), numbers(table["ends"])
        for row in np.flatnonzero(~(starts & ends)).tolist():
            if starts[row]:
                records.append([])
            records[-1].append((shard, row))
    return records
