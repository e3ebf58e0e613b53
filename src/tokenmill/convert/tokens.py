"""Undo the windows: read each token of a split once, with the places where its records start."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tokenmill.arrays import Array, items, numbers, offsets_of, take_ranges, unlist
from tokenmill.convert.refusals import refuse_loss_mask
from tokenmill.format import File
from tokenmill.loader import Corpus
from tokenmill.params.kinds import TRAITS

SEGMENT_FIELDS = ("length", "scored", "opens", "document", "offset", "start")


class IdChunk(NamedTuple):
    """Consecutive tokens. Those before the first start belong to the record before the chunk.

    For a kind that has examples, such as chats, each example counts as a record.
    """

    ids: Array
    record_starts: Array  # places in `ids`
    opens_document: Array  # for each of these records, whether it is its document's first


class _Segments(NamedTuple):
    """As in the export's columns of these names. `place` is where each lies among its ids."""

    place: Array
    length: Array
    scored: Array
    opens: Array
    document: Array
    offset: Array
    start: Array

    def take(self, chosen: Array | slice) -> "_Segments":
        return _Segments(*(values[chosen] for values in self))


def read_tokens(corpus: Corpus, split: str, sources: list[str], dtype: str) -> Iterator[IdChunk]:
    """Yield the tokens of these sources, one source after the other."""
    for name in sources:
        yield from _read_source(corpus, split, name, dtype)


def _read_source(corpus: Corpus, split: str, name: str, dtype: str) -> Iterator[IdChunk]:
    source, clean = corpus.manifest.sources[name], corpus.manifest.params["clean"]
    unit = (clean | clean["overrides"].get(name, {}))["unit"]
    files = [file for file in corpus.manifest.files if (file.source, file.split) == (name, split)]
    parts = [(file, range(len(file.row_groups))) for file in files]
    if source.mode != "pack":  # pack scatters a record's pieces, so it needs whole files
        parts = [(file, range(n, n + 1)) for file, groups in parts for n in groups]

    last = None
    for ids, segments in corpus.export.map(partial(_read_part, corpus, dtype), parts):
        if not segments.scored.all():
            refuse_loss_mask(corpus, name)
        before = _previous(segments, last)
        opens_document = segments.document != before.document
        opens_document[0] |= last is None
        opens = segments.opens
        if TRAITS[source.kind].plain_text:
            # The modes pack and single also open each piece and slice of a long text.
            opens = opens & _breaks_off(segments, before, whole_documents=unit == "document")
        opens = opens | opens_document
        yield IdChunk(ids, offsets_of(segments.length)[:-1][opens], opens_document[opens])
        last = segments.take(slice(-1, None))


def _previous(segments: _Segments, last: _Segments | None) -> _Segments:
    """For each segment, the one before it. `last` has ended the part before, if there is one."""
    first = last or segments.take(slice(1))
    return _Segments(*(np.append(one, own[:-1]) for one, own in zip(first, segments, strict=True)))


def _breaks_off(segments: _Segments, before: _Segments, whole_documents: bool) -> Array:
    """Which segments of plain text do not go on with the record of the one before.

    A document that is too long for a shard is in slices, each with an offset of its own. Inside
    one record, `split.limit` may have left a gap.
    """
    has_gap = segments.start != before.start + before.length
    return np.where(segments.offset == before.offset, has_gap, not whole_documents)


def _read_part(corpus: Corpus, dtype: str, part: tuple[File, range]) -> tuple[Array, _Segments]:
    """Read some row groups of a file. Return the ids that are new in them, and their segments."""
    file, groups = part
    is_packed = corpus.manifest.sources[file.source].mode == "pack"
    columns = ["padding", "overlap", *(f"segment_{field}" for field in SEGMENT_FIELDS)]
    columns += ["segment_file"] * is_packed
    borders = offsets_of([file.row_groups[n].tokens for n in groups])
    ids = np.empty(borders[-1], corpus.manifest.vocabulary.dtype)
    table = pa.concat_tables(
        corpus.export.read_row_group(file, n, columns, own)
        for n, own in zip(groups, np.split(ids, borders[1:-1]), strict=True)
    )
    fields = [items(table[f"segment_{field}"]) for field in SEGMENT_FIELDS]
    segments = _Segments(offsets_of(fields[0])[:-1], *fields)
    segments = _unpacked(segments, table) if is_packed else _without_overlap(segments, table)
    return take_ranges(ids, segments.place, segments.length).astype(dtype, copy=False), segments


def _without_overlap(segments: _Segments, table: pa.Table) -> _Segments:
    """Leave out the tokens at the start of each row that the row before has too."""
    first_segments = unlist(table["segment_length"])[1]
    repeated = np.maximum(numbers(table["overlap"]) - numbers(table["padding"]), 0)
    first_new = np.repeat(segments.place[first_segments[:-1]] + repeated, np.diff(first_segments))
    cut = np.clip(first_new - segments.place, 0, segments.length)
    segments = segments._replace(
        place=segments.place + cut,
        length=segments.length - cut,
        opens=segments.opens & (cut == 0),
        start=segments.start + cut,
    )
    return segments.take(segments.length > 0)


def _unpacked(segments: _Segments, table: pa.Table) -> _Segments:
    """Put packed examples back in the order of their files, documents and tokens."""
    names = unlist(table["segment_file"])[0]
    file_order = numbers(pc.rank(names, tiebreaker="dense"))
    # An example's segments stay together, so each is sorted by its example's first.
    first = np.flatnonzero(segments.opens)[np.cumsum(segments.opens) - 1]
    keys = segments.start, segments.offset, segments.document, file_order
    return segments.take(np.lexsort([key[first] for key in keys]))
