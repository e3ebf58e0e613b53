"""Turn a file into documents. The source's kind finds their texts in the reader's rows."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace
from xxhash import xxh3_64_intdigest

from tokenmill.errors import BadRecordError
from tokenmill.kinds import load_kind
from tokenmill.kinds.columns import column, fold, key_of, names_in, no_column, texts
from tokenmill.kinds.kind import Parts
from tokenmill.params import SourceParams
from tokenmill.pipeline.ingest.input_file import InputFile
from tokenmill.pipeline.ingest.kept import kept_cell, normal_label
from tokenmill.pipeline.ingest.maps import mapped_rows
from tokenmill.pipeline.ingest.nested import inner_rows
from tokenmill.pipeline.ingest.places import Place
from tokenmill.pipeline.ingest.readers import NO_HOOKS, read_rows
from tokenmill.pipeline.ingest.readers.lines import read_aligned
from tokenmill.pipeline.ingest.rows import apply
from tokenmill.pipeline.ingest.split_column import MAX_SPLIT_VALUES, SPLIT_COLUMN, split_values
from tokenmill.pipeline.ingest.unread import UnreadColumns, without_ignored
from tokenmill.pipeline.ingest.where import matching_rows
from tokenmill.runner.hooks import Hooks


class Documents(NamedTuple):
    """Consecutive documents of one file. `lines`, `verbatim` and `rest` are as in a RowBatch."""

    lines: Sequence[int]
    parts: Parts
    groups: list[int]  # a hash of each document's `group` value, or 0
    kept: list[str]  # the `keep` values of all the documents, end to end, as JSON
    notes: dict[str, int]  # counts for the ledger
    verbatim: bool
    rest: Iterator[str] | None
    places: dict[int, Place]  # by a document's index, if its text need not be stored


def read_documents(file: InputFile, split: str, hooks: Hooks = NO_HOOKS) -> Iterator[Documents]:
    """Reject each bad row and go on. Raise BadRecordError only if the rest cannot be read."""
    source, listed = file.source, file.listed
    aligned = source.traits.two_sided and listed.format == "text"
    aligned = aligned and bool(listed.target or not source.map)
    if aligned:  # the rows are tuples, and `field` has named the files' suffixes
        source = replace(source, field=["0", "1"])
    maker = _DocumentMaker(source, file.name, split)
    file.keeps_blank_rows = maker.predict
    unread = UnreadColumns(file, maker.reader, list(maker.also_read))
    batches = read_aligned(file) if aligned else read_rows(file, maker.pick_columns, hooks)
    if source.records:
        named = [name for field in source.fields for name in names_in(field)]
        batches = inner_rows(batches, file, [*named, *maker.also_read, SPLIT_COLUMN])
    if source.where:
        batches = matching_rows(batches, file)
    if source.map:
        batches = mapped_rows(batches, file, hooks.maps[source.map])
    for batch in batches:
        if len(file.split_values) < MAX_SPLIT_VALUES:
            file.split_values |= split_values(batch.rows)
        if source.ignore:
            batch = without_ignored(batch, file)
        for good, fields in apply(maker.make, batch, file.reject):
            unread.check(good, fields[0], batch.beside)
            places = {}
            if file.parsed and source.traits.plain_text and not source.map:  # a map may edit a row
                places = file.parsed.places_of(good.lines, fields[0].texts)
            yield Documents(good.lines, *fields, batch.verbatim, batch.rest, places)


def _keys_for(row: dict[str, Any], wanted: dict[str, str], optional: list[str]) -> list[Any]:
    """A header's spellings of some columns. `wanted` has the param that asks for each."""
    keys = []
    for name in [*wanted, *optional]:
        keys.append(key := key_of(row, name) or key_of(row, name.partition(".")[0]))
        if not key and name in wanted:
            raise no_column(row, name, wanted[name])
    return keys


class _DocumentMaker:
    """Takes the texts, the groups and the kept columns from the rows of one file."""

    def __init__(self, source: SourceParams, name: str, split: str) -> None:
        self.source, self.predict = source, split == "predict"
        self.reader = load_kind(source.kind).reader(source, self.predict)
        self.file_columns = {"_file": name, "_folder": name.rpartition("/")[0]}
        # The columns that are needed beside the texts, each with the param that asks for it.
        self.also_read = dict.fromkeys(names_in(source.group) if source.group else [], "group")
        self.also_read |= dict.fromkeys(source.keep, "keep") | dict.fromkeys(source.where, "where")

    def make(self, rows: list[Any]) -> tuple[Parts, list[int], list[str], dict[str, int]]:
        notes: Counter[str] = Counter()
        return self.reader.read(rows, notes), self._groups(rows), self._kept(rows), notes

    def pick_columns(self, header: Sequence[str]) -> list[str]:
        """Return the columns of a table that are needed. Raise if it lacks one."""
        source = self.source
        ignored = set(map(fold, source.ignore)) - set(map(fold, source.where))
        if source.map:  # the other params name the columns of what it returns
            _keys_for(dict.fromkeys(header, ""), dict.fromkeys(source.where, "where"), [])
            return list(header)
        row = {name: "" for name in header if fold(name) not in ignored}
        required, optional = self.reader.columns(row)
        wanted = dict.fromkeys(required, "field") | self.also_read
        for name in [*self.file_columns, *(source.keep if self.predict else [])]:
            wanted.pop(name, None)
        optional = [*optional, *self.also_read, *self.reader.watched_columns, SPLIT_COLUMN]
        keys = _keys_for(row, wanted, optional)
        # A reader that infers its columns needs the others too, to see whether they hold text.
        return [name for name in row if name in keys or self.reader.infers_columns]

    def _groups(self, rows: list[Any]) -> list[int]:
        if not (name := self.source.group):
            return [0] * len(rows)
        if name in self.file_columns:
            values = [self.file_columns[name] or "/"] * len(rows)
        else:
            values = texts(rows, name, "group")
        values = list(map(normal_label, values))
        if not all(values):
            raise BadRecordError("lacking a group", f"{name!r} is empty, and `group` needs a value")
        return [xxh3_64_intdigest(value.encode()) or 1 for value in values]

    def _kept(self, rows: list[Any]) -> list[str]:
        names = self.source.kept
        kept = [""] * (len(rows) * len(names))
        for place, (name, form) in enumerate(names.items()):
            if name in self.file_columns:
                values = [self.file_columns[name]] * len(rows)
            else:
                values = column(rows, name, "keep", optional=self.predict)
            kept[place :: len(names)] = [kept_cell(v, name, form, self.predict) for v in values]
        return kept
