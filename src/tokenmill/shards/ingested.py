"""Store a shard of documents without the texts that are quick to read again from their files.

A second copy of the corpus would be most of what DVC hashes and copies. So in place of such a text,
a shard has its place: a line of a JSON Lines file, and a key. A digest of all the shard's texts
makes its bytes change whenever a text does, which is what DVC and the memo go by.
"""

from collections.abc import Iterator
from contextlib import ExitStack
from itertools import groupby, islice
from operator import itemgetter
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa

from tokenmill.arrays import Array, lists, numbers, unlist, utf8, with_columns
from tokenmill.errors import InputError
from tokenmill.format import digest
from tokenmill.shards.folders import INGESTED, write_json
from tokenmill.shards.tables import column_names, read_column, read_table, write_table

PLACE_SCHEMA = pa.schema(
    {
        "line_start": pa.int64(),  # in bytes
        "line_bytes": pa.int64(),  # 0 for a text that is stored in the shard
        "text_key": pa.string(),
    }
)
# This lies beside a source's shards, and names the folder of its files. The shards themselves do
# not, so that they can be reused after the folder has moved.
FOLDER_FILE = "folder.json"
BATCH_TEXTS = 128  # few enough that their Python strings stay in the CPU's cache


def write_source_folder(shards: Path, source_path: Path) -> None:
    folder = source_path if source_path.is_dir() else source_path.parent
    write_json(shards / FOLDER_FILE, folder.as_posix())


def write_ingested(path: Path, documents: pa.Table) -> None:
    """`documents` has the columns of INGESTED_SCHEMA and of PLACE_SCHEMA."""
    if not (has_place := _has_place(documents)).any():
        write_table(path, documents.drop_columns(PLACE_SCHEMA.names))
        return
    texts, offsets = unlist(documents["texts"])  # of plain text, which has one part
    others = texts.take(pa.array(np.arange(len(texts)), mask=has_place))
    stored = with_columns(documents, texts=lists(others, offsets))
    write_table(path, stored.replace_schema_metadata({"texts": _digest(texts)}))


def read_ingested(path: Path) -> pa.Table:
    """Read a shard's documents with all their texts. It has the columns of INGESTED_SCHEMA."""
    stored = read_table(path)
    if "line_bytes" not in stored.column_names:
        return stored
    project = path.parents[len(INGESTED.parts) + 1]
    folder = project / msgspec.json.decode((path.parent / FOLDER_FILE).read_bytes())
    try:
        texts = _texts(stored, folder)
        is_same = _digest(texts) == stored.schema.metadata[b"texts"].decode()
    except (FileNotFoundError, msgspec.DecodeError, UnicodeError, LookupError, TypeError):
        is_same = False
    if not is_same:
        raise _changed_since_ingest(stored, folder)
    documents = stored.drop_columns(PLACE_SCHEMA.names)
    return with_columns(documents, texts=lists(texts, np.arange(len(texts) + 1)))


def bytes_to_reread(path: Path) -> int:
    """How much `read_ingested` takes from the raw files for this shard."""
    return int(read_column(path, "line_bytes").sum()) if "line_bytes" in column_names(path) else 0


def _has_place(documents: pa.Table) -> Array:
    return numbers(documents["line_bytes"]) > 0


def _changed_since_ingest(stored: pa.Table, folder: Path) -> InputError:
    """The digest covers the whole shard, so it does not tell which of the files has changed."""
    names = stored["file"].filter(_has_place(stored))
    first, last = folder / names[0].as_py(), folder / names[-1].as_py()
    which = first if first == last else f"one of the files from {first} to {last}"
    return InputError(
        f"{which} has changed or gone since it was ingested, and the later stages read its text "
        "again. Put it back as it was, or run `dvc repro` to ingest it anew. If dvc.yaml has "
        "`frozen: true` for ingest, remove that first"
    )


def _texts(stored: pa.Table, folder: Path) -> pa.StringArray:
    texts, batches = _each_text(stored, folder), []
    while batch := list(islice(texts, BATCH_TEXTS)):
        batches.append(pa.array(batch, pa.string()))
    return pa.concat_arrays(batches)


def _each_text(stored: pa.Table, folder: Path) -> Iterator[str]:
    decode = msgspec.json.Decoder(float_hook=str).decode  # a float may be out of range
    columns = [stored["file"].cast(pa.string()), *(stored[name] for name in PLACE_SCHEMA.names)]
    columns.append(unlist(stored["texts"])[0])
    rows = zip(*(column.to_pylist() for column in columns), strict=True)
    for name, own in groupby(rows, itemgetter(0)):
        with ExitStack() as stack:
            file = None  # it is opened only if needed, as it may be gone, or lie in an archive
            for _, start, size, key, text in own:
                if size:
                    file = file or stack.enter_context((folder / name).open("rb", 1 << 18))
                    file.seek(start)
                    yield decode(file.read(size))[key]
                else:
                    yield text


def _digest(texts: pa.StringArray) -> str:
    data, offsets = utf8(texts)
    return digest(data.data) + digest(offsets.data)
