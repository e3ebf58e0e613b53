"""Take the rows that `where` asks for, and never pool rows that name different splits."""

from collections.abc import Iterator
from itertools import compress
from typing import Any

from tokenmill.base.errors import InputError
from tokenmill.ingest.fields import as_text, column, fold, key_of, listing
from tokenmill.ingest.file import BadRecordError, File, Rows
from tokenmill.ingest.split_names import split_named

SPLIT_COLUMN = "split"
NOT_WANTED = "not matching `where`"


def matching(batches: Iterator[Rows], file: File) -> Iterator[Rows]:
    wanted = {
        name: {as_text(value, name) for value in (given if isinstance(given, list) else [given])}
        for name, given in file.source.where.items()
    }

    def matches(line: int, row: Any) -> bool:
        try:
            cells = {name: as_text(column([row], name, "where")[0], name) for name in wanted}
        except BadRecordError as error:
            file.bad(error, line)
            return False
        found = all(cell.strip() in wanted[name] for name, cell in cells.items())
        file.unwanted += not found
        return found

    for rows in batches:
        kept = list(map(matches, rows.lines, rows.values))
        yield Rows(list(compress(rows.lines, kept)), list(compress(rows.values, kept)))


def of_one_split(batches: Iterator[Rows], file: File) -> Iterator[Rows]:
    """Unless the source's keys name the column, and so show that the user knows of it."""
    source = file.source
    known = SPLIT_COLUMN in map(fold, [*source.where, *source.keep, source.group])
    seen: set[str] = set()
    for rows in batches:
        if not known and rows.values and (key := key_of(rows.values[0], SPLIT_COLUMN)):
            cells = set(map(str, column(rows.values, SPLIT_COLUMN, "", optional=True)))
            seen.update(filter(split_named, cells))
            if len(set(map(split_named, seen))) > 1:
                raise InputError(
                    f"{file.name}: the column {key!r} has {listing(sorted(seen))}, which would be "
                    "pooled. Make each a source of its own, with keys such as "
                    f'`where: {{{key}: test}}, files: {{test: "*"}}`, or list all in `where`'
                )
        yield rows
