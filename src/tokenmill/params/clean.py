"""The section `clean`."""

import re
from typing import Annotated, Literal

from msgspec import Meta

from tokenmill.errors import InputError, suggest
from tokenmill.params.section import NonNegative, Overridable, Positive

# Rae et al. 2021, "Scaling Language Models" (Gopher), appendix A.1.1. docs/cleaning.md says what
# each one measures.
QUALITY_LIMITS = {
    "min_words": 50,
    "max_words": 100_000,
    "min_word_length": 3,
    "max_word_length": 10,
    "max_hashes": 0.1,
    "max_ellipses": 0.1,
    "max_bullet_lines": 0.9,
    "max_ellipsis_lines": 0.3,
    "min_alphabetic_words": 0.8,
    "min_stop_words": 2,
}
REPETITION_LIMITS = {
    "max_repeated_paragraphs": 0.3,
    "max_repeated_paragraph_chars": 0.2,
    "max_repeated_lines": 0.3,
    "max_repeated_line_chars": 0.2,
    "max_top_2grams": 0.2,
    "max_top_3grams": 0.18,
    "max_top_4grams": 0.16,
    "max_repeated_5grams": 0.15,
    "max_repeated_6grams": 0.14,
    "max_repeated_7grams": 0.13,
    "max_repeated_8grams": 0.12,
    "max_repeated_9grams": 0.11,
    "max_repeated_10grams": 0.1,
}
STOP_WORDS = ("the", "be", "to", "of", "and", "that", "have", "with")


class CleanParams(Overridable, frozen=True, kw_only=True):
    unit: Literal["document", "paragraph", "line"] = "document"
    """What counts as one record of plain text. Each record gets its own BOS and EOS."""

    boilerplate: bool = False
    """Remove lines that many documents share, such as menus and licences."""
    boilerplate_documents: Annotated[int, Meta(ge=2)] = 10
    """How many documents must share a line for it to be removed."""
    fix_unicode: bool = False
    """Repair wrongly decoded text, such as cafÃ©."""
    remove_control: bool = False
    """Remove control characters and colour codes, but not tabs or line ends."""
    normalize: Literal["NFC", "NFKC", "NFD", "NFKD", "none"] = "NFC"
    """The Unicode normal form."""
    mask: tuple[Literal["email", "phone", "ip"], ...] = ()
    """What to replace with a placeholder: any of `email`, `phone` and `ip`."""
    unwrap: bool = False
    """Join the hard-wrapped lines of each paragraph."""
    collapse_spaces: bool = False
    """Shorten runs of spaces and of blank lines to one, and trim each line."""
    lowercase: bool = False
    """Lower-case the text."""
    replace: tuple[tuple[str, str], ...] = ()
    """[pattern, replacement] pairs for Python's `re.sub`, applied in order."""

    languages: tuple[str, ...] = ()
    """Keep only documents in these languages, such as `[en, de]`."""
    min_chars: NonNegative = 0
    """Drop records with fewer characters."""
    max_chars: Positive | None = None
    """Drop records with more characters."""
    drop_matching: tuple[str, ...] = ()
    """Drop records that contain one of these regular expressions."""
    quality: bool = False
    """Apply Gopher's quality rules, made for English prose."""
    repetition: bool = False
    """Apply Gopher's rules on repeated text."""
    limits: dict[str, float | None] = {}
    """Change the limits of `quality` or `repetition` rules. Null turns a rule off."""
    stop_words: tuple[str, ...] = STOP_WORDS
    """The words that the rule `min_stop_words` counts."""
    filters: tuple[str, ...] = ()
    """Keep only records that pass these functions in `FILTERS` of stages/hooks.py."""
    keep_matching: tuple[str, ...] = ()
    """Keep only records that contain one of these regular expressions."""

    dedup: Literal["none", "exact", "near"] = "none"
    """Which duplicates to drop, across sources."""
    near_threshold: Annotated[float, Meta(ge=0.5, le=1)] = 0.8
    """The Jaccard similarity of word 5-grams at which records are near-duplicates."""
    decontaminate: bool = False
    """Drop training records that share an n-gram with valid or test."""
    contaminated: Literal["drop", "remove_lines"] = "drop"
    """Whether overlapping text loses the whole record or only the matching lines."""
    ngram_words: Positive = 13
    """How many consecutive words count as overlap with evaluation text."""

    @property
    def rules(self) -> dict[str, float]:
        """The limit of each Gopher rule that is turned on."""
        on = QUALITY_LIMITS if self.quality else {}
        on = on | REPETITION_LIMITS if self.repetition else on
        limits = {name: self.limits.get(name, limit) for name, limit in on.items()}
        return {name: limit for name, limit in limits.items() if limit is not None}

    def check(self, place: str) -> None:
        if self.unwrap and self.unit == "line":
            raise InputError(f"{place}.unwrap has no lines to join in unit line; use paragraph")
        if self.max_chars and self.min_chars > self.max_chars:
            raise InputError(f"{place}.min_chars is above max_chars, {self.max_chars}; lower it")
        known = QUALITY_LIMITS | REPETITION_LIMITS
        for name in self.limits:
            if name not in known:
                raise InputError(f"{place}.limits.{name} is not a rule; {suggest(name, known)}")
        for key in ("drop_matching", "keep_matching"):
            for pattern in getattr(self, key):
                _check_pattern(f"{place}.{key}", pattern, "")
        for pattern, replacement in self.replace:
            _check_pattern(f"{place}.replace", pattern, replacement)


def _check_pattern(place: str, pattern: str, replacement: str) -> None:
    try:
        re.sub(pattern, replacement, "")
    except (re.error, IndexError, OverflowError) as error:
        shown = [pattern, replacement] if replacement else pattern
        raise InputError(
            f"{place} cannot have {shown!r}: {error}; write it for Python's `re`, in single quotes"
        ) from None
