"""All records of an export, each with a hash of its text in place of the text."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from tokenmill.arrays import Array, numbers, offsets_of, run_starts, utf8, with_columns
from tokenmill.inspect.changes.text import ExportText
from tokenmill.loader.storage.export import Export
from tokenmill.pipeline.hashing.hashes import hash_spans


class Records:
    """Each array has an entry for each record. A *row* is an index into them."""

    def __init__(self, export: Export) -> None:
        self.manifest, self.text = export.manifest, ExportText(export)
        self.sources = list(self.manifest.sources)
        tables = []
        for source, records, texts in self.text.read(self.text.shards):
            data, offsets = utf8(texts)
            hashes, sizes = hash_spans(data, offsets[:-1], offsets[1:]), np.diff(offsets)
            number = np.full(len(records), self.sources.index(source), np.int32)
            tables.append(with_columns(records, hash=hashes, size=sizes, source=number))
        self._first_rows = offsets_of([len(table) for table in tables])
        table = pa.concat_tables(tables)
        self._places = table.select(["file", "line"])
        self.hash, self.size = numbers(table["hash"]), numbers(table["size"])  # of the folded text
        self.source, self.split = numbers(table["source"]), numbers(table["split"])
        self.document, self.offset = numbers(table["document"]), numbers(table["offset"])

    def are_documents(self) -> bool:
        """Whether no document has several records in one split, as it has when cut into lines."""
        by_split = (self.document[self.split == split] for split in np.unique(self.split))
        return all(run_starts(np.sort(documents)).all() for documents in by_split)

    def place(self, row: int) -> str:
        return f"{self._places['file'][row]}:{self._places['line'][row]}"

    def read_again(self, mask: Array) -> Iterator[tuple[Array, pa.StringArray]]:
        """The rows and the texts of each shard that has a record in the mask."""
        firsts = self._first_rows
        wanted = np.flatnonzero(np.logical_or.reduceat(mask, firsts[:-1]))
        shards = self.text.read([self.text.shards[number] for number in wanted])
        for number, shard in zip(wanted, shards, strict=True):
            yield np.arange(firsts[number], firsts[number + 1]), shard.texts
