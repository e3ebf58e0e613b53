"""Rows to documents: their parts, their group and their kept columns."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from xxhash import xxh3_64_intdigest

from tokenmill.base.params import Source
from tokenmill.format import Role
from tokenmill.ingest import chats
from tokenmill.ingest.fields import (
    as_text,
    column,
    fold,
    key_of,
    listing,
    names_in,
    no_column,
    path_of,
    texts,
    to_json,
)
from tokenmill.ingest.file import BadRecordError
from tokenmill.ingest.where import SPLIT_COLUMN

TEXT_COLUMNS = {"content", "contents", "body", "document", "sentence", "story", "review"}
PAIR_COLUMNS = [["source", "target"], ["src", "tgt"], ["input", "target"], ["input", "output"]]


class Documents(NamedTuple):
    """A run of documents. `roles`, `texts` and `kept` lie end to end."""

    part_counts: list[int]
    roles: bytes
    texts: list[str]
    groups: list[int]
    kept: list[str]
    notes: dict[str, int]


def _label(text: str) -> str:
    """Values that look the same are one label or group."""
    return unicodedata.normalize("NFC", text.strip())


class Shaper:
    """Makes the documents of one file. With no `field`, the file's first row settles it."""

    def __init__(self, source: Source, name: str, *, predict: bool, aligned: bool) -> None:
        self.source, self.predict = source, predict
        self.field = ["0", "1"] if aligned else source.field
        self.about_file = {"_file": name, "_folder": name.rpartition("/")[0]}

    def __call__(self, rows: list[Any]) -> Documents:
        notes: Counter[str] = Counter()
        if self.source.kind == "text":
            counts, roles = [1] * len(rows), bytes([Role.TEXT]) * len(rows)
            parts = self._texts(rows, notes)
        elif self.source.kind == "pair":
            counts, roles, parts = self._pairs(rows)
        else:
            found = [chats.parts_of(row, self.source, self.predict, notes) for row in rows]
            counts = list(map(len, found))
            roles = bytes([role for chat in found for role, _ in chat])
            parts = [text for chat in found for _, text in chat]
        return Documents(counts, roles, parts, self._groups(rows), self._kept(rows), notes)

    def columns(self, header: Sequence[str]) -> list[str]:
        """Which of a table's columns are needed. Raises BadRecordError if some are not there."""
        row = dict.fromkeys(header, "")
        field = self.field
        if self.source.kind == "chat":
            required, optional = chats.columns_of(row, field)
        elif self.source.kind == "pair":
            source, target = map(names_in, self._sides(row))
            required, optional = source + ([] if self.predict else target), target
        else:
            required = names_in(field if isinstance(field, str) else self._text_column(row))
            optional = []
        wanted = dict.fromkeys(required, "field")
        wanted |= dict.fromkeys(names_in(self.source.group) if self.source.group else [], "group")
        wanted |= {} if self.predict else dict.fromkeys(self.source.keep, "keep")
        wanted |= dict.fromkeys(self.source.where, "where")
        keys = []
        for name in [*wanted, *optional, *self.source.keep, SPLIT_COLUMN]:
            key = key_of(row, name) or key_of(row, name.partition(".")[0])
            if not key and name in wanted and name not in self.about_file:
                raise no_column(row, name, wanted[name])
            keys.append(key)
        return [name for name in header if name in keys]

    def _texts(self, rows: list[Any], notes: Counter[str]) -> list[str]:
        if isinstance(rows[0], str):
            if set(map(type, rows)) == {str} or len(rows) == 1:
                return rows
            return [self._texts([row], notes)[0] for row in rows]
        if not isinstance(self.field, str):
            self.field = self._text_column(rows[0], lone=True)
        if not self.source.field and fold(self.field) != "text":
            if any(isinstance(row, dict) and "text" in row for row in rows):
                advice = (
                    f"only some rows have 'text', and the first has {self.field!r}; set `field`"
                )
                raise BadRecordError("lacking a column", advice)
            notes[f"from the column {self.field}"] += len(rows)
        return texts(rows, self.field)

    def _text_column(self, row: Any, *, lone: bool = False) -> str:
        """A table's lone column is not obvious: it may be the first row of one with no header."""
        if not isinstance(row, dict):
            raise BadRecordError("malformed", f"{str(row)[:60]} is neither a text nor an object")
        others = {fold(name) for name in [*self.source.keep, *self.source.where, self.source.group]}
        free = [key for key in row if fold(key) not in others]
        for found in (
            [key for key in row if fold(key) == "text"],
            [key for key in free if fold(key) in TEXT_COLUMNS],
            [key for key in free if lone and len(free) == 1 and isinstance(row[key], str)],
        ):
            if len(found) == 1:
                return str(found[0])
        advice = f"set `field` to the column with the text; the columns are {listing(row)}"
        if chats.form_of(row):
            advice += ". For conversations, set `kind` to chat"
        elif lists := [key for key, value in row.items() if isinstance(value, list)]:
            advice += f". If the rows are in the list {lists[0]!r}, set `records` to that"
        raise BadRecordError("lacking a column", advice)

    def _sides(self, row: Any) -> list[str]:
        if isinstance(self.field, list):
            if all(path_of(row, name) for name in names_in(self.field[0])):
                return self.field
            inner = [f"translation.{side}" for side in self.field]
            return inner if key_of(row, "translation") else self.field
        if isinstance(row, list | tuple) and len(row) <= 2:
            return ["0", "1"]
        for sides in PAIR_COLUMNS:
            if key_of(row, sides[0]) and (self.predict or key_of(row, sides[1])):
                return sides
        names = listing(row if isinstance(row, dict) else [])
        advice = f"set `field` to [SOURCE, TARGET], two of the columns {names}"
        if key_of(row, "translation"):
            advice += ", or two languages of the translation, such as [en, de]"
        raise BadRecordError("lacking a column", advice)

    def _pairs(self, rows: list[Any]) -> tuple[list[int], bytes, list[str]]:
        source, target = self._sides(rows[0])
        both = bytes([Role.SOURCE, Role.TARGET])
        sources = texts(rows, source)
        if not self.predict:
            parts = [""] * (2 * len(rows))
            parts[::2], parts[1::2] = sources, texts(rows, target)
            return [2] * len(rows), both * len(rows), parts
        counts, parts = [], []
        for row, text in zip(rows, sources, strict=True):
            given = all(path_of(row, name) for name in names_in(target))
            answer = texts([row], target)[0] if given else ""
            parts += [text, answer] if answer.strip() else [text]
            counts.append(2 if answer.strip() else 1)
        return counts, b"".join(both[:count] for count in counts), parts

    def _groups(self, rows: list[Any]) -> list[int]:
        if not (name := self.source.group):
            return [0] * len(rows)
        if name in self.about_file:
            values = [self.about_file[name] or "/"] * len(rows)
        else:
            values = texts(rows, name, "group")
        values = list(map(_label, values))
        if not all(values):
            raise BadRecordError("lacking a group", f"{name!r} is empty, and `group` needs a value")
        return [xxh3_64_intdigest(value.encode()) or 1 for value in values]

    def _kept(self, rows: list[Any]) -> list[str]:
        names = self.source.keep
        kept = [""] * (len(rows) * len(names))
        for place, name in enumerate(names):
            if name in self.about_file:
                values = [self.about_file[name]] * len(rows)
            else:
                values = column(rows, name, "keep", optional=self.predict)
            kept[place :: len(names)] = [self._kept_value(value, name) for value in values]
        return kept

    def _kept_value(self, value: Any, name: str) -> str:
        if isinstance(value, dict | list):
            raise BadRecordError("malformed", f"{name!r} in `keep` holds no number or label")
        text = to_json(_label(as_text(value, name)) if type(value) in (str, bytes) else value)
        if text not in ("null", '""'):
            return text
        if self.predict:
            return "null"
        raise BadRecordError("lacking a kept value", f"{name!r} is empty, and `keep` needs a value")
