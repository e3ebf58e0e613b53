"""Show the user some of what a stage dropped or passed over, in its dropped.jsonl."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa

from tokenmill.arrays import Array

DROPPED = "dropped.jsonl"
EXCERPTS_PER_REASON = 20
EXCERPT_CHARS = 500
CHARS_BEFORE_CAUSE = 150
Span = tuple[int, int]  # where a part of a text starts and stops, in characters
Finder = Callable[[int, str], Span | None]  # takes a record's row and its text


class Excerpt(msgspec.Struct, frozen=True, omit_defaults=True):
    reason: str
    file: str
    line: int
    text: str
    detail: str = ""  # such as the record that a duplicate matches
    cause: Span | None = None  # the part of `text` that caused the drop
    record: int | None = None  # its row in its token shard, from which the report decodes it


def excerpts_of(
    records: pa.Table,
    dropped: Array,
    reason: str,
    detail: Callable[[int], str] = lambda row: "",
    find: Finder | None = None,
) -> list[Excerpt]:
    """Excerpts of the first few records in the mask `dropped`, around what `find` finds."""
    rows = np.flatnonzero(dropped)[:EXCERPTS_PER_REASON]
    listed = records.select(["file", "line", "texts"]).take(rows).to_pylist()
    excerpts = []
    for row, own in zip(rows.tolist(), listed, strict=True):
        whole = "\n".join(own["texts"])
        text, cause = shortened(whole, find(row, whole) if find else None)
        excerpts.append(Excerpt(reason, own["file"], own["line"], text, detail(row), cause))
    return excerpts


def shortened(text: str, cause: Span | None) -> tuple[str, Span | None]:
    """The text's start, or else its part around the cause, and where the cause lies in that."""
    if cause is None:
        return text[:EXCERPT_CHARS], None
    start = max(cause[0] - CHARS_BEFORE_CAUSE, 0) if cause[1] > EXCERPT_CHARS else 0
    part = text[start : start + EXCERPT_CHARS]
    part = f"…{part[1:]}" if start else part
    return part, (cause[0] - start, min(cause[1] - start, EXCERPT_CHARS))


def first_excerpts(excerpts: Iterable[Excerpt]) -> list[Excerpt]:
    """Keep the first few for each reason."""
    seen: Counter[str] = Counter()
    first = []
    for excerpt in excerpts:
        seen[excerpt.reason] += 1
        if seen[excerpt.reason] <= EXCERPTS_PER_REASON:
            first.append(excerpt)
    return first


def write_excerpts(folder: Path, excerpts: Mapping[str, list[Excerpt]]) -> None:
    """Write each source's excerpts. They are not exported, as the user wanted this text gone."""
    rows = [
        {"source": source} | msgspec.to_builtins(excerpt)
        for source, listed in excerpts.items()
        for excerpt in listed
    ]
    if rows:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / DROPPED).write_bytes(msgspec.json.Encoder().encode_lines(rows))
