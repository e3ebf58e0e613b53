"""The errors of a build that users are meant to see, and how any message is made safe to print."""

import re
from collections.abc import Iterable

# Controls, line and paragraph separators, marks of direction, zero-width spaces, lone surrogates.
CONTROLS = re.compile(
    "[\x00-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069\ufeff\ud800-\udfff]"
)


class InputError(Exception):
    """Bad data or params. The message gives the place, the cause and the next step."""


class BadRecordError(Exception):
    """One record is bad. `on_error: skip` counts it under `reason` in the ledger, and goes on.

    `last_resort` is advice for a less likely cause. The message gives it after the offer to skip.
    """

    def __init__(self, reason: str, advice: str, line: int = 0, last_resort: str = "") -> None:
        super().__init__(advice)
        self.reason, self.line, self.last_resort = reason, line, last_resort


class MissingColumnError(BadRecordError):
    """A row, or a table's header, lacks a column that the source needs."""

    REASON = "lacking a column"

    def __init__(self, advice: str, line: int = 0) -> None:
        super().__init__(self.REASON, advice, line)


def nearest(wrong: object, right: Iterable[object]) -> str | None:
    """The right spelling that a wrong one is close to, if there is one."""
    from difflib import get_close_matches

    choices = {str(choice).lower(): str(choice) for choice in right}
    found = get_close_matches(str(wrong).lower(), choices, n=1, cutoff=0.65)
    return choices[found[0]] if found else None


def suggest(wrong: object, right: Iterable[object]) -> str:
    """Name the nearest right spelling, or else all of them."""
    choices = list(dict.fromkeys(map(str, right)))
    if found := nearest(wrong, choices):
        return f"did you mean {found!r}?"
    return f"choose from {', '.join(choices)}"


def escape_controls(text: str) -> str:
    r"""Spell out what could move the cursor, or hide or reorder text: an escape becomes \x1b."""
    return CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)


def escape_lines(text: str) -> str:
    return "\n".join(map(escape_controls, text.split("\n")))


def counted(count: int, things: str) -> str:
    """A count for a message. If `things` starts with a plural, it must be one made with an s.

    >>> counted(1, "files not read"), counted(2000, "files not read")
    ('1 file not read', '2,000 files not read')
    """
    noun, space, rest = things.partition(" ")
    return f"{count:,} {noun.removesuffix('s') if count == 1 else noun}{space}{rest}"
