"""Write documents to shards. Where a shard ends depends on the documents, not on the batches."""

from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from xxhash import xxh3_64_intdigest

from tokenmill.arrays import Array, lists, offsets_of, ranges, run_sums, unlist, utf8, whole
from tokenmill.kinds.kind import Parts
from tokenmill.params import SourceParams
from tokenmill.pipeline.ingest.documents import Documents
from tokenmill.pipeline.ingest.places import NO_PLACE
from tokenmill.pipeline.ingest.slices import MAX_LINES, slice_chars, slices
from tokenmill.shards.ingested import PLACE_SCHEMA, write_ingested
from tokenmill.shards.records import INGESTED_SCHEMA

MAX_RECORDS = 1 << 19
BATCH_CHARS = 1 << 20  # how much text waits as Python strings
BATCH_RECORDS = 1 << 14


class _Pending(NamedTuple):
    """Documents, or one slice of a long text, that are not yet in an Arrow table."""

    file: str
    first_id: int
    documents: Documents
    offset: int = 0
    ends: bool = True


class ShardWriter:
    """Writes the shards 0, 1, ... into a folder. `name` is the source's, and goes into the ids."""

    def __init__(self, folder: Path, name: str, source: SourceParams) -> None:
        self.folder, self.name, self.source = folder, name, source
        self.shards = self.documents = 0
        self._pending: list[_Pending] = []
        self._pending_chars = self._pending_records = 0
        self._tables: list[pa.Table] = []
        self._sizes = np.zeros(0, np.int64)  # of each record in the tables, in bytes

    def start_file(self, file: str, first_number: int) -> None:
        self._file = file
        self._next_id = xxh3_64_intdigest(f"{self.name}\0{file}".encode()) + first_number

    def add(self, documents: Documents) -> None:
        lines, texts, limit = documents.lines, documents.parts.texts, slice_chars(self.source)
        if not limit or max(map(len, texts)) <= min(limit, MAX_LINES):
            self._hold(_Pending(self._file, self._take_ids(len(lines)), documents))
            return
        for line, text, group in zip(lines, texts, documents.groups, strict=True):
            pieces = chain([text], documents.rest or ())
            self._add_slices(line, slices(pieces, limit), documents._replace(groups=[group]))

    def _add_slices(self, line: int, texts: Iterator[str], document: Documents) -> None:
        """End a shard after each slice but the last. If reading fails, the text ends there."""
        text, offset, document_id = next(texts), 0, self._take_ids(1)

        def hold(ends: bool) -> None:
            one = document._replace(lines=[line], parts=Parts([1], b"\0", [text]), places={})
            self._hold(_Pending(self._file, document_id, one, offset, ends))

        try:
            for following in texts:
                hold(ends=False)
                self.flush()
                line += text.count("\n") if document.verbatim else 0
                text, offset = following, offset + len(text)
        finally:
            hold(ends=True)

    def flush(self) -> None:
        """End the shard here."""
        self._convert()
        while len(self._sizes):
            self._write_shard()

    def _take_ids(self, count: int) -> int:
        self.documents += count
        self._next_id += count
        return (self._next_id - count) % 2**64

    def _hold(self, pending: _Pending) -> None:
        self._pending.append(pending)
        self._pending_chars += sum(map(len, pending.documents.parts.texts))
        self._pending_chars += sum(map(len, pending.documents.kept))
        self._pending_records += len(pending.documents.lines)
        if self._pending_chars >= BATCH_CHARS or self._pending_records >= BATCH_RECORDS:
            self._convert()

    def _convert(self) -> None:
        """Move the pending documents to Arrow, and write the shards that are then full."""
        if not self._pending:
            return
        table, sizes = _table(self._pending, self.source)
        self._pending, self._pending_chars, self._pending_records = [], 0, 0
        self._tables.append(table)
        self._sizes = np.concatenate([self._sizes, sizes])
        while self._sizes.sum() > self.source.shard_bytes or len(self._sizes) > MAX_RECORDS:
            self._write_shard()

    def _write_shard(self) -> None:
        """Write as many of the records as a shard has room for, and at least one."""
        table = pa.concat_tables(self._tables)
        count = min(_fitting(self._sizes, self.source.shard_bytes), MAX_RECORDS)
        if self.source.traits.plain_text:
            count = _fitting_lines(table["texts"][:count])
        shard = table.slice(0, count)
        # Names are encoded last, so that a shard's dictionary holds its own files only.
        files = whole(shard["file"].cast(pa.string())).dictionary_encode()
        shard = shard.set_column(shard.schema.get_field_index("file"), "file", files)
        write_ingested(self.folder / str(self.shards), shard)
        self.shards += 1
        self._tables, self._sizes = [table.slice(count)], self._sizes[count:]


def _fitting(sizes: Array, room: int) -> int:
    return max(int(np.searchsorted(np.cumsum(sizes), room, "right")), 1)


def _fitting_lines(texts: pa.ChunkedArray) -> int:
    """How many of these plain texts fit into MAX_LINES."""
    chunks = [utf8(unlist(chunk)[0]) for chunk in texts.chunks]
    # One count over all is much faster than a count for each text, and is enough for prose.
    if sum(np.count_nonzero(data == ord("\n")) for data, _ in chunks) <= MAX_LINES:
        return len(texts)
    lines = [np.diff(np.flatnonzero(data == ord("\n")).searchsorted(at)) for data, at in chunks]
    return _fitting(np.concatenate(lines), MAX_LINES)


def _table(pending: list[_Pending], source: SourceParams) -> tuple[pa.Table, Array]:
    """Return the records, and the bytes of text in each."""
    files, first_ids, documents, offsets, ends = zip(*pending, strict=True)
    counts = np.array([len(batch.lines) for batch in documents])

    def repeated(values: Sequence[object], dtype: type) -> Array:
        return np.repeat(np.array(values, dtype), counts)

    joined = chain.from_iterable
    parts = offsets_of(np.fromiter(joined(batch.parts.counts for batch in documents), np.int64))
    roles = np.frombuffer(b"".join(batch.parts.roles for batch in documents), np.uint8)
    strings = list(joined(batch.parts.texts for batch in documents))
    texts = pa.array(strings, pa.string())
    kept = pa.array(list(joined(batch.kept for batch in documents)), pa.string())
    numbers = ranges(np.zeros_like(counts), counts).astype(np.uint64)
    first_kept = np.arange(len(parts)) * len(source.keep)
    columns = {
        "document": repeated(first_ids, np.uint64) + numbers,
        "file": pa.DictionaryArray.from_arrays(repeated(range(len(files)), np.int32), files),
        "line": np.fromiter(joined(batch.lines for batch in documents), np.int64),
        "verbatim": repeated([batch.verbatim for batch in documents], np.bool_),
        "offset": repeated(offsets, np.int64),
        "starts": repeated(offsets, np.int64) == 0,
        "ends": repeated(ends, np.bool_),
        "group": np.fromiter(joined(batch.groups for batch in documents), np.uint64),
        "kept": lists(kept, first_kept),
        "roles": lists(roles, parts),
        "texts": lists(texts, parts),
        "chars": run_sums(np.fromiter(map(len, strings), np.int64), parts),
    }
    sizes = np.diff(utf8(texts)[1][parts])
    if "text" in source.kept.values():  # it may be far longer than the document
        sizes += np.diff(utf8(kept)[1][first_kept])
    schema = pa.unify_schemas([INGESTED_SCHEMA, PLACE_SCHEMA])
    return pa.table(columns | _places(documents), schema), sizes


def _places(batches: Sequence[Documents]) -> dict[str, pa.Array]:
    """Return the columns of PLACE_SCHEMA. A document whose text is stored has an empty place."""
    firsts = offsets_of([len(batch.lines) for batch in batches])
    places, chosen = [NO_PLACE], np.zeros(firsts[-1], np.int32)  # indices into `places`
    for first, batch in zip(firsts, batches, strict=False):
        if batch.places:
            chosen[first + list(batch.places)] = len(places) + np.arange(len(batch.places))
            places += batch.places.values()
    columns = zip(PLACE_SCHEMA, zip(*places, strict=True), strict=True)
    return {field.name: pa.array(values, field.type).take(chosen) for field, values in columns}
