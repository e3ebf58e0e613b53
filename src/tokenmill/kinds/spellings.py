"""Find the spellings of special tokens, in a text or in what a template writes."""

import re
from collections.abc import Iterable


def any_of(spellings: Iterable[str]) -> str:
    """A pattern, for Python and for Arrow, that matches the longest of these that it can."""
    return "|".join(map(re.escape, sorted(spellings, key=len, reverse=True))) or r"[^\s\S]"
