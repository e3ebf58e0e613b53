"""Change the text. Where nothing can have changed, the very same array is returned."""

import re
import unicodedata
from collections.abc import Callable
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from tokenmill.arrays import Array, near_non_ascii, utf8
from tokenmill.params import CleanParams
from tokenmill.pipeline.clean.masks import mask
from tokenmill.pipeline.clean.patterns import Edges, by_edges
from tokenmill.pipeline.hashing.words import blocks

Edit = Callable[[str], str]

TERMINAL_CODE_OR_CONTROL = re.compile(
    r"\x1b\[[0-9;]*[A-Za-z]|[\0-\b\x0e-\x1f\x7f-\x84\x86-\x9f\ufeff]"
)
CONTROL_BETWEEN_WORDS = re.compile(r"[\v\f\r\x85]")
WRAP = re.compile(r"(?<=\S)[^\S\n]*+\n[^\S\n]*+(?![-*+•] |\d{1,3}[.)] )(?=\S)")
ODD_SPACES = re.compile(r"[^\S\n]{2,}|[^\S\n ]")
BLANK_LINES = re.compile(r"\n{3,}")


def edit(texts: pa.StringArray, starts: Array, ends: Array, clean: CleanParams) -> pa.StringArray:
    """Apply all edits. `starts` and `ends` are false at a slice's cut edges, which keep spaces."""
    if any((utf8(texts[rows])[0] == ord("\r")).any() for rows in blocks(texts)):
        texts = pc.replace_substring(texts, "\r\n", "\n")
    repairs = [(clean.fix_unicode, fix_unicode), (clean.remove_control, remove_control)]
    texts = normalize(_apply(texts, [step for on, step in repairs if on]), clean.normalize)
    texts = mask(texts, clean.mask)
    if clean.collapse_spaces:
        texts = pc.if_else(starts, pc.utf8_ltrim_whitespace(texts), texts)
        texts = pc.if_else(ends, pc.utf8_rtrim_whitespace(texts), texts)
    runs = [(texts[rows], _restyling(clean, edges)) for rows, edges in by_edges(starts, ends)]
    if not any(steps for _, steps in runs):
        return texts
    return normalize(pa.concat_arrays([_apply(*run) for run in runs]), clean.normalize)


def _restyling(clean: CleanParams, edges: Edges) -> list[Edit]:
    steps: list[tuple[bool, Edit]] = [
        (clean.unwrap, partial(WRAP.sub, " ")),
        (clean.collapse_spaces, collapse_spaces),
        (clean.lowercase, str.lower),
        *((True, partial(edges.compile(pattern).sub, new)) for pattern, new in clean.replace),
    ]
    return [step for on, step in steps if on]


def fix_unicode(text: str) -> str:
    if text.isascii():
        return text
    import ftfy

    # Line by line, as only some lines may be wrongly decoded. ftfy's other fixes change good text.
    return "\n".join(map(ftfy.fix_encoding, text.split("\n")))


def remove_control(text: str) -> str:
    return CONTROL_BETWEEN_WORDS.sub(" ", TERMINAL_CODE_OR_CONTROL.sub("", text))


def collapse_spaces(text: str) -> str:
    text = ODD_SPACES.sub(" ", text).replace(" \n", "\n").replace("\n ", "\n")
    return BLANK_LINES.sub("\n\n", text)


def normalize(texts: pa.StringArray, form: Any) -> pa.StringArray:
    if form == "none":
        return texts
    pieces = [texts[rows] for rows in blocks(texts)]
    wrong = [n for n, piece in enumerate(pieces) if not _is_normal(piece, form)]
    for n in wrong:
        pieces[n] = _apply(pieces[n], [partial(unicodedata.normalize, form)])
    return pa.concat_arrays(pieces) if wrong else texts


def _is_normal(texts: pa.StringArray, form: Any) -> bool:
    # An ASCII character matters only if a combining mark may follow it, so the others are skipped.
    return unicodedata.is_normalized(form, str(near_non_ascii(utf8(texts)[0]).data, "utf-8"))


def _apply(texts: pa.StringArray, steps: list[Edit]) -> pa.StringArray:
    if not steps or not len(texts):
        return texts
    pieces = []
    for rows in blocks(texts):
        edited = texts[rows].to_pylist()
        for step in steps:
            edited = list(map(step, edited))
        pieces.append(pa.array(edited, pa.string()))
    return pa.concat_arrays(pieces)
