"""Find the texts that need not be stored, as shards/ingested.py can read them from their file."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from xxhash import xxh3_64_intdigest

MIN_CHARS = 256  # a shorter text is quicker to store than to parse again
MOST_BYTES_PER_CHAR = 8  # and so is one that is a small part of its line. An escape takes 6
Place = tuple[int, int, int, str]  # a row of PLACE_SCHEMA
NO_PLACE: Place = (0, 0, 0, "")


class ParsedLines(NamedTuple):
    """Consecutive lines, as they stand in a JSON Lines file, and the row that each one gave."""

    first_line: int
    starts: Sequence[int]  # the byte at which each starts
    lines: list[bytes]
    rows: list[Any]

    def places_of(self, numbers: Sequence[int], texts: list[str]) -> dict[int, Place]:
        """Return the place of each text that has one, by its index. `numbers` has their lines."""
        rows, lines, places = self.rows, self.lines, {}
        key = ""  # that of the row before, which is tried first
        for index in [n for n, text in enumerate(texts) if len(text) >= MIN_CHARS]:
            at, text = numbers[index] - self.first_line, texts[index]
            if not (0 <= at < len(rows) and type(row := rows[at]) is dict and type(text) is str):
                continue
            # Only the very object that the parser made is known to be unchanged.
            if row.get(key) is not text:
                key = next((name for name, value in row.items() if value is text), key)
            if row.get(key) is text and len(line := lines[at]) <= MOST_BYTES_PER_CHAR * len(text):
                places[index] = self.starts[at], len(line), xxh3_64_intdigest(line), key
        return places
