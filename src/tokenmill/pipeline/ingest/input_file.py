"""The file that a reader is given: its bytes, text or lines, and a way to report problems."""

import codecs
import io
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import webencodings

from tokenmill.errors import BadRecordError, InputError
from tokenmill.params import SourceParams
from tokenmill.params.advice import as_yaml
from tokenmill.pipeline.ingest.archives import GrowthLimit, decompressed
from tokenmill.pipeline.ingest.listing import ListedFile
from tokenmill.pipeline.ingest.places import ParsedLines
from tokenmill.pipeline.ingest.rows import RowBatch
from tokenmill.shards.excerpts import EXCERPT_CHARS, EXCERPTS_PER_REASON, Excerpt
from tokenmill.shards.ledger import Tally

CHUNK_BYTES = 1 << 18  # small enough that a chunk and what is made of it stay in the CPU's cache
BATCH_ROWS = 1024
_CONTROL = re.compile(r"[\0-\x08\x0e-\x1a]")


def describe(record: Excerpt, offer: str = "") -> str:
    """A bad record's place and fault, and then the ways out, with the likeliest first."""
    fault = f"{record.file}{f':{record.line}' if record.line else ''}: {record.text}"
    return ". ".join(filter(None, [fault, offer, record.detail]))


class InputFile:
    """`on_bad` gets each bad record. It may raise, to stop the stage, or return, to skip it."""

    def __init__(
        self, listed: ListedFile, source: SourceParams, on_bad: Callable[[Excerpt], None]
    ) -> None:
        self.listed, self.name, self.source, self.on_bad = listed, listed.name, source, on_bad
        self.start, self.end, self.lines_before = listed.span or (0, sys.maxsize, 0)
        self.chunks_read = 0
        self.parsed: ParsedLines | None = None  # the latest batch, if its bytes are the file's
        self.keeps_blank_rows = False  # of a table
        self.split_values: set[str] = set()  # what the rows have in a column `split`
        self.tally = Tally("documents")  # the rows in `drop`, and the reader's other counts
        self.dropped: list[Excerpt] = []
        self.unread: list[Excerpt] = []
        self.unread_columns: set[str] = set()

    def reject(self, error: BadRecordError, line: int) -> None:
        self.on_bad(Excerpt(error.reason, self.name, line, str(error), error.last_resort))

    def ask(self, question: str) -> None:
        """Stop for what only the user can settle, whatever `on_error` says."""
        raise InputError(question)

    def drop(
        self,
        reason: str,
        rows: Sequence[tuple[int, Any]],
        detail: Callable[[Any], str] = lambda row: "",
    ) -> None:
        """Count (line, row) pairs that the params leave out, and list the first few."""
        room = max(EXCERPTS_PER_REASON - self.tally.dropped.get(reason, 0), 0)
        for line, row in rows[:room]:
            text = str(row)[:EXCERPT_CHARS]
            self.dropped.append(Excerpt(reason, self.name, line, text, detail(row)))
        self.tally.came += len(rows)
        self.tally.drop(reason, len(rows))

    def note_unread(self, reason: str, line: int, text: str) -> None:
        """List something that holds no document, such as a title above a table's header."""
        self.unread.append(Excerpt(reason, self.name, line, text[:EXCERPT_CHARS]))

    def growth_limit(self) -> GrowthLimit:
        return GrowthLimit(self.name, self.listed.size, self.source.max_growth)

    def open(self) -> io.BufferedReader:
        if codec := self.listed.codec:
            return decompressed(self.listed.path, codec, self.growth_limit())
        return self.listed.path.open("rb")

    @contextmanager
    def seekable_path(self) -> Iterator[Path]:
        if not self.listed.codec:
            yield self.listed.path
            return
        with tempfile.TemporaryDirectory() as folder, self.open() as data:
            with (path := Path(folder, "file")).open("wb") as copy:
                shutil.copyfileobj(data, copy)
            yield path

    @contextmanager
    def open_whole(self) -> Iterator[io.BufferedReader]:
        """Open a file that a library loads at once, if it is small enough. Most such are zips."""
        import zipfile

        with self.seekable_path() as path, path.open("rb") as data:
            self.check_size(path.stat().st_size)
            if zipfile.is_zipfile(path):
                with zipfile.ZipFile(path) as archive:
                    self.growth_limit().spend(sum(info.file_size for info in archive.infolist()))
            yield data

    def check_size(self, size: int, line: int = 0) -> None:
        if size > (limit := self.source.max_record_bytes):
            advice = (
                f"a record is over {limit:,} bytes; check `format`, or raise `max_record_bytes`"
            )
            raise BadRecordError("too large", advice, line)

    def chunks(self) -> Iterator[bytes]:
        position = self.start
        with self.open() as data:
            if position:
                data.seek(position)
            while chunk := data.read(min(CHUNK_BYTES, self.end - position)):
                position += len(chunk)
                self.chunks_read += 1
                yield chunk

    def decoded(self) -> Iterator[str]:
        """Yield the text in pieces. A wrong byte becomes a lone surrogate, for `check_text`."""
        encoding = webencodings.Encoding(self.listed.encoding, codecs.lookup(self.listed.encoding))
        try:
            yield from webencodings.iter_decode(self.chunks(), encoding, "surrogateescape")[0]
        except UnicodeError as error:  # UTF-16 has no such escapes
            raise self._encoding_error(f"the file is not valid text ({error})", "utf-8") from None

    def _encoding_error(self, what: str, likely: str, line: int = 0) -> BadRecordError:
        # It names this file alone, because cp1252 would garble the UTF-8 files without an error.
        example = as_yaml({f"/{self.name}": likely})
        advice = f"{what}; set `encoding` to this file's, as in `encoding: {example}`"
        return BadRecordError("wrongly encoded", advice, line)

    def check_text(self, text: str, line: int) -> str:
        try:
            if not text.isascii():
                text.encode()
        except UnicodeEncodeError as error:
            what = f"byte 0x{ord(text[error.start]) & 0xFF:02X} is not {self.listed.encoding}"
            line += text.count("\n", 0, error.start)
            raise self._encoding_error(what, "cp1252", line) from None
        return text

    def check_head(self, head: str) -> None:
        """Refuse what decodes without an error, but is not the text that the user means."""
        head = head[:1024]
        if "\0" in head and len(_CONTROL.findall(head)) > max(len(head) // 20, 2):
            what = "it is binary, or packed, or UTF-16 with no byte-order mark"
            raise self._encoding_error(what, "utf-16-le")
        if head.startswith("version https://git-lfs.github.com/spec/"):
            raise BadRecordError("unreadable", "it is only a Git LFS pointer; run `git lfs pull`")

    def accepts(self, text: str, line: int) -> bool:
        """Whether a record's text has no wrong byte. If it has one, the record is rejected."""
        try:
            self.check_text(text, line)
        except BadRecordError as error:
            self.reject(error, error.line)
            return False
        return True

    def checked(self, pieces: Iterable[str]) -> Iterator[str]:
        """Pass on the pieces of the file's text, and raise at the first wrong byte."""
        line = 1
        for piece in pieces:
            yield self.check_text(piece, line)
            line += piece.count("\n")

    def whole_text(self) -> str:
        """Return the checked text of a file that is parsed at once, if it is small enough."""
        pieces, size = [], 0
        for piece in self.checked(self.decoded()):
            pieces.append(piece)
            self.check_size(size := size + len(piece))
        self.check_head(text := "".join(pieces))
        return text

    def blocks(self) -> Iterator[str]:
        """Yield the text, unchecked, in pieces that hold whole lines."""
        held: list[str] = []
        size, line = 0, 1
        for piece in self.decoded():
            head, newline, tail = piece.rpartition("\n")
            self.check_size(size + (piece.find("\n") if newline else len(piece)), line)
            if newline:
                yield "".join([*held, head, newline])
                held, size, line = [], 0, line + piece.count("\n")
            held.append(tail)
            size += len(tail)
        if size:
            yield "".join(held)

    def batched(self, rows: Iterable[tuple[int, Any]]) -> Iterator[RowBatch]:
        """Batch (line, row) pairs. A batch ends with its chunk, so that long rows never pile up."""
        lines: list[int] = []
        values: list[Any] = []
        chunks_read = self.chunks_read
        try:
            for line, row in rows:
                lines.append(line)
                values.append(row)
                if len(values) == BATCH_ROWS or chunks_read != self.chunks_read:
                    yield RowBatch(lines, values)
                    lines, values, chunks_read = [], [], self.chunks_read
        except BadRecordError:
            yield RowBatch(lines, values)  # the rows before the failure are good
            raise
        yield RowBatch(lines, values)

    def lines(self) -> Iterator[list[str]]:
        """Yield lists of unchecked lines, without their ends. CR alone does not end a line."""
        for block in self.blocks():
            block = block.replace("\r\n", "\n") if "\r" in block else block
            yield block.removesuffix("\n").split("\n")
