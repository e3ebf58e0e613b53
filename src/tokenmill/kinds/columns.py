"""Find a column in rows, by its name as people write it, by a dotted path, or by a template."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from string import Formatter
from typing import Any

import msgspec

from tokenmill.errors import BadRecordError, MissingColumnError
from tokenmill.params.kinds import TRAITS

Key = str | int
# Three words, the end of a sentence, or eight letters of a script that has no spaces.
_PHRASE = re.compile(
    r"\S\s+\S+\s+\S|[^\W\d_][.?!:。？！]\s*$|[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3000-\u9fff]{8}"
)
_TIME = re.compile(r"(?=.*\d:\d\d)([A-Za-z]{0,3}[\d ,./:+-]){8,44}[A-Z]{0,4}")


class Number(str):
    """A JSON float that keeps its spelling, so that 1.50 does not become the text 1.5."""

    __slots__ = ()


def _plain(value: Any) -> Any:
    if isinstance(value, Number):
        return float(value)
    raise BadRecordError("malformed", f"a value of type {type(value).__name__} has no JSON form")


_encode = msgspec.json.Encoder(enc_hook=_plain, decimal_format="number").encode


def to_json(value: Any) -> str:
    return _encode(value).decode()


@lru_cache(maxsize=4096)
def fold(name: object) -> str:
    """Normalize a name, so that the ways in which people write it compare equal.

    >>> fold(" Review Text")
    'review_text'
    """
    text = unicodedata.normalize("NFKC", str(name)).casefold()
    return re.sub(r"[\s_-]+", "_", text.replace("\ufeff", "").replace("\u200b", "").strip())


def listing(names: Iterable[object], most: int = 30) -> str:
    shown = [repr(str(name)[:40]) for name in names]
    return ", ".join(shown[:most]) + (", ..." if len(shown) > most else "") or "none"


def is_phrase(cell: str) -> bool:
    """Whether a cell holds running text, unlike an id, a label or a time.

    >>> list(map(is_phrase, ["Shorten it.", "Open QA", "9f-3a", "5 May 2024 10:30"]))
    [True, False, False, False]
    """
    return bool(_PHRASE.search(cell)) and not _TIME.fullmatch(cell)


def key_of(row: Any, name: str) -> Key | None:
    """Return the row's own spelling of a column's name, or the index if the row is a list."""
    if isinstance(row, dict):
        if name in row:
            return name
        alike = [key for key in row if fold(key) == fold(name)]
        return alike[0] if len(alike) == 1 else None
    if isinstance(row, list | tuple) and name.isdecimal() and int(name) < len(row):
        return int(name)
    return None


def find_key(row: Any, names: tuple[str, ...]) -> Any:
    """The key of the first of these columns that the row has."""
    return next(iter(keys_among(tuple(row), names)), None) if isinstance(row, dict) else None


@lru_cache(maxsize=256)
def keys_among(keys: tuple[str, ...], names: tuple[str, ...]) -> list[Any]:
    """The keys that spell one of these names, in the order of the names."""
    return [key for name in names if (key := key_of(dict.fromkeys(keys), name))]


def filled_keys(row: Any, names: tuple[str, ...]) -> list[str]:
    """The keys of those of these columns that have a value in the row."""
    return [key for key in keys_among(tuple(row), names) if row[key] not in (None, "")]


def advice_on_branches(row: Any) -> str:
    """Say which kind a row is for, if its columns are named for that kind's branches.

    >>> advice_on_branches({"prompt": "Hi", "chosen_reply": "Hello", "rejected_reply": "Go"})
    'For rows with a chosen and a rejected reply, set `kind: preference`'
    """
    words = (
        {word for key in row for word in fold(key).split("_")} if isinstance(row, dict) else set()
    )
    for kind, traits in TRAITS.items():
        if traits.branches and words.issuperset(traits.branches):
            return f"For rows with a {' and a '.join(traits.branches)} reply, set `kind: {kind}`"
    return ""


def _path_of(row: Any, name: str) -> list[Key] | None:
    """The keys that lead to a column: "a.0.b" may give ["A", 0, "b"]."""
    if (key := key_of(row, name)) is not None:
        return [key]
    head, dot, rest = name.partition(".")
    if dot and (key := key_of(row, head)) is not None and (path := _path_of(row[key], rest)):
        return [key, *path]
    return None


def list_of_rows(row: Any) -> str | None:
    """The first key of a row that holds a list of objects."""
    items = row.items() if isinstance(row, dict) else []
    return next((k for k, v in items if isinstance(v, list) and v and isinstance(v[0], dict)), None)


def no_column(row: Any, name: str, param: str) -> BadRecordError:
    head = key_of(row, name.partition(".")[0])
    names = list(row) if isinstance(row, dict) else []
    if head is not None and isinstance(row[head], dict):
        names += [f"{head}.{key}" for key in row[head]]
    there = f"the columns are {listing(names)}" if names else f"the row is {str(row)[:60]!r}"
    if param != "records" and (inner := list_of_rows(row)):
        there += f". If the rows are in the list {inner!r}, end `records` with that key"
    if param == "where":
        there += ". `where` sees the rows before any `map`"
    return MissingColumnError(f"no column {name!r} for `{param}`; {there}")


def column(rows: list[Any], name: str, param: str, *, optional: bool = False) -> list[Any]:
    """Return each row's value. The error for a missing one names `param`, which asked for it."""
    if path := _path_of(rows[0], name):
        try:
            values = rows
            for key in path:
                if isinstance(key, int) and str in set(map(type, values)):
                    raise TypeError("a text is no list")
                values = [value[key] for value in values]
            return values
        except (LookupError, TypeError):
            pass
    if len(rows) > 1:  # rows that differ in form
        return [column([row], name, param, optional=optional)[0] for row in rows]
    if optional:
        return [None]
    raise no_column(rows[0], name, param)


def as_text(value: Any, name: str) -> str:
    """A cell's text. Null is an empty text, which `clean` drops and counts."""
    if isinstance(value, str):
        return value
    if value is None:
        return ""
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:
            raise BadRecordError("wrongly encoded", f"{name!r} holds no UTF-8 text") from None
    if isinstance(value, dict) and len(value) > 1 and all(str(key).isdecimal() for key in value):
        advice = f'{name!r} holds a whole column, as pandas saves it; use `orient="records"` there'
        raise BadRecordError("malformed", advice)
    if isinstance(value, dict | list | tuple):
        inner = next(iter(value), "KEY") if isinstance(value, dict) else 0
        raise BadRecordError(
            "malformed",
            f"{name!r} holds {str(value)[:60]}, which is no text; "
            f"name a part of it instead, such as {name}.{inner}, or use a `map`. For a list of "
            f"documents, set `records: {name}`, and for a chat's turns, `kind: chat`",
        )
    return to_json(value) if isinstance(value, bool) else str(value)


@lru_cache(maxsize=64)
def _pieces(field: str) -> list[tuple[str, str | None]]:
    """Split a template into literal texts, each with the column after it. Nothing is evaluated."""
    if "{" not in field:
        return [("", field)]
    return [
        (literal, name and name + (f"!{flag}" if flag else "") + (f":{spec}" if spec else ""))
        for literal, name, spec, flag in Formatter().parse(field)
    ]


def names_in(field: str) -> list[str]:
    return [name for _, name in _pieces(field) if name is not None]


def template_of(names: list[str]) -> str:
    """The field that joins these columns, with a blank line between them."""
    return names[0] if len(names) == 1 else "\n\n".join(f"{{{name}}}" for name in names)


def has_columns(row: Any, field: str) -> bool:
    return all(_path_of(row, name) for name in names_in(field))


def texts(rows: list[Any], field: str, param: str = "field") -> list[str]:
    """Return each row's text, for a column or a template. If all its cells are empty, so is it.

    >>> texts([{"Title": "Owls", "page": {"n": 7}}], "{title}, p. {page.n}")
    ['Owls, p. 7']
    """
    columns = []
    for name in names_in(field):
        values = column(rows, name, param)
        plain = set(map(type, values)) == {str}
        columns.append(values if plain else [as_text(value, name) for value in values])
    if "{" not in field:
        return columns[0]
    form = "".join(
        literal.replace("%", "%%") + ("" if name is None else "%s")
        for literal, name in _pieces(field)
    )
    if not columns:
        return [form % ()] * len(rows)
    return [form % cells if any(cells) else "" for cells in zip(*columns, strict=True)]
