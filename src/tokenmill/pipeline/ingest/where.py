"""Take the rows that `where` asks for."""

import math
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import compress
from typing import Any

from tokenmill.errors import BadRecordError
from tokenmill.kinds.columns import as_text, column, fold
from tokenmill.params.sources import Condition
from tokenmill.pipeline.ingest.input_file import InputFile
from tokenmill.pipeline.ingest.rows import RowBatch, apply


def matching_rows(batches: Iterable[RowBatch], file: InputFile) -> Iterator[RowBatch]:
    tests = {name: _test_for(given, name) for name, given in file.source.where.items()}

    def mask(rows: list[Any]) -> list[bool]:
        # A row is bad only if no test leaves it out, so that the tests' order does not matter.
        keep, unclear = [True] * len(rows), []
        for name, test in tests.items():
            cells = [as_text(cell, name) for cell in column(rows, name, "where")]
            passes = {cell: test(cell) for cell in set(cells)}
            keep = [
                old and passes[cell] is not False for old, cell in zip(keep, cells, strict=True)
            ]
            unclear += [(n, name, cell) for n, cell in enumerate(cells) if passes[cell] is None]
        for place, name, cell in unclear:
            if keep[place]:
                advice = (
                    f"`where` needs a number in {name!r}, which holds {cell[:40]!r}; "
                    "list that under `not`, or filter in a `map`"
                )
                raise BadRecordError("malformed", advice)
        return keep

    def tested_cells(row: Any) -> str:
        cells = {name: as_text(column([row], name, "where")[0], name) for name in tests}
        return ", ".join(f"{name} is {cell[:80]!r}" for name, cell in cells.items())

    for batch in batches:
        # The whole batch is checked first, so that a mistake in `where` is the first error shown.
        for good, keep in list(apply(mask, batch, file.reject)):
            others = compress(zip(good.lines, good.rows, strict=True), [not k for k in keep])
            file.drop("not matching `where`", list(others), tested_cells)
            lines, rows = list(compress(good.lines, keep)), list(compress(good.rows, keep))
            yield RowBatch(lines, rows, beside=batch.beside)


def _test_for(given: Any, name: str) -> Callable[[str], bool | None]:
    """Return the test of a cell's text. It gives None if it needs a number and finds a word.

    >>> list(map(_test_for(Condition(min=3, not_=5), "stars"), ["2", "4.5", "5.0", "", "many"]))
    [False, True, False, False, None]
    """
    if not isinstance(given, Condition):
        wanted = _values(given, name)
        return lambda cell: _canonical(cell) in wanted
    unwanted, search = _values(given.not_, name), re.compile(given.matches or "").search
    least = -math.inf if given.min is None else given.min
    most = math.inf if given.max is None else given.max

    def test(cell: str) -> bool | None:
        if (unwanted and _canonical(cell) in unwanted) or not search(cell):
            return False
        if given.min is None and given.max is None:
            return True
        try:
            return least <= float(cell.strip() or "nan") <= most
        except ValueError:
            return None

    return test


def _values(given: Any, name: str) -> set[str]:
    return {_canonical(as_text(v, name)) for v in (given if isinstance(given, list) else [given])}


def _canonical(text: str) -> str:
    """Ignore letter case, and take 5.0 for 5, as pandas writes it so in a column that has gaps."""
    return re.sub(r"^(_?\d+)(?:\.0+|(\.\d*[1-9])0+)$", r"\1\2", fold.__wrapped__(text))
