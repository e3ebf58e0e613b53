"""Name the columns that are not read, and stop at one that may belong to a prompt or a reply."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import accumulate, groupby
from typing import Any

from tokenmill.errors import InputError, suggest
from tokenmill.kinds.columns import advice_on_branches, fold, is_phrase, key_of, listing
from tokenmill.kinds.kind import Parts, Reader
from tokenmill.params import SourceParams
from tokenmill.params.advice import as_yaml
from tokenmill.pipeline.ingest.input_file import InputFile
from tokenmill.pipeline.ingest.rows import RowBatch
from tokenmill.pipeline.ingest.split_names import split_named
from tokenmill.shards.ledger import Tally

MAX_COLUMNS = 100  # that are named; rows with more have ids for keys


def without_ignored(batch: RowBatch, file: InputFile) -> RowBatch:
    ignored = set(map(fold, file.source.ignore))

    def strip(row: Any) -> Any:
        if not isinstance(row, dict):
            return row
        file.unread_columns.update(key for key in row if fold(key) in ignored)
        return {key: value for key, value in row.items() if fold(key) not in ignored}

    return batch._replace(rows=list(map(strip, batch.rows)), beside=strip(batch.beside))


class UnreadColumns:
    """Finds them in the rows of one file. `also_read` has those of `where`, `group` and `keep`."""

    def __init__(self, file: InputFile, reader: Reader, also_read: list[str]) -> None:
        self.file, self.reader, self.also_read = file, reader, also_read
        self._read = lru_cache(256)(self._read_from)

    def check(self, batch: RowBatch, parts: Parts, beside: dict[str, Any]) -> None:
        """`parts` is what the rows were read as, and `beside` the columns around their list."""
        self._name(list(beside))
        # A list such as `test`, beside the list `train` of rows, is no part of those rows.
        beside = {key: value for key, value in beside.items() if not split_named(key)}
        start = 0
        # With no `field`, a row that is a list is read whole, as the turns of a chat are.
        for keys, rows in _runs(_numbered(batch.rows) if self.file.source.field else batch.rows):
            unread = list(_unread(rows, keys, self._read(keys))) if keys else []
            self._name(unread)
            for key in (key for key in unread if fold(key) in self.reader.watched_columns):
                self._watch(key, rows, batch.lines[start:])
            if self.reader.infers_columns:
                columns = {key: [row[key] for row in rows] for key in unread}
                columns |= {key: [value] * len(rows) for key, value in beside.items()}
                columns = {key: cells for key, cells in columns.items() if _has_text(cells)}
                if columns:
                    self._refuse_doubtful(columns, batch, parts, start)
            start += len(rows)

    def _watch(self, key: str, rows: list[Any], lines: Sequence[int]) -> None:
        for row, line in zip(rows, lines, strict=False):
            if question := self.reader.question_about(key, row[key]):
                self.file.ask(f"{self.file.name}:{line}: {question}{self._ignoring([key])}")

    def _ignoring(self, names: list[str]) -> str:
        return f"\n    ignore: {as_yaml([*self.file.source.ignore, *names])}"

    def _refuse_doubtful(
        self, columns: dict[str, list[Any]], batch: RowBatch, parts: Parts, start: int
    ) -> None:
        """`columns` has unread cells of the batch's rows from `start` on."""
        borders = [0, *accumulate(parts.counts)]
        for place, cells in enumerate(zip(*columns.values(), strict=True), start):
            texts = parts.texts[borders[place] : borders[place + 1]]
            found = {k: v for k, v in zip(columns, cells, strict=True) if _may_belong(v, texts)}
            if found:
                raise self._question(batch.rows[place], found, batch.lines[place])

    def _read_from(self, keys: tuple[str, ...]) -> tuple[str, ...]:
        required, optional = self.reader.columns(dict.fromkeys(keys, ""))
        return (*required, *optional, *self.also_read)

    def _name(self, columns: list[str]) -> None:
        if len(self.file.unread_columns) <= MAX_COLUMNS:
            self.file.unread_columns.update(map(str, columns))

    def _question(self, row: Any, doubtful: dict[str, Any], line: int) -> InputError:
        names, one = list(doubtful), len(doubtful) == 1
        them = "it" if one else "them"
        what = (
            f"{self.file.name}:{line}: {listing(names)} {'is' if one else 'are'} not read, but may "
            f"be part of the prompt or the reply: {str(doubtful[names[0]])[:60]!r}"
        )
        # To ignore a chosen and a rejected reply could leave a copy of the rejected one.
        if not self.file.source.traits.branches and (other_kind := advice_on_branches(row)):
            return InputError(f"{what}. {other_kind}; or name the good one's column in `field`")
        texts_only = all(isinstance(value, str) for value in doubtful.values())
        if field := texts_only and self.reader.field_with(row, names):
            way = f" as part of the prompt, add\n    field: {as_yaml(field)}\n"
        else:
            way = ", write a `map` that puts the text where it belongs, "
        ignoring = f"or, to leave {them} out, add{self._ignoring(names)}"
        return InputError(f"{what}. To read {them}{way}{ignoring}")


def _numbered(rows: list[Any]) -> list[Any]:
    """Turn lists into dicts, so that their items are columns with numbers for names."""
    if not isinstance(rows[0], list):
        return rows
    return [{str(n): v for n, v in enumerate(r)} if isinstance(r, list) else r for r in rows]


def _runs(rows: list[Any]) -> Iterator[tuple[tuple[str, ...], list[Any]]]:
    """Yield neighbouring rows that have the same keys, with those. Only a dict has any."""
    # Nearly always all rows are alike, and this finds that out several times faster.
    if set(map(type, rows)) == {dict} and set(map(len, rows)) == {len(set().union(*rows))}:
        yield tuple(rows[0]), rows
        return
    for form, alike in groupby(rows, type):
        if issubclass(form, dict):
            yield from ((keys, list(run)) for keys, run in groupby(alike, tuple))
        else:
            yield (), list(alike)


def _unread(rows: list[Any], keys: tuple[str, ...], read: tuple[str, ...]) -> Iterator[str]:
    """Yield the columns that are not among `read`, with dots for those inside a column that is.

    >>> list(_unread([{"id": 1, "Post": {"text": "a", "by": "b"}}], ("id", "Post"), ("post.text",)))
    ['id', 'Post.by']
    """
    for key, inside in _partly_read(keys, read).items():
        if not inside:
            yield key
            continue
        for inner_keys, inner in _runs(_numbered([row[key] for row in rows])):
            yield from (f"{key}.{name}" for name in _unread(inner, inner_keys, inside))


@lru_cache(maxsize=256)
def _partly_read(keys: tuple[str, ...], read: tuple[str, ...]) -> dict[str, tuple[str, ...]]:
    """For each key that is not read as a whole, what is read inside it."""
    row = dict.fromkeys(keys)
    whole = {key_of(row, name) for name in read}
    paths = [(key_of(row, head), rest) for head, _, rest in (name.partition(".") for name in read)]
    return {k: tuple(rest for at, rest in paths if at == k) for k in keys if k not in whole}


def _has_text(cells: list[Any]) -> bool:
    """A quick test that most columns, being ids, labels or numbers, do not pass."""
    forms = set(map(type, cells))
    if not forms.isdisjoint((list, dict)):
        return True
    return str in forms and any(is_phrase(cell) for cell in set(cells) if isinstance(cell, str))


def _may_belong(value: Any, texts: Sequence[str]) -> bool:
    """Whether a cell is a list, or a text that adds to the `texts` that are read."""
    if isinstance(value, dict):
        return any(_may_belong(inner, texts) for inner in value.values())
    if not (isinstance(value, str) and is_phrase(value)):
        return isinstance(value, list) and bool(value)
    # Many datasets repeat the prompt in a column, or have the whole example in a prompt's format.
    repeats = any(value.strip() in text for text in texts)
    return not (repeats or all(p.strip() in value for text in texts for p in text.split("\n\n")))


def note_unread_columns(columns: set[str], source: SourceParams, tally: Tally) -> None:
    """Name a source's unread columns in its tally. Refuse an `ignore` that names none of them."""
    for name in source.ignore:
        if fold(name) not in map(fold, columns):
            advice = suggest(name, sorted(columns)) if columns else "remove it"
            raise InputError(f"`ignore` has {name!r}, but no row has that column; {advice}")
    tally.note(f"columns not read ({listing(sorted(columns), MAX_COLUMNS)})", len(columns))
