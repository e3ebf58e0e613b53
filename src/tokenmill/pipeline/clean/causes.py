"""Find the part of a text that a filter or a mask acted on, so that its excerpt can show it."""

import re
from collections import Counter
from collections.abc import Iterable
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from tokenmill.arrays import Array, numbers, run_sums, unlist
from tokenmill.params import CleanParams
from tokenmill.shards.excerpts import Excerpt, Finder, Span, excerpts_of
from tokenmill.shards.ledger import Tally

SEARCHED_CHARS = 100_000  # of a text, for what it repeats
WORD, LINE, PARAGRAPH = r"\S+", r"\S.*", r"\S.*(?:\n.*\S.*)*"


def finder_of(patterns: Iterable[str]) -> Finder:
    """A finder that gives the first match of the first pattern that has one."""
    compiled = list(map(re.compile, patterns))
    return lambda row, text: next((m.span() for p in compiled if (m := p.search(text))), None)


def _find_repeat(unit: str, count: int, row: int, text: str) -> Span | None:
    """The second occurrence of the commonest run of `count` units.

    >>> _find_repeat(WORD, 2, 0, "buy now or Buy now")
    (11, 18)
    """
    units = list(re.finditer(unit, text[:SEARCHED_CHARS]))
    lower = [found[0].lower().strip() for found in units]
    runs = list(zip(*(lower[n:] for n in range(count)), strict=False))
    for run, times in Counter(runs).most_common(1):
        if times > 1:
            second = runs.index(run, runs.index(run) + 1)
            return units[second].start(), units[second + count - 1].end()
    return None


# By the name of Gopher's rule. The other rules are about the whole text.
RULE_FINDERS: dict[str, Finder] = {
    "max_hashes": finder_of(["#+"]),
    "max_ellipses": finder_of([r"\.{3,}|…"]),
    "max_bullet_lines": finder_of([r"(?m)^[ \t]*[•‣◦▪●-].*"]),
    "max_ellipsis_lines": finder_of([r"(?m)(\.{3,}|…)[ \t]*$"]),
    "min_alphabetic_words": finder_of([r"(?<!\S)[\W\d_]{8,}(?!\S)", r"(?<!\S)[\W\d_]+(?!\S)"]),
    "max_repeated_paragraphs": partial(_find_repeat, PARAGRAPH, 1),
    "max_repeated_paragraph_chars": partial(_find_repeat, PARAGRAPH, 1),
    "max_repeated_lines": partial(_find_repeat, LINE, 1),
    "max_repeated_line_chars": partial(_find_repeat, LINE, 1),
    **{f"max_top_{n}grams": partial(_find_repeat, WORD, n) for n in range(2, 5)},
    **{f"max_repeated_{n}grams": partial(_find_repeat, WORD, n) for n in range(5, 11)},
}


def count_masks(
    before: pa.Table, after: pa.Table, clean: CleanParams, tally: Tally
) -> list[Excerpt]:
    """Note how many marks the masks have put in. The excerpts have only the masked text."""
    excerpts = []
    for name in clean.mask:
        mark = f"<{name.upper()}>"
        written = mark.lower() if clean.lowercase else mark
        counts = _count(after, written)
        had = sum(_count(before, spelling).sum() for spelling in {mark, written})
        if (added := counts.sum() - had) > 0:
            tally.note(note := f"places masked as {mark}", added)
            excerpts += excerpts_of(after, counts > 0, note, find=finder_of([written]))
    return excerpts


def _count(records: pa.Table, mark: str) -> Array:
    parts, offsets = unlist(records["texts"])
    return run_sums(numbers(pc.count_substring_regex(parts, mark)), offsets)
