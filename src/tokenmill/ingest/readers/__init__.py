"""One reader for each format. Each takes a File and yields Rows, and is imported when used."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from importlib import import_module
from types import ModuleType
from typing import Any

from tokenmill.base.errors import InputError
from tokenmill.base.hooks import Hooks, describe_failure
from tokenmill.ingest.file import BadRecordError, File, Rows

# Takes a table's header and gives the columns that are needed, or raises BadRecordError.
Chooser = Callable[[Sequence[str]], list[str]]

FORMATS = {
    "text": "lines", "babi": "lines", "jsonl": "jsons", "json": "jsons", "csv": "delimited",
    "tsv": "delimited", "excel": "sheets", "parquet": "columnar", "arrow": "columnar",
    "html": "pages", "pdf": "pages", "docx": "pages", "epub": "pages",
}  # fmt: skip
ROW_FORMATS = {"babi", "jsonl", "json", "csv", "tsv", "excel", "parquet", "arrow"}
# Any other suffix is taken for text.
SUFFIXES = {
    **{name: name for name in FORMATS},
    **dict.fromkeys(["txt", "md", "markdown", "rst"], "text"),
    **dict.fromkeys(["ndjson", "jsonlines"], "jsonl"),
    **dict.fromkeys(["xlsx", "xlsm", "xlsb", "xls", "ods"], "excel"),
    **dict.fromkeys(["htm", "xhtml"], "html"),
    **dict.fromkeys(["feather", "ipc"], "arrow"),
    "tab": "tsv",
    "pq": "parquet",
}
_NO_TEXT = (
    "png jpg jpeg gif webp bmp tif tiff ico svg heic mp3 wav flac ogg m4a mp4 mov mkv avi webm "
    "ttf otf woff woff2 exe dll so o pyc class jar bin pt pth ckpt safetensors npy npz pkl h5 db "
    "sqlite 7z rar doc rtf odt ppt pptx odp pages mobi azw3 djvu ps eps"
)
NO_TEXT = set(_NO_TEXT.split())
BATCH_ROWS = 1024


def read_rows(file: File, format: str, choose: Chooser, hooks: Hooks) -> Iterator[Rows]:
    if format in hooks.readers:
        return _read_by_hook(file, hooks.readers[format])
    reader = getattr(import_module(f"{__name__}.{FORMATS[format]}"), f"read_{format}")
    return reader(file, choose)


def batched(rows: Iterable[tuple[int, Any]]) -> Iterator[Rows]:
    """Gather numbered rows. Those before a failure still come."""
    batch = Rows([], [])
    try:
        for line, row in rows:
            batch.lines.append(line)  # type: ignore[attr-defined]
            batch.values.append(row)
            if len(batch.values) == BATCH_ROWS:
                yield batch
                batch = Rows([], [])
    except BadRecordError:
        yield batch
        raise
    yield batch


def extra(module: str, name: str, file: File) -> ModuleType:
    """Import a library that comes with the extra `name`."""
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(
            f"{file.name} needs the extra `{name}` ({error}); run: pip install -e '.[{name}]'"
        ) from None


def _read_by_hook(file: File, reader: Callable[[Any], Iterable[Any]]) -> Iterator[Rows]:
    def rows() -> Iterator[Any]:
        with file.open() as stream:
            try:
                for row in reader(stream):
                    yield row if isinstance(row, dict | list) else file.check_text(row, 0)
            except (InputError, BadRecordError):
                raise
            except Exception as error:
                raise BadRecordError("unreadable", describe_failure(error)) from None

    return batched(enumerate(rows(), 1))
