"""Check every byte of an export against its manifest."""

import os
from collections.abc import Iterator
from typing import Any

import fsspec

from tokenmill.arrays import items
from tokenmill.format import MANIFEST, SPLITS, TOKENIZER, File
from tokenmill.loader import ExportError
from tokenmill.loader.storage.export import Export
from tokenmill.pipeline.export.counts import describe_group


class _UncheckedExport(Export):
    """Opens even if files are missing, so that all faults can be listed, each without advice."""

    def _check_sizes(self) -> None:
        pass

    def _mismatch(self, path: str, cause: str) -> ExportError:
        return ExportError(f"{path} {cause}")

    def _unreadable(self, path: str, error: object) -> ExportError:
        if path == MANIFEST:
            return super()._unreadable(path, error)
        return self._mismatch(path, f"cannot be read ({error})")


def verify(
    path: str | os.PathLike[str] = "data/export", storage_options: dict[str, Any] | None = None
) -> list[str]:
    """Return a line for each fault. Raise ExportError if the manifest itself cannot be used."""
    export = _UncheckedExport(path, storage_options)
    manifest = export.manifest
    tokenizer = {f"{TOKENIZER}/{name}": own for name, own in manifest.tokenizer_files.items()}
    faults = []
    for name, expected in tokenizer.items():
        try:
            export.read_bytes(name, expected)
        except ExportError as error:
            faults.append(str(error))
    for file in manifest.files:
        try:
            faults += _check_rows(export, file)
        except ExportError as error:
            faults.append(str(error))

    # The loader would pass over these, but pandas, `datasets` or transformers would read them.
    files, root = fsspec.url_to_fs(export.url, **export.storage_options)
    listed = {*tokenizer, *(file.path for file in manifest.files)}
    for folder in (*SPLITS, TOKENIZER):
        for found in sorted(files.find(f"{root.rstrip('/')}/{folder}")):
            name = found.removeprefix(root).lstrip("/")
            if name not in listed and "/." not in name:
                faults.append(f"{name} is not in the manifest")
    return faults


def _check_rows(export: Export, file: File) -> Iterator[str]:
    parquet, groups, largest = export.read_file(file), [], 0
    for number in range(parquet.num_row_groups):
        table = parquet.read_row_group(number, ["input_ids", "windows", "causal_windows"])
        groups.append(describe_group(table))
        largest = max(largest, int(items(table["input_ids"]).max(initial=0)))
    if groups != file.row_groups:
        yield f"{file.path} has other rows, windows or tokens than the manifest says"
    if largest >= export.manifest.vocabulary.size:
        yield f"{file.path} has the id {largest:,}, which is not in the vocabulary"
