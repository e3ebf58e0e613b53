"""An export's files, local or remote. Nothing is handed on that the manifest does not vouch for."""

import contextlib
import os
from collections.abc import Iterator
from typing import Any

import fsspec
import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from tokenmill.base.arrays import Array
from tokenmill.format import FORMAT_VERSION, MANIFEST, File, Manifest, digest
from tokenmill.loader import pages
from tokenmill.loader.errors import ExportError

THREADS = 8  # enough to fetch a stream's block at once


class Version(msgspec.Struct):
    """The one field that a manifest of any version has."""

    format_version: int


class Export:
    def __init__(self, url: str | os.PathLike[str], storage_options: dict[str, Any] | None) -> None:
        self.url, self.storage_options = os.fspath(url), storage_options or {}
        self.remote = "://" in self.url
        # More threads than cores pay only while they wait for a network.
        self.threads = THREADS if self.remote else min(THREADS, os.cpu_count() or 1)
        if not self.remote:
            self.url = self._connect()[1]  # absolute, as the process may change its folder
        self.manifest = self._read_manifest()
        self._stamp: str | None = None  # of the manifest's file, when it last held this build
        self._check_sizes()

    def _connect(self) -> tuple[fsspec.AbstractFileSystem, str]:
        # Never kept: a connection does not survive a fork, and fsspec keeps one for each process.
        return fsspec.url_to_fs(self.url, **self.storage_options)

    @contextlib.contextmanager
    def _open(self, path: str) -> Iterator[pa.NativeFile]:
        if self.remote:
            files, root = self._connect()  # an archive stays open only as long as `files` lives
            opened = pa.PythonFile(files.open(f"{root.rstrip('/')}/{path}", cache_type="none"), "r")
        else:
            opened = pa.OSFile(f"{self.url}/{path}")  # which Arrow reads without the GIL
        with opened:
            yield opened

    def _read_manifest(self) -> Manifest:
        try:
            with self._open(MANIFEST) as file:
                data = file.read()
        except (FileNotFoundError, NotADirectoryError):
            raise ExportError(
                f"{self.url} has no {MANIFEST}, so it is not an export, or its build or copy did "
                "not finish; check the path, or run `dvc repro`"
            ) from None
        except OSError as error:
            raise ExportError(
                f"{self.url}/{MANIFEST} cannot be read ({error}); check the path and your access"
            ) from error
        try:
            version = msgspec.json.decode(data, type=Version).format_version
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
            with contextlib.suppress(OSError):
                for entry in files.ls(f"{root.rstrip('/')}/{folder}", detail=True):
                    sizes[f"{folder}/{entry['name'].rpartition('/')[2]}"] = entry["size"]
        for file in self.manifest.files:
            if sizes.get(file.path) != file.size:  # or else a server that lists nothing, or a link
                with self._reading(file.path, file.size):
                    pass

    def _damaged(self, path: str, cause: str) -> ExportError:
        return ExportError(
            f"{self.url}/{path} {cause}: the export is damaged or partly copied; "
            "copy it again, or run `dvc repro --force export`"
        )

    def _refusal(self, path: str, cause: str) -> ExportError:
        """Tell a rebuild from damage, by what the manifest is now."""
        with contextlib.suppress(ExportError):
            if self._read_manifest().fingerprint == self.manifest.fingerprint:
                return self._damaged(path, cause)
        return ExportError(
            f"{self.url} was rebuilt or removed while in use ({path} {cause}); restore build "
            f"{self.manifest.fingerprint:.8} with `dvc checkout`, or open a new Corpus"
        )

    @contextlib.contextmanager
    def _reading(self, path: str, size: int | None = None) -> Iterator[pa.NativeFile]:
        try:
            with self._open(path) as file:
                if size is not None and file.size() != size:
                    raise self._refusal(path, f"has {file.size():,} bytes, not {size:,}")
                yield file
        except FileNotFoundError:
            raise self._refusal(path, "is missing") from None
        except ExportError:
            raise
        except Exception as error:  # each file system has its own, and damaged pages raise any
            raise self._refusal(path, f"cannot be read ({error})") from error

    def read_bytes(self, path: str, expected_digest: str) -> bytes:
        with self._reading(path) as file:
            data = file.read()
        if digest(data) != expected_digest:
            raise self._refusal(path, "does not match its digest")
        return data

    def read_file(self, file: File) -> pq.ParquetFile:
        return pq.ParquetFile(pa.BufferReader(self.read_bytes(file.path, file.digest)))

    def read_row_group(
        self, file: File, number: int, columns: list[str] | None, ids: Array
    ) -> pa.Table:
        """Fetch no more than one row group: its ids into `ids`, and these other columns, or all."""
        group = file.row_groups[number]
        tail_size, tail_digest = file.footer or (file.size, file.digest)
        with self._reading(file.path, file.size) as opened:
            # Checked before it is parsed: a damaged footer can make Arrow end the process.
            if digest(tail := opened.read_at(tail_size, file.size - tail_size)) != tail_digest:
                raise self._refusal(file.path, "does not match its digest")
            footer = pq.read_metadata(pa.BufferReader(tail))
            parquet = pq.ParquetFile(
                opened, metadata=footer, pre_buffer=self.remote, page_checksum_verification=True
            )
            columns = columns or parquet.schema_arrow.names[1:]
            table = parquet.read_row_group(number, columns, use_threads=False)
            pages.read_ids(opened, footer.row_group(number), ids)
        if (len(table), digest(ids.data)) != (group.rows, group.digest):
            raise self._refusal(file.path, "does not match its digest")
        self._check_same_build(file.path)  # which may have the same tokens, and other labels
        return table

    def _check_same_build(self, path: str) -> None:
        """A build removes the old manifest first and writes its own last."""
        files, root = self._connect()
        manifest = f"{root.rstrip('/')}/{MANIFEST}"
        files.invalidate_cache(manifest)
        with contextlib.suppress(FileNotFoundError, ExportError):
            stamp = files.ukey(manifest)
            if (
                stamp == self._stamp
                or self._read_manifest().fingerprint == self.manifest.fingerprint
            ):
                self._stamp = stamp
                return
        raise self._refusal(path, "may be another build's")
