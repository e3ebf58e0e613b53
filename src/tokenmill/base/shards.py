"""What a text shard holds, and how any shard is stored: one memory-mappable Arrow file."""

import sys
from pathlib import Path

import numpy as np
import pyarrow as pa

from tokenmill.base.arrays import numbers, whole

# A record: a whole document, or a paragraph, line or slice of one.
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
    }
)
# Cleaning leaves most text as it was, and DVC hashes and copies every byte that a stage writes.
# So `texts` is null in a cleaned record that equals the ingested one at row `origin`.
CLEANED_SCHEMA = pa.schema(
    [
        *INGESTED_SCHEMA,
        ("origin", pa.int32()),
        ("hash", pa.uint64()),  # of the texts, and for a chat or pair of the roles too
        ("chars", pa.int64()),
    ]
)
# The side table has a row for each cleaned record. A border by position may fall inside one:
# its characters from `valid_from` on are then valid, and from `test_from` on test.
ASSIGNED_SCHEMA = pa.schema(
    {
        "split": pa.int8(),  # the place in SPLITS of its first character's split, or LEFT_OUT
        "valid_from": pa.int32(),  # 0 where no such border is inside the record
        "test_from": pa.int32(),
    }
)
LEFT_OUT = -1


def write_table(path: Path, table: pa.Table) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with pa.OSFile(str(path), "wb") as file, pa.ipc.new_file(file, table.schema) as writer:
        writer.write_table(table.combine_chunks())


def read_table(path: Path) -> pa.Table:
    """Map a shard into memory: a column that is never touched is never read."""
    with pa.memory_map(str(path)) as file:
        return pa.ipc.open_file(file).read_all()


def read_cleaned(cleaned: Path, ingested: Path) -> pa.Table:
    """The cleaned records, each with its texts."""
    records = read_table(cleaned)
    texts = whole(records["texts"])
    if not texts.null_count:
        return records
    originals = whole(read_table(ingested)["texts"])
    if texts.null_count < len(originals) or len(texts) > len(originals):
        own_rows = len(originals) + np.arange(len(texts))
        rows = np.where(numbers(texts.is_null()), numbers(records["origin"]), own_rows)
        originals = pa.concat_arrays([originals, texts]).take(rows)
    return records.set_column(records.schema.get_field_index("texts"), "texts", originals)


class _NoPandas:
    """An import hook under which pandas looks absent."""

    @staticmethod
    def find_spec(name: str, path: object, target: object = None) -> None:
        if name == "pandas":
            raise ImportError(name)


# pyarrow looks for pandas once, to make its first array. That import would double the start-up
# of each stage. `to_pandas` looks again, and still works.
sys.meta_path.insert(0, _NoPandas)
pa.array([])
sys.meta_path.remove(_NoPandas)
