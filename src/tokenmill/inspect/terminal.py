"""Fit text into the width of a terminal."""

import unicodedata
from collections.abc import Iterator


def columns(text: str) -> int:
    """How wide a terminal draws it."""
    wide = sum(unicodedata.east_asian_width(char) in "WF" for char in text)
    return len(text) + wide - sum(unicodedata.combining(char) > 0 for char in text)


def wrap(cells: list[str], width: int) -> Iterator[range]:
    """The cells of each line, where a cell takes one more column for its border."""
    start = used = 0
    for place, cell in enumerate(cells):
        size = columns(cell) + 1
        if used and used + size > width:
            yield range(start, place)
            start, used = place, 0
        used += size
    yield range(start, len(cells))


def table(header: list[str], rows: list[list[str]]) -> Iterator[str]:
    """Lines with aligned columns. A table with no rows has none."""
    widths = [max(map(columns, cells)) for cells in zip(header, *rows, strict=True)]
    for row in [header, *rows] if rows else []:
        cells = zip(row, widths, strict=True)
        yield "  ".join(cell + " " * (width - columns(cell)) for cell, width in cells)
