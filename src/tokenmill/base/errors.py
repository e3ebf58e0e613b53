"""The one error that users are meant to see."""

from collections.abc import Iterable


class InputError(Exception):
    """Bad data or params. The message gives the place, the cause and the next step."""


def suggest(wrong: object, right: Iterable[object]) -> str:
    """Name the nearest right spelling, or else all of them."""
    from difflib import get_close_matches

    choices = {str(choice).lower(): str(choice) for choice in right}
    if nearest := get_close_matches(str(wrong).lower(), choices, n=1):
        return f"did you mean {choices[nearest[0]]!r}?"
    return f"choose from {', '.join(choices.values())}"
