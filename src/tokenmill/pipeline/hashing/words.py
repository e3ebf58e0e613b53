"""The words of many texts at once, as hashes: for quality rules, MinHash and shared n-grams."""

import functools
from collections.abc import Iterator
from itertools import pairwise
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tokenmill.arrays import (
    CACHE_BYTES,
    Array,
    code_points,
    items,
    lists,
    mix,
    numbers,
    offsets_of,
    ranges,
    unlist,
    utf8,
)
from tokenmill.format import Role
from tokenmill.pipeline.hashing.hashes import hash_spans

BLOCK_ROWS = 1 << 14  # bounds what is held for each text, where texts are very short
LAST_CODE = 0x3FFFF  # no letter, digit or space lies above
UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
SYMBOLS = r"[\pS#%&()*\-/@\[\\\]_{}]"
STOPS = r"[.,:;!?]"  # symbols in `1.5` or `!=`, but punctuation after a word
BASE = 0x9E3779B97F4A7C15  # odd, so it has an inverse modulo 2**64
# Unrelated chats often have the same system prompt and tools, so these are not compared.
BOILERPLATE = (Role.SYSTEM, Role.TOOLS)
PROMPT = (Role.USER, Role.SOURCE)  # the parts that a reply or a target answers


class Words:
    """The lower-cased words of some texts.

    Words are runs of letters and digits, and each character of a script that has no spaces is
    one. With "words and symbols", so is each symbol, such as `+`. With "between spaces", they are
    whatever stands between whitespace.

    >>> words = Words(pa.array(["My lord!", "my Lord?"]))
    >>> words.owner.tolist(), len(set(words.hashes))
    ([0, 0, 1, 1], 2)
    """

    def __init__(
        self,
        texts: pa.StringArray,
        take: Literal["words", "words and symbols", "between spaces"] = "words",
    ) -> None:
        by_spaces = take == "between spaces"
        lower = pc.utf8_lower(texts)
        data = utf8(lower)[0]
        self.codes = code_points(data)
        self.char_offsets = offsets_of(numbers(pc.utf8_length(lower)))
        inside = self.are(r"[^\s\v\x85\pZ]" if by_spaces else r"[\pL\pN\pM]")
        joins = inside if by_spaces else inside & ~self.are(UNSPACED)
        if take == "words and symbols":
            inside |= self.are(SYMBOLS)
            before_word = np.append(inside[1:], False)
            before_word[self.char_offsets[self.char_offsets > 0] - 1] = False
            inside |= self.are(STOPS) & before_word
        joined = np.zeros(len(inside) + 1, bool)  # whether a character continues a word
        joined[1:-1] = joins[1:] & joins[:-1]
        joined[self.char_offsets] = False
        self.starts = np.flatnonzero(inside & ~joined[:-1])  # in characters, through all texts
        self.ends = np.flatnonzero(inside & ~joined[1:]) + 1
        self.offsets = np.searchsorted(self.starts, self.char_offsets)  # each text's first word
        self.owner = np.repeat(np.arange(len(texts)), np.diff(self.offsets))  # each word's text
        byte_of = np.flatnonzero(np.append(data & 0xC0 != 0x80, True))
        self.hashes = hash_spans(data, byte_of[self.starts], byte_of[self.ends])
        # A polynomial hash, whose running sums give any run of words in one step.
        self._sums = offsets_of(self.hashes * _powers(BASE, len(self.hashes))).view(np.uint64)
        self._shifts = _powers(pow(BASE, -1, 2**64), len(self.hashes))

    def are(self, pattern: str) -> Array:
        """A mask of the characters that match."""
        return _matching_codes(pattern).take(self.codes, mode="clip")

    def hash_runs(self, firsts: Array, stops: Array) -> Array:
        """A hash of the words from each of `firsts` up to, but not including, its stop."""
        return mix((self._sums[stops] - self._sums[firsts]) * self._shifts[firsts], 0)

    def ngrams(self, n: int, offsets: Array) -> tuple[Array, Array]:
        """The first word and the stop of each n-gram of each group of words.

        A group of fewer than n words has them all as its one n-gram.
        """
        sizes = np.diff(offsets)
        counts = np.where(sizes >= n, sizes - n + 1, sizes > 0)
        firsts = ranges(offsets[:-1], counts)
        return firsts, firsts + np.repeat(np.minimum(sizes, n), counts)


def joined_texts(records: pa.Table, without: tuple[Role, ...] = ()) -> pa.StringArray:
    """Join each record's parts with line ends, leaving out those whose role is in `without`."""
    parts, offsets = unlist(records["texts"])
    wanted = ~np.isin(items(records["roles"]), without)
    if wanted.all() and (np.diff(offsets) == 1).all():
        return parts
    return pc.binary_join(lists(parts.filter(wanted), offsets_of(wanted)[offsets]), "\n")


def blocks(texts: pa.StringArray) -> Iterator[slice]:
    """The rows, in runs of about CACHE_BYTES of text and at most BLOCK_ROWS."""
    offsets = utf8(texts)[1]
    cuts = np.searchsorted(offsets, np.arange(0, offsets[-1], CACHE_BYTES, dtype=np.int32))
    borders = {*cuts.tolist(), *range(0, len(texts), BLOCK_ROWS), len(texts)}
    return (slice(*pair) for pair in pairwise(sorted(borders)))


def _powers(base: int, count: int) -> Array:
    return np.cumprod(np.full(count, base, np.uint64))


@functools.cache
def _matching_codes(pattern: str) -> Array:
    codes = np.arange(LAST_CODE + 1, dtype="<u4")
    codes[0xD800:0xE000] = 0  # surrogates, which no text holds
    characters = pa.array(list(str(codes.data, "utf-32-le")))
    return numbers(pc.match_substring_regex(characters, pattern))
