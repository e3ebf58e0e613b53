"""Look for fixed strings in many texts, at next to no cost where there are none."""

from collections.abc import Iterable
from itertools import groupby

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tokenmill.arrays import Array, numbers, strings, utf8
from tokenmill.kinds.spellings import any_of


def matches(texts: pa.StringArray, pattern: str) -> Array:
    """A mask of the texts in which the pattern is found."""
    return numbers(pc.match_substring_regex(texts, pattern))


def count_in_each(texts: pa.StringArray, spellings: Iterable[str]) -> Array:
    """How often each text spells one of these.

    >>> count_in_each(pa.array(["<s>a</s>", "b", "[SEP]"]), ["<s>", "</s>", "[SEP]"]).tolist()
    [2, 0, 1]
    """
    counts = np.zeros(len(texts), np.int64)
    # A search is over twenty times as fast if all that it looks for starts with one character.
    for _, alike in groupby(sorted(spellings), key=lambda spelling: spelling[0]):
        counts += numbers(pc.count_substring_regex(texts, any_of(alike)))
    return counts


def occurs_in(texts: pa.StringArray, spellings: Iterable[str]) -> bool:
    """Whether the texts spell one of these when they are laid end to end."""
    data, offsets = utf8(texts)
    return bool(count_in_each(strings(data, offsets[[0, -1]]), spellings).any())
