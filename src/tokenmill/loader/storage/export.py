"""An export's files, local or remote. All that is read is checked."""

import contextlib
import mmap
import os
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any, TypeVar

import fsspec
import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tokenmill.arrays import Array, unlist
from tokenmill.format import FORMAT_VERSION, MANIFEST, TOKENIZER, File, Manifest, digest
from tokenmill.loader.errors import ExportError
from tokenmill.loader.storage import pages

THREADS = 8  # enough to fetch a stream's block at once
RETRY_SECONDS = (0.2, 2)
T = TypeVar("T")


class ManifestVersion(msgspec.Struct):
    """The one field that a manifest of any version has."""

    format_version: int


class Export:
    """Reads the manifest, and then files or single row groups."""

    def __init__(self, url: str | os.PathLike[str], storage_options: dict[str, Any] | None) -> None:
        self.url, self.storage_options = os.fspath(url), storage_options or {}
        self.remote = "://" in self.url
        # More threads than cores pay only while they wait for a network.
        self.threads = THREADS if self.remote else min(THREADS, os.cpu_count() or 1)
        if "cache::" in self.url:  # fsspec's caches hand on a file that a thread is still writing
            self.threads = 1
        if not self.remote:
            self.url = self._connect()[1]  # absolute, as the process may change its folder
        self.manifest = self._read_manifest()
        self._check_sizes()

    def _connect(self) -> tuple[fsspec.AbstractFileSystem, str]:
        # Never kept: a connection does not survive a fork, and fsspec keeps one for each process.
        return fsspec.url_to_fs(self.url, **self.storage_options)

    def _fetch(self, ask: Callable[[fsspec.AbstractFileSystem, str], T]) -> T:
        """Call `ask` with the file system and the export's folder, and retry if that is remote."""
        files, root = self._connect()
        for seconds in RETRY_SECONDS if self.remote else ():
            with contextlib.suppress(Exception):
                return ask(files, root.rstrip("/"))
            time.sleep(seconds)
        return ask(files, root.rstrip("/"))

    def _read(self, path: str, start: int | None = None, end: int | None = None) -> bytes:
        span = {"start": start, "end": end}
        return self._fetch(lambda files, root: files.cat_file(f"{root}/{path}", **span))

    def _read_manifest(self) -> Manifest:
        try:
            data = self._read(MANIFEST)
        except (FileNotFoundError, NotADirectoryError):
            raise ExportError(
                f"{self.url} has no {MANIFEST}, so it is not an export, or its build or copy did "
                "not finish; check the path, or run `dvc repro`"
            ) from None
        except Exception as error:
            raise self._unreadable(MANIFEST, error) from error
        try:
            version = msgspec.json.decode(data, type=ManifestVersion).format_version
            if not 1 <= version <= FORMAT_VERSION:
                raise ExportError(
                    f"{self.url} has format version {version}, and this tokenmill reads up to "
                    f"{FORMAT_VERSION}; upgrade tokenmill, or build the export again"
                )
            manifest = msgspec.json.decode(data, type=Manifest)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise self._damaged(MANIFEST, f"cannot be read ({error})") from None
        if manifest.fingerprint != manifest.own_fingerprint():
            raise self._damaged(MANIFEST, "does not match its own fingerprint")
        return manifest

    def _check_sizes(self) -> None:
        files, root = self._connect()
        files.invalidate_cache()
        sizes = {}
        for folder in {file.path.rpartition("/")[0] for file in self.manifest.files}:
            with contextlib.suppress(Exception):
                for entry in files.ls(f"{root.rstrip('/')}/{folder}", detail=True):
                    sizes[f"{folder}/{entry['name'].rpartition('/')[2]}"] = entry["size"]
        for file in self.manifest.files:
            if sizes.get(file.path) != file.size:  # a link, or a server that lists nothing
                self._check_size(file)

    def _check_size(self, file: File) -> None:
        with self._reading(file.path):
            size = self._fetch(lambda files, root: files.size(f"{root}/{file.path}"))
        if size not in (file.size, None):
            raise self._mismatch(file.path, f"has {size:,} bytes, not {file.size:,}")

    def _unreadable(self, path: str, error: object) -> ExportError:
        advice = "check the path, your access" + ", and the server" * self.remote
        return ExportError(f"{self.url}/{path} cannot be read ({error}); {advice}")

    def _damaged(self, path: str, cause: str) -> ExportError:
        return ExportError(
            f"{self.url}/{path} {cause}: the export is damaged or partly copied; "
            "copy it again, or run `dvc repro --force export`"
        )

    def _mismatch(self, path: str, cause: str) -> ExportError:
        """The error for a file that differs. If the manifest has changed too, it was rebuilt."""
        with contextlib.suppress(ExportError):
            if self._read_manifest().fingerprint == self.manifest.fingerprint:
                return self._damaged(path, cause)
        return ExportError(
            f"{self.url} was rebuilt or removed while in use ({path} {cause}); restore build "
            f"{self.manifest.fingerprint:.8} with `dvc checkout`, or open a new Corpus"
        )

    @contextlib.contextmanager
    def _reading(self, path: str) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            raise self._mismatch(path, "is missing") from None
        except Exception as error:  # each file system has its own
            raise self._unreadable(path, error) from error

    def read_bytes(
        self, path: str, expected_digest: str, start: int | None = None, end: int | None = None
    ) -> bytes:
        with self._reading(path):
            data = self._read(path, start, end)
        if end and len(data) > end - (start or 0):
            raise self._unreadable(path, "the server gives only whole files, so it cannot stream")
        if digest(data) != expected_digest:
            raise self._mismatch(path, "does not match its digest")
        return data

    @cached_property
    def tokenizer_json(self) -> str:
        expected = self.manifest.tokenizer_files["tokenizer.json"]
        return self.read_bytes(f"{TOKENIZER}/tokenizer.json", expected).decode()

    def map(self, read: Callable[[Any], T], items: Sequence[Any]) -> Iterator[T]:
        """Call `read` on each item in threads. Only a few results are in memory at once."""
        with ThreadPoolExecutor(self.threads) as threads:
            for start in range(0, len(items), self.threads):
                yield from threads.map(read, items[start : start + self.threads])

    def read_file(self, file: File) -> pq.ParquetFile:
        return pq.ParquetFile(pa.BufferReader(self.read_bytes(file.path, file.digest)))

    def read_ids(self, file: File, number: int, ids: Array) -> None:
        """Fill `ids` with those of one row group."""
        if file.parts:  # then the footer is not needed: the ids come first, after any "PAR1"
            pages.read_ids(self._read_part(file, number)[1], 0 if number else 4, ids)
        else:
            self.read_row_group(file, number, ["windows"], ids)

    def read_row_group(
        self, file: File, number: int, columns: list[str] | None, ids: Array | None
    ) -> pa.Table:
        """Fetch no more than one row group: these columns, or all, and its ids into `ids`.

        Bytes are checked before they are parsed, because a damaged footer can crash Arrow.
        """
        start, data = self._read_part(file, -1)
        footer = pq.read_metadata(pa.BufferReader(data))
        stored, group = footer.row_group(number), file.row_groups[number]
        if ids is None and file.parts and columns:
            return self._read_columns(file, number, footer, columns)
        if file.parts:
            start, data = self._read_part(file, number)
        if ids is not None:
            pages.read_ids(data, stored.column(0).data_page_offset - start, ids)
            if (stored.num_rows, digest(ids.data)) != (group.rows, group.digest):
                raise self._mismatch(file.path, "has other rows or ids than the manifest says")
        after_ids = _bytes_of(stored.column(0)).stop
        return _parse(footer, number, columns, after_ids, data[after_ids - start :])

    def _read_columns(
        self, file: File, number: int, footer: pq.FileMetaData, columns: list[str]
    ) -> pa.Table:
        """Fetch only these columns, which no digest covers.

        Parquet's checksums cover their pages, and the footer's counts most of their headers.
        No batch is made of this: the rank that trains on the row group checks all of it.
        """
        stored = footer.row_group(number)
        every = map(stored.column, range(stored.num_columns))
        chunks = {n: c for c in every if (n := c.path_in_schema.split(".list.")[0]) in columns}
        places = list(map(_bytes_of, chunks.values()))
        with self._reading(file.path):
            data = self._read(file.path, places[0].start, places[-1].stop)
        with contextlib.suppress(OSError, pa.ArrowException):
            table = _parse(footer, number, columns, places[0].start, data)
            counts = {name: _count_values(table[name]) for name in chunks}
            if counts == {name: chunk.num_values for name, chunk in chunks.items()}:
                return table
        raise self._mismatch(file.path, "does not match its checksums")

    def _read_part(self, file: File, number: int) -> tuple[int, bytes]:
        """Where a part starts, and its bytes. In version 1 the whole file is the only one."""
        parts = file.parts or [(file.size, file.digest)]
        start, (size, expected) = sum(size for size, _ in parts[:number]), parts[number]
        return start, self.read_bytes(file.path, expected, start, start + size)


def _count_values(column: pa.ChunkedArray) -> int:
    """As a footer counts them: each item of a list, and one for a list that has none."""
    if not pa.types.is_list(column.type):
        return len(column)
    return int(np.maximum(np.diff(unlist(column)[1]), 1).sum())


def _bytes_of(column: pq.ColumnChunkMetaData) -> range:
    start = column.dictionary_page_offset or column.data_page_offset
    return range(start, start + column.total_compressed_size)


def _parse(
    footer: pq.FileMetaData, number: int, columns: list[str] | None, start: int, data: bytes
) -> pa.Table:
    """Some columns of a row group, or all but the ids, given the file's bytes from `start` on."""
    # Arrow looks for columns at their places in the file. The gap before them takes no memory.
    image = mmap.mmap(-1, start + len(data))
    image[start:] = data
    parquet = pq.ParquetFile(
        pa.BufferReader(image), metadata=footer, page_checksum_verification=True
    )
    return parquet.read_row_group(
        number, columns or parquet.schema_arrow.names[1:], use_threads=False
    )
