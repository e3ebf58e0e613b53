"""JSON Lines, and JSON files: an array of rows, or objects one after another."""

import codecs
import io
import json
import re
from collections.abc import Callable, Iterator
from functools import cache
from itertools import accumulate, chain
from typing import Any

import msgspec

from tokenmill.errors import BadRecordError
from tokenmill.kinds.columns import Number, to_json
from tokenmill.pipeline.ingest.input_file import InputFile
from tokenmill.pipeline.ingest.places import ParsedLines
from tokenmill.pipeline.ingest.readers import JSON_LINES, ONLY_CR
from tokenmill.pipeline.ingest.rows import RowBatch

_SPACE = re.compile(r"[ \t\r\n]*")
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_TOO_DEEP = "the JSON nests too deeply (the limit is about 900 levels)"


def _float_type(file: InputFile) -> type:
    """A `map` computes with floats. Otherwise a float keeps its spelling, as it may be the text."""
    return float if file.source.map else Number


def json_decoder(file: InputFile) -> Callable[[Any], Any]:
    return _fast(_float_type(file))


@cache
def _fast(float_type: type) -> Callable[[bytes], Any]:
    return msgspec.json.Decoder(float_hook=float_type).decode


@cache
def _lenient(float_type: type) -> json.JSONDecoder:
    """Unlike msgspec it takes NaN, which Python and pandas write, and finds where a value ends."""
    return json.JSONDecoder(parse_float=float_type, parse_constant=lambda _: None)


def read_jsonl(file: InputFile) -> Iterator[RowBatch]:
    first, decode = file.lines_before + 1, json_decoder(file)
    chunks, starts = file.chunks(), [file.start]
    head = next(chunks, b"")
    # The parser takes UTF-8 and checks it, so a file that is UTF-8 need not be decoded first.
    if is_utf8 := head[:1] == b"{" and codecs.lookup(file.listed.encoding).name == "utf-8":
        chunks = chain([head], chunks)
    else:
        chunks = (piece.encode(errors="surrogatepass") for piece in file.decoded())
    for lines in _lines(file, chunks, first):
        numbers = range(first, first + len(lines))
        first += len(lines)
        starts = list(accumulate(map(len, lines), initial=starts[-1]))
        try:
            rows = list(map(decode, lines))
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            yield from file.batched(_one_by_one(file, numbers, lines))
        else:
            if is_utf8 and file.listed.in_place and not file.listed.codec:
                file.parsed = ParsedLines(numbers.start, starts, lines, rows)
            yield RowBatch(numbers, rows)


def _lines(file: InputFile, chunks: Iterator[bytes], line: int) -> Iterator[list[bytes]]:
    held: list[bytes] = []
    size = 0
    for chunk in chunks:
        lines = io.BytesIO(chunk).readlines() or [b""]  # four times as fast as `split`
        file.check_size(size + len(lines[0]), line)
        tail = b"" if chunk.endswith(b"\n") else lines.pop()
        if lines:
            lines[0] = b"".join([*held, lines[0]])
            yield lines
            held, size, line = [], 0, line + len(lines)
        held.append(tail)
        size += len(tail)
    if size:
        yield [b"".join(held)]


def _one_by_one(file: InputFile, numbers: range, lines: list[bytes]) -> Iterator[tuple[int, Any]]:
    """Parse each line alone, and try the lenient parser on those that the fast one refuses."""
    decode = json_decoder(file)
    for number, line in zip(numbers, lines, strict=True):
        try:
            yield number, decode(line)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            # `cat` leaves byte-order marks inside a file, and DOS a Ctrl-Z at its end.
            if text := _unescaped(line).strip().strip("\ufeff\x1a"):
                try:
                    yield number, _parse_line(file, text, number)
                except BadRecordError as error:
                    file.reject(error, number)


def _unescaped(line: bytes) -> str:
    try:
        return line.decode(errors="surrogatepass")
    except UnicodeDecodeError:
        return line.decode(errors="surrogateescape")


def _parse_line(file: InputFile, text: str, line: int) -> Any:
    file.check_head(text)
    try:
        return _check_surrogates(_lenient(_float_type(file)).decode(file.check_text(text, line)))
    except RecursionError:
        raise BadRecordError("malformed", _TOO_DEEP) from None
    except ValueError as error:
        advice = _syntax_message(error, text)
        if text in "[{" or text[0] == "[" or text[-1] == ",":
            advice += "; if this is one JSON array, or indented JSON, set `format` to json"
        raise BadRecordError("malformed", ONLY_CR if "}\r{" in text else advice) from None


def _syntax_message(error: ValueError, text: str) -> str:
    at = getattr(error, "pos", 0)
    cause = getattr(error, "msg", str(error)).removesuffix(" at")
    return f"not valid JSON ({cause}) near {text[max(at - 20, 0) : at + 20]!r}"


def _check_surrogates(row: Any) -> Any:
    try:
        to_json(row)
    except UnicodeEncodeError as error:
        half = ascii(error.object[error.start])
        raise BadRecordError(
            "malformed", f"{half} is half a character, cut from its pair"
        ) from None
    return row


def read_json(file: InputFile) -> Iterator[RowBatch]:
    if JSON_LINES.match(next(file.decoded(), "")):  # C4 and `datasets` name such files .json
        return read_jsonl(file)
    return file.batched(_values(file))


def _values(file: InputFile) -> Iterator[tuple[int, Any]]:
    scanner = _Scanner(file)
    while opening := scanner.peek():
        if opening != "[":
            yield from scanner.value()
            continue
        scanner.at += 1
        while scanner.peek() != "]":
            yield from scanner.value()
            if scanner.peek() == ",":
                scanner.at += 1
            elif scanner.peek() != "]":
                advice = "not valid JSON: no comma or ] after a row; is the file cut short?"
                raise BadRecordError("malformed", advice, scanner.line())
        scanner.at += 1


class _Scanner:
    """Parses one JSON value after another. `text` holds only a piece of the file at a time."""

    def __init__(self, file: InputFile) -> None:
        self.file, self.pieces, self.decoder = file, file.decoded(), _lenient(_float_type(file))
        self.text, self.at = next(self.pieces, ""), 0
        self._line, self._counted = 1, 0
        file.check_head(self.text)

    def line(self) -> int:
        self._line += self.text.count("\n", self._counted, self.at)
        self._counted = self.at
        return self._line

    def more(self) -> bool:
        """Read on, if the file has more. Doubling the text keeps a long value's re-parses few."""
        line, held = self.line(), [self.text[self.at :]]
        self.file.check_size(wanted := len(held[0]), line)
        for piece in self.pieces:
            held.append(piece)
            if (wanted := wanted - len(piece)) < 0:
                break
        if len(held) > 1:
            self.text, self.at, self._counted = "".join(held), 0, 0
        return len(held) > 1

    def peek(self) -> str:
        """The next character that is not whitespace, or nothing at the file's end."""
        while True:
            self.at = _SPACE.match(self.text, self.at).end()  # type: ignore[union-attr]
            if self.at < len(self.text) or not self.more():
                return self.text[self.at : self.at + 1]

    def value(self) -> Iterator[tuple[int, Any]]:
        """Yield the next value with its line, or nothing if it is rejected."""
        line, (row, end) = self.line(), self._parse()
        spelled, self.at = self.text[self.at : end], end
        try:
            self.file.check_text(spelled, line)
            yield line, _check_surrogates(row) if _SURROGATE.search(spelled) else row
        except BadRecordError as error:
            self.file.reject(error, error.line or line)

    def _parse(self) -> tuple[Any, int]:
        while True:
            try:
                row, end = self.decoder.raw_decode(self.text, self.at)
                if end + 2 < len(self.text) or not self.more():  # a number may go on
                    return row, end
            except RecursionError:
                raise BadRecordError("malformed", _TOO_DEEP, self.line()) from None
            except ValueError as error:
                at = getattr(error, "pos", self.at)
                cut_off = at + 16 > len(self.text) or "Unterminated" in str(error)
                if not (cut_off and self.more()):
                    self.at = at
                    raise BadRecordError(
                        "malformed", _syntax_message(error, self.text), self.line()
                    ) from None
