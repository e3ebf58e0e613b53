"""Find the texts that need not be stored, as shards/ingested.py can read them from their file."""

from collections.abc import Sequence
from typing import Any, NamedTuple

MIN_CHARS = 256  # a shorter text is quicker to store than to parse again
MOST_BYTES_PER_CHAR = 8  # and so is one that is a small part of its line. An escape takes 6


class Place(NamedTuple):
    """A row of PLACE_SCHEMA."""

    line_start: int
    line_bytes: int
    text_key: str


class ParsedLines(NamedTuple):
    """Consecutive lines, as they stand in a JSON Lines file, and the row that each one gave."""

    first_line: int
    starts: Sequence[int]  # the byte at which each starts, and then the one at which the last ends
    rows: list[Any]

    def places_of(self, lines: Sequence[int], texts: list[str]) -> dict[int, Place]:
        """Return the place of each text that has one, by its index."""
        places = {}
        for index in [n for n, text in enumerate(texts) if len(text) >= MIN_CHARS]:
            at, text = lines[index] - self.first_line, texts[index]
            if not (0 <= at < len(self.rows) and isinstance(row := self.rows[at], dict)):
                continue
            size = self.starts[at + 1] - self.starts[at]
            # Only the very object that the parser made is known to be unchanged.
            keys = [key for key, value in row.items() if value is text and type(text) is str]
            if keys and size <= MOST_BYTES_PER_CHAR * len(text):
                places[index] = Place(self.starts[at], size, keys[0])
        return places
