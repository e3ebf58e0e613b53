"""Plain text: a file as one document, two files aligned by line, and bAbI dialogs."""

import re
from collections.abc import Iterator
from itertools import chain, islice

from tokenmill.errors import BadRecordError, InputError
from tokenmill.pipeline.ingest.archives import suffixes
from tokenmill.pipeline.ingest.input_file import InputFile
from tokenmill.pipeline.ingest.readers import JSON_LINES, ONLY_CR, SUFFIXES, WARC
from tokenmill.pipeline.ingest.rows import RowBatch
from tokenmill.pipeline.ingest.slices import slice_chars


def read_text(file: InputFile) -> Iterator[RowBatch]:
    source = file.source
    pieces = file.decoded()
    head = next(pieces, "")
    if not source.format and WARC.match(head):
        advice = "it looks like WARC; set `format` to warc or text, or add it to `exclude`"
        raise BadRecordError("malformed", advice)
    is_binary = "\0" in head and re.search("[\udc80-\udcff]", head)
    if is_binary and suffixes(file.name)[0] not in SUFFIXES:
        return file.note_unread("files not read", 0, "it is binary")
    file.check_head(head)
    if source.traits.templated and not source.map:
        advice = "plain text holds no turns; set `format`, such as to babi or jsonl"
        raise BadRecordError("malformed", advice)
    if not source.format and JSON_LINES.match(head):
        raise BadRecordError("malformed", "it looks like JSON Lines; set `format` to jsonl or text")
    if "\n" not in head and head.count("\r") > 1:
        file.note_unread("files read as one line", 1, ONLY_CR)
    pieces = file.checked(chain([head], pieces))
    held, size = [], 0
    limit = 0 if source.map else slice_chars(source)  # a `map` gets the whole text
    for piece in pieces:
        held.append(piece)
        size += len(piece)
        if not limit:
            file.check_size(size)
        elif size > limit + 1:  # more than one slice holds
            yield RowBatch([1], ["".join(held)], verbatim=True, rest=pieces)
            return
    yield RowBatch([1], ["".join(held)], verbatim=True)


def _line_lists(file: InputFile) -> Iterator[list[str]]:
    """Yield lists of a file's lines, without the blank lines at its end."""
    blanks = 0
    try:
        for number, lines in enumerate(file.lines()):
            if not number:
                file.check_head("\n".join(lines[:20]))
                if len(lines) == 1 and lines[0].count("\r") > 1:
                    raise BadRecordError("malformed", ONLY_CR)
            end = next((n for n in range(len(lines), 0, -1) if lines[n - 1].strip()), 0)
            if end:
                # `cat` leaves the byte-order marks of the files that it joins.
                yield [""] * blanks + [line.removeprefix("\ufeff") for line in lines[:end]]
                blanks = 0
            blanks += len(lines) - end
    except BadRecordError as error:
        raise InputError(f"{file.name}: {error}") from None


def read_aligned(file: InputFile) -> Iterator[RowBatch]:
    """Pair line n of a file with line n of its target. What could shift them is never skipped."""
    files = [file, *(InputFile(side, file.source, file.on_bad) for side in file.listed.sides[1:])]
    blocks = _line_lists(file)
    others = [chain.from_iterable(_line_lists(each)) for each in files[1:]]
    done = 0
    for block in chain(blocks, [[]]):  # the empty block finds a target that is longer
        sides = [block, *(list(islice(other, len(block) or 1)) for other in others)]
        if len(sides[0]) != len(sides[-1]):
            rests = [chain.from_iterable(blocks), *others]
            counts = [
                f"{each.name} has {done + len(side) + sum(1 for _ in rest):,}"
                for each, side, rest in zip(files, sides, rests, strict=True)
            ]
            raise InputError(
                f"{counts[0]} lines but {counts[1]}, blank ones at the end aside; "
                "each line needs its counterpart in the other file. Mend the files, or if they "
                "hold no pairs, name them in `exclude`"
            )
        numbers = range(done + 1, done + 1 + len(sides[0]))
        rows = list(zip(*sides, strict=True))
        done += len(rows)
        try:
            for each, side in zip(files, sides, strict=True):
                each.check_text("".join(side), 0)
        except BadRecordError:
            yield from file.batched(
                (line, row)
                for line, row in zip(numbers, rows, strict=True)
                if all(each.accepts(text, line) for each, text in zip(files, row, strict=True))
            )
        else:
            yield RowBatch(numbers, rows)


def read_babi(file: InputFile) -> Iterator[RowBatch]:
    """Read lines of `N user<TAB>system`. N = 1 opens a dialog. With no tab, it is a tool result."""
    if not file.source.traits.templated:
        raise InputError("`format: babi` holds dialogs; set `kind` to chat")
    return file.batched(_dialogs(file))


def _dialogs(file: InputFile) -> Iterator[tuple[int, list[dict[str, str]]]]:
    for start, lines in _dialog_lines(file):
        turns = []
        try:
            for line, text in enumerate(lines, start):
                number, _, said = file.check_text(text, line).lstrip().partition(" ")
                if not number.isdecimal():
                    advice = f"a bAbI line starts with its number, unlike {text[:40]!r}"
                    raise BadRecordError("malformed", advice, line)
                user, tab, reply = said.partition("\t")
                turns.append({"role": "user" if tab else "tool", "content": user})
                if tab:  # a further tab starts the supporting facts, or the candidates
                    reply, _, rest = reply.partition("\t")
                    turns.append({"role": "assistant", "content": reply})
                    file.tally.note("lines not read from their second tab on", bool(rest.strip()))
        except BadRecordError as error:
            file.reject(error, error.line)
        else:
            yield start, turns


def _dialog_lines(file: InputFile) -> Iterator[tuple[int, list[str]]]:
    start = size = 0
    held: list[str] = []
    for line, text in enumerate(chain(chain.from_iterable(_line_lists(file)), [""]), 1):
        if held and (not text.strip() or text.startswith("1 ")):
            yield start, held
            held, size = [], 0
        if text.strip():
            start = start if held else line
            held.append(text)
            size += len(text)
            file.check_size(size, start)
