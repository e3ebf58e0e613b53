"""Store a shard of documents without the texts that are quick to read again from their files.

A second copy of the corpus would be most of what DVC hashes and copies. So in place of such a text,
a shard has its place: a line of a JSON Lines file, and a key. The line's hash makes the shard's
bytes change whenever the text does, which is what DVC and the memo go by.
"""

from collections.abc import Iterator
from itertools import islice, pairwise
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa
from xxhash import xxh3_64_intdigest

from tokenmill.arrays import Array, lists, numbers, run_starts, unlist, whole, with_columns
from tokenmill.errors import InputError
from tokenmill.shards.folders import INGESTED, write_json
from tokenmill.shards.tables import column_names, read_column, read_table, write_table

PLACE_SCHEMA = pa.schema(
    {
        "line_start": pa.int64(),  # in bytes
        "line_bytes": pa.int64(),  # 0 for a text that is stored in the shard
        "line_hash": pa.uint64(),
        "text_key": pa.string(),
    }
)
PLACE_COLUMNS = ["file", *PLACE_SCHEMA.names]  # all that `with_all_texts` needs beside `texts`
# This lies beside a source's shards, and names the folder of its files. The shards themselves do
# not, so that they can be reused after the folder has moved.
FOLDER_FILE = "folder.json"
BATCH_TEXTS = 64  # few enough that their Python strings stay in the CPU's cache
_decode = msgspec.json.Decoder(float_hook=str).decode  # a float may be out of range


def write_source_folder(shards: Path, source_path: Path) -> None:
    folder = source_path if source_path.is_dir() else source_path.parent
    write_json(shards / FOLDER_FILE, folder.as_posix())


def write_ingested(path: Path, documents: pa.Table) -> None:
    """`documents` has the columns of INGESTED_SCHEMA and of PLACE_SCHEMA."""
    if not (has_place := numbers(documents["line_bytes"]) > 0).any():
        write_table(path, documents.drop_columns(PLACE_SCHEMA.names))
        return
    # Chunk by chunk, as joining the chunks first would copy the texts that are being left out.
    chunks = documents["texts"].chunks
    masks = np.split(has_place, np.cumsum(list(map(len, chunks)))[:-1])
    others = [
        chunk.take(pa.array(np.arange(len(chunk)), mask=mask))
        for chunk, mask in zip(chunks, masks, strict=True)
    ]
    write_table(path, with_columns(documents, texts=pa.chunked_array(others)))


def read_ingested(path: Path) -> pa.Table:
    """Read a shard's documents with all their texts. It has the columns of INGESTED_SCHEMA."""
    return with_all_texts(read_table(path), path)


def with_all_texts(stored: pa.Table, shard: Path) -> pa.Table:
    """Given some rows of a shard, read each text that is null from its raw file."""
    if "line_bytes" not in stored.column_names:
        return stored
    project = shard.parents[len(INGESTED.parts) + 1]
    folder = project / msgspec.json.decode((shard.parent / FOLDER_FILE).read_bytes())
    is_missing = numbers(stored["texts"].is_null())
    read = _read_texts(stored.filter(is_missing), folder)
    present = iter(unlist(stored["texts"].drop_null())[0].to_pylist())  # plain text has one part
    texts = (next(read if missing else present) for missing in is_missing.tolist())
    batches = [pa.array([], pa.string())]
    while batch := list(islice(texts, BATCH_TEXTS)):
        batches.append(pa.array(batch, pa.string()))
    column = lists(pa.concat_arrays(batches), np.arange(len(stored) + 1))
    return with_columns(stored.drop_columns(PLACE_SCHEMA.names), texts=column)


def bytes_to_reread(path: Path) -> int:
    """How much `read_ingested` takes from the raw files for this shard."""
    return int(read_column(path, "line_bytes").sum()) if "line_bytes" in column_names(path) else 0


def _read_texts(rows: pa.Table, folder: Path) -> Iterator[str]:
    files, keys = whole(rows["file"]), whole(rows["text_key"]).dictionary_encode()
    firsts = np.flatnonzero(run_starts(numbers(files.indices)) | run_starts(numbers(keys.indices)))
    places = [numbers(rows[name]) for name in ("line_start", "line_bytes", "line_hash")]
    for first, stop in pairwise([*firsts.tolist(), len(rows)]):
        key, own = keys[first].as_py(), (column[first:stop] for column in places)
        for line in _read_lines(folder / files[first].as_py(), *own):
            yield _decode(line)[key]


def _read_lines(path: Path, starts: Array, sizes: Array, hashes: Array) -> Iterator[bytes]:
    changed = InputError(
        f"{path} has changed or gone since it was ingested, and the later stages read its text "
        "again. Put it back as it was, or `touch` it and run `dvc repro` to ingest it anew. If "
        "dvc.yaml has `frozen: true` for ingest, remove that first"
    )
    if not path.is_file():
        raise changed
    with path.open("rb", 1 << 16) as file:
        for start, size, expected in zip(
            starts.tolist(), sizes.tolist(), hashes.tolist(), strict=True
        ):
            file.seek(start)
            if xxh3_64_intdigest(line := file.read(size)) != expected:
                raise changed
            yield line
