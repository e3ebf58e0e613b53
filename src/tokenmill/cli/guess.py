"""Tell how to read the user's files, by trying settings with the ingest stage's own readers."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import combinations
from pathlib import Path
from typing import Any

from tokenmill.base.errors import InputError
from tokenmill.base.hooks import Hooks
from tokenmill.base.packed import DamagedError
from tokenmill.base.params import Source
from tokenmill.ingest.chats import TURN_COLUMNS
from tokenmill.ingest.fields import key_of
from tokenmill.ingest.file import BadRecordError, File
from tokenmill.ingest.files import Entry, list_files
from tokenmill.ingest.job import open_input
from tokenmill.ingest.readers import SUFFIXES, read_rows
from tokenmill.ingest.selection import Input, select_files

LOOK_BYTES = 1 << 26  # of each split's text
ENOUGH = 10_000  # documents or lines, to judge by
NO_HOOKS = Hooks({}, {})
UNREADABLE = (InputError, BadRecordError, DamagedError)
# What names one side of a pair, as in train.en, pt_BR or target.txt. These come first:
SOURCE_SIDES = ["src", "source", "en", "eng", "english"]
SIDE = r"[a-z]{2,3}(?:[-_][A-Z][A-Za-z]+)?|source|target"
BABI = re.compile(r"1 [^\t\n]+\t[^\t\n]+\n2 ")  # numbered turns, each `user<TAB>system`

Settings = dict[str, Any]


@dataclass
class Seen:
    """What a source's files gave under some settings."""

    settings: Settings
    splits: list[str] = field(default_factory=list)
    documents: set[int] = field(default_factory=set)  # hashes: copies share a split
    size: int = 0  # bytes of train
    longest: int = 0  # the most tokens that a chat, or a side of a pair, can need
    lines: list[str] = field(default_factory=list)  # the first of its plain text files
    whole: bool = True  # else only the first LOOK_BYTES were read
    trouble: str = ""  # why ingest will stop

    def add_training(self, parts: list[str], size: int, from_text_file: bool) -> None:
        self.size += size
        if len(self.documents) < ENOUGH:
            self.documents.add(hash(tuple(parts)))
        if from_text_file and len(parts) == 1 and len(self.lines) < ENOUGH:
            self.lines += parts[0].rstrip().split("\n", ENOUGH)[:ENOUGH]

    @property
    def is_list(self) -> bool:
        """Short lines with no blank ones between, unlike verse, and unlike wrapped prose."""
        count, blank = len(self.lines), sum(not line.strip() for line in self.lines)
        return count >= 10 and blank <= count / 50 and sum(map(len, self.lines)) <= 40 * count


def look(path: Path, scratch: Path, in_order: list[str]) -> Seen:
    """The first settings that read the files. `in_order` has those that the user named."""
    plain = Source(path=str(path))
    failures = []
    try:
        files, _ = list_files(plain, scratch)
        for settings in _candidates(files, plain, in_order):
            seen = _read(files, Source(path=str(path), **settings), Seen(settings))
            if seen.longest or not seen.trouble:
                return seen
            failures.append(seen)
    except UNREADABLE as error:
        failures.append(Seen({}, trouble=str(error)))
    return failures[0]


def _read(files: list[Entry], source: Source, seen: Seen) -> Seen:
    try:
        inputs = select_files(files, source, NO_HOOKS).inputs
        seen.splits = list(inputs)
        for split, items in inputs.items():
            _read_split(items, source, split, seen)
    except InputError as error:
        seen.trouble = str(error)
    if not seen.longest and not seen.trouble:
        seen.trouble = "the files hold no text"
    return seen


def _read_split(items: list[Input], source: Source, split: str, seen: Seen) -> None:
    size = 0
    for item in items:
        try:
            for parts in _documents(item, source, split == "predict"):
                lengths = [len(part.encode()) for part in parts]
                seen.longest = max(seen.longest, _most_tokens(lengths, source.kind))
                if split == "train":
                    seen.add_training(parts, sum(lengths), item.format == "text")
                if (size := size + sum(lengths)) > LOOK_BYTES:
                    seen.whole = False
                    return
        except (BadRecordError, DamagedError) as error:
            line = getattr(error, "line", 0)
            raise InputError(f"{item.file.name}{f':{line}' if line else ''}: {error}") from None


def _most_tokens(lengths: list[int], kind: str) -> int:
    """A token has a byte at least, and BOS, EOS or a template adds a few to each part."""
    if kind == "chat":
        return sum(lengths) + 32 * (len(lengths) + 1)
    return max(lengths) + 2 * (kind == "pair")


def _documents(item: Input, source: Source, predict: bool) -> Iterator[list[str]]:
    """Each document's parts. A text too long to hold comes as its pieces."""
    batches, shape = open_input(File(item.file, source), item, NO_HOOKS, predict)
    for rows in batches:
        for row in rows.values:
            if isinstance(row, Iterator):
                yield from ([piece] for piece in row)
            else:
                yield shape([row]).texts


def _candidates(files: list[Entry], plain: Source, in_order: list[str]) -> Iterator[Settings]:
    """Settings to try, the likeliest first."""
    inputs = select_files(files, plain, NO_HOOKS).inputs
    items = [item for own in inputs.values() for item in own]
    tables = [item for item in items if item.format != "text"]
    if not tables:
        yield from _aligned({item.file.name: item.file for item in items}, plain)
        if len(in_order) == len(items) == 2 and len(inputs) == 1:
            counts = {_count_lines(item.file, plain) for item in items}
            if len(counts) == 1 and counts != {1}:
                yield {"kind": "pair", "files": [f"/{name}" for name in in_order]}
        if BABI.match(next(File(items[0].file, plain).blocks(), "")):
            yield {"kind": "chat", "format": "babi"}
        yield {}
        return
    if tables[0].format == "babi":
        yield {"kind": "chat"}
    batches = read_rows(File(tables[0].file, plain), tables[0].format, list, NO_HOOKS)
    rows = next((rows.values for rows in batches if rows.values), [""])
    yield from _for_rows(rows, tables[0].format in ("csv", "tsv"))
    if isinstance(rows[0], dict):
        for key, inner in rows[0].items():
            if isinstance(inner, list) and inner:
                yield from ({"records": key} | s for s in _for_rows(inner[:1000], False))


def _for_rows(rows: list[Any], may_lack_header: bool) -> Iterator[Settings]:
    first = rows[0]
    if isinstance(first, list) or any(key_of(first, name) for name in TURN_COLUMNS):
        yield {"kind": "chat"}
    if not (first and isinstance(first, dict)):
        yield {}
        return
    sides = first.get("translation", first)
    if isinstance(sides, dict) and len(sides) == 2 and _are_sides(*sides):
        yield {"kind": "pair", "field": _source_first(*sides)}
    yield from ({}, {"kind": "chat"}, {"kind": "pair"})

    def mean_length(key: str) -> float:
        cells = [row.get(key) for row in rows if isinstance(row, dict)]
        return sum(len(cell) for cell in cells if isinstance(cell, str)) / len(rows)

    if any(isinstance(value, list) and value for value in first.values()) and len(rows) == 1:
        return  # a wrapper around the rows, whose own texts are a title or a version
    if mean_length(longest := max(first, key=mean_length)):
        if may_lack_header and len(longest.split()) > 3 and len(longest) > mean_length(longest) / 4:
            names = [f"column{n + 1}" for n in range(len(first))]
            if len(first) == 2 and all(len(cell.split()) > 1 for cell in first):
                yield {"kind": "pair", "columns": names, "field": list(names)}
            yield {"columns": names, "field": names[list(first).index(longest)]}
        yield {"field": longest}


def _aligned(files: dict[str, Entry], plain: Source) -> Iterator[Settings]:
    """Files come in twos whose names differ by a side's name, and whose lines are as many."""
    if len(files) % 2:
        return
    marks = {name: re.findall(rf"(?:^|[._/])({SIDE})(?=[./]|$)", name) for name in files}
    common = {mark for own in list(marks.values())[:50] for mark in own} - SUFFIXES.keys()
    for sides in combinations(sorted(common), 2):
        source = Source(path=plain.path, kind="pair", field=_source_first(*sides))
        if not all(len(set(own) & set(sides)) == 1 for own in marks.values()):
            continue
        try:
            inputs = select_files(list(files.values()), source, NO_HOOKS).inputs
        except InputError:
            continue
        first = next(iter(inputs.values()))[0]
        assert first.beside
        if (
            _are_sides(*sides)
            or _count_lines(first.file, plain) == _count_lines(first.beside, plain) > 1
        ):
            yield {"kind": "pair", "field": source.field}


def _are_sides(*names: str) -> bool:
    return all(re.fullmatch(SIDE, name) for name in names) and bool({*names} & {*SOURCE_SIDES})


def _source_first(*sides: str) -> list[str]:
    return sorted(sides, key=lambda side: side not in SOURCE_SIDES)


def _count_lines(entry: Entry, source: Source) -> int:
    return sum(map(len, File(entry, source).lines()))
