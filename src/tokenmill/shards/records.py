"""What a shard of text holds after each stage, and how its records are put together."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from tokenmill.arrays import Array, lists, numbers, unlist, utf8, whole, with_columns
from tokenmill.format import SPLITS, TRAIN, VALID
from tokenmill.shards.folders import CLEANED, INGESTED
from tokenmill.shards.ingested import PLACE_COLUMNS, with_all_texts
from tokenmill.shards.outputs import Shard
from tokenmill.shards.tables import read_column, read_table

# A record is a document, or one of its paragraphs or lines. One that is too long for a shard is
# stored in slices, each in a row of its own.
INGESTED_SCHEMA = pa.schema(
    {
        "document": pa.uint64(),  # a hash of the source and the file, plus its number in the file
        "file": pa.dictionary(pa.int32(), pa.string()),  # inside the source's path
        "line": pa.int64(),  # the line or row of the file at which the record starts, from 1
        "verbatim": pa.bool_(),  # whether the lines of the text are the lines of the file
        "offset": pa.int64(),  # characters of the document before the record
        "starts": pa.bool_(),  # false where a slice goes on from the shard before
        "ends": pa.bool_(),  # false where a slice goes on in the next shard
        "group": pa.uint64(),  # a hash of the `group` value, or 0 for none
        "kept": pa.list_(pa.string()),  # the `keep` values, each as JSON
        "roles": pa.list_(pa.uint8()),  # a Role for each part
        "texts": pa.list_(pa.string()),  # a text for each part
        "chars": pa.int64(),  # of all the parts
    }
)
# Cleaning leaves most text as it was, and DVC hashes and copies every byte that a stage writes.
# So `texts` is null in a cleaned record that equals the ingested one at row `origin`.
CLEANED_SCHEMA = pa.schema(
    [
        *INGESTED_SCHEMA,
        ("origin", pa.int32()),
        ("bytes", pa.int32()),  # of the texts, so that their size is known without reading them
        ("hash", pa.uint64()),  # of the texts, and unless it is plain text of the roles too
        ("key", pa.uint64()),  # the same without the white space at the ends of each text
    ]
)
# Only some sources have these further columns:
#   document_key  plain text that is cut into units: the `key` of the whole document
#   prompts       all but plain text: a list of hashes, of ever more of the user's turns
#   target        all but plain text: a hash of the target side, or 0 for none
#   minhash_N     `dedup: near`: the signature; and `minima`, from which a slice's was made

# An assigned shard has a row for each cleaned record, and the int8 column `split`: the index in
# SPLITS of its first character's split, or LEFT_OUT.
LEFT_OUT = -1
# With `split.by: position` a border between splits may fall inside a record. Only its shard has
# these int32 columns: the characters at which valid and test start, or 0 for no such border.
BORDER_COLUMNS = ("valid_from", "test_from")
# Only shards in which decontamination has removed lines have this further column. It has what is
# left of a record's training text, or null if that is unchanged.
TRAIN_TEXT = "train_text"


class RecordFiles(msgspec.Struct, frozen=True):
    """The files that one shard's records are put together from."""

    ingested: Path
    cleaned: Path
    assigned: Path | None

    @staticmethod
    def of(shard: Shard, assigned: Path | None = None) -> "RecordFiles":
        """`assigned` is the folder that has the records' splits, if those are wanted."""
        splits = assigned and shard.under(assigned)
        return RecordFiles(shard.under(INGESTED), shard.under(CLEANED), splits)


def read_records(
    files: RecordFiles, splits: Sequence[int] = range(len(SPLITS)), rows: ArrayLike | None = None
) -> pa.Table:
    """The cleaned records with their texts, and with `row`: their number in the cleaned shard.

    If `files` has their splits, they also get the column `split`, and only those in `splits` are
    returned. A record with a border inside comes as a piece for each split, all with one `row`.
    Given `rows`, only those are read. They come in the shard's order.
    """
    records = read_table(files.cleaned)
    every = np.arange(len(records), dtype=np.int32)
    records = with_columns(records, row=every)
    wanted = np.ones(len(every), bool) if rows is None else np.isin(every, rows)
    if not files.assigned:
        return _with_texts(_filter(records, wanted), files.ingested)

    assigned = read_table(files.assigned)
    borders, records = _borders(assigned), with_columns(records, split=assigned["split"])
    is_cut: Array = np.count_nonzero(borders, axis=0) > 0
    wanted &= is_cut | np.isin(numbers(records["split"]), splits)
    records = _with_texts(_filter(records, wanted), files.ingested)
    if is_cut[wanted].any():
        records = _cut(records, borders.T[wanted])
        records = _filter(records, np.isin(numbers(records["split"]), splits))
    if TRAIN_TEXT in assigned.column_names:
        records = _with_train_texts(records, whole(assigned[TRAIN_TEXT]))
    return records.combine_chunks()


def training_sizes(files: RecordFiles) -> tuple[Array, Array]:
    """The rows of the records in train, and the bytes of their training text."""
    assert files.assigned
    assigned, sizes = read_table(files.assigned), read_column(files.cleaned, "bytes").copy()
    is_partial = _borders(assigned).any(axis=0)
    if TRAIN_TEXT in assigned.column_names:
        is_partial |= numbers(assigned[TRAIN_TEXT].is_valid())
    if is_partial.any():
        parts = read_records(files, [TRAIN], np.flatnonzero(is_partial))
        sizes[numbers(parts["row"])] = text_bytes(parts)
    rows = np.flatnonzero(numbers(assigned["split"]) == TRAIN)
    return rows, sizes[rows].astype(np.int64)


def text_bytes(records: pa.Table) -> Array:
    """The bytes of all parts of each record."""
    texts, parts = unlist(records["texts"])
    return np.diff(utf8(texts)[1][parts])


def _borders(assigned: pa.Table) -> Array:
    """A row for each of BORDER_COLUMNS, whether the shard has them or not."""
    if BORDER_COLUMNS[0] not in assigned.column_names:
        return np.zeros((len(BORDER_COLUMNS), len(assigned)), np.int32)
    return np.stack([numbers(assigned[name]) for name in BORDER_COLUMNS])


def _filter(table: pa.Table, mask: Array) -> pa.Table:
    """`table.filter`, but with no copy if all rows are kept."""
    return table if mask.all() else table.filter(mask)


def _with_texts(records: pa.Table, ingested: Path) -> pa.Table:
    """Give the records that cleaning left unchanged their ingested texts."""
    edited = whole(records["texts"])
    if not edited.null_count:
        return records
    documents = read_table(ingested)
    if edited.null_count < len(records) or len(records) < len(documents):
        # Texts that have a place are still null here, so this copies none of those.
        origin = numbers(records["origin"])
        rows = np.where(numbers(edited.is_null()), origin, len(documents) + np.arange(len(edited)))
        texts = pa.concat_arrays([whole(documents["texts"]), edited]).take(rows)
        places = documents.select([n for n in documents.column_names if n in PLACE_COLUMNS])
        documents = with_columns(places.take(origin), texts=texts)
    return with_columns(records, texts=with_all_texts(documents, ingested)["texts"])


def _cut(records: pa.Table, borders: Array) -> pa.Table:
    """Cut records at the characters where valid and test start. `borders` has both for each."""
    is_cut: Array = np.count_nonzero(borders, axis=1) > 0
    changed = records.select(["texts", "split", "offset", "line", "starts", "ends", "verbatim"])
    olds = zip(changed.filter(is_cut).to_pylist(), borders[is_cut].tolist(), strict=True)
    new = pa.Table.from_pylist([p for old in olds for p in _pieces(*old)], changed.schema)
    rows = np.repeat(np.arange(len(records)), 1 + np.count_nonzero(borders, axis=1))
    places = np.where(is_cut[rows], len(records) + np.cumsum(is_cut[rows]) - 1, rows)
    changed = pa.concat_tables([changed, new]).take(places)
    unchanged = records.drop_columns(changed.column_names).take(rows)
    return with_columns(unchanged, **{name: changed[name] for name in changed.column_names})


def _pieces(record: dict[str, Any], borders: list[int]) -> Iterator[dict[str, Any]]:
    (text,) = record["texts"]
    splits = {0: record["split"]} | {at: split for split, at in enumerate(borders, VALID) if at}
    for start, end in pairwise([*splits, len(text)]):
        yield record | {
            "texts": [text[start:end]],
            "split": splits[start],
            "offset": record["offset"] + start,
            "line": record["line"] + record["verbatim"] * text.count("\n", 0, start),
            "starts": record["starts"] and start == 0,
            "ends": record["ends"] and end == len(text),
        }


def _with_train_texts(records: pa.Table, train_texts: pa.StringArray) -> pa.Table:
    new = train_texts.take(numbers(records["row"]))
    is_new = numbers(new.is_valid()) & (numbers(records["split"]) == TRAIN)
    old, offsets = unlist(records["texts"])  # of plain text, which has one part
    rows = np.arange(len(old)) + len(old) * is_new
    return with_columns(records, texts=lists(pa.concat_arrays([old, new]).take(rows), offsets))
