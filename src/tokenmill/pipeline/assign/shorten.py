"""Remove just the contaminated lines from records of plain text."""

import re
from pathlib import Path

import numpy as np
import pyarrow as pa

from tokenmill.arrays import Array, offsets_of, ranges
from tokenmill.pipeline.assign.ngrams import Matches
from tokenmill.shards.excerpts import EXCERPT_CHARS, EXCERPTS_PER_REASON, Excerpt
from tokenmill.shards.ledger import Tally
from tokenmill.shards.records import TRAIN_TEXT, RecordFiles
from tokenmill.shards.tables import read_table, write_table

# One word. From U+0E00 on come the scripts without spaces, in which each character is one.
FIRST_WORD = re.compile(r"\s*(?:[^\W\u0e00-\U0010ffff]+|\S?)")
LETTER_OR_DIGIT = re.compile(r"[^\W_]")


def remove_matching_lines(
    matches: Matches, reason: str, tally: Tally
) -> tuple[dict[int, str], list[Excerpt]]:
    """The new texts, by row in the cleaned shard. A record with no word left gets none."""
    texts: dict[int, str] = {}
    excerpts: list[Excerpt] = []
    note = f"lines removed for {reason}"
    records = matches.records.select(["row", "texts", "starts", "ends", "file", "line", "verbatim"])
    for row in np.flatnonzero(matches.has_any).tolist():
        (record,) = records[row : row + 1].to_pylist()
        (text,) = record["texts"]
        lines = text.split("\n")
        matching = _lines_of_spans(lines, *matches.spans(row))
        rest = _without(lines, set(matching), record["starts"], record["ends"])
        if record["starts"] and record["ends"] and not LETTER_OR_DIGIT.search(rest):
            continue
        texts[record["row"]] = rest
        tally.note(note, len(matching))
        tally.note(f"characters removed for {reason}", len(text) - len(rest))
        if len(excerpts) < EXCERPTS_PER_REASON:
            place = record["file"], record["line"] + record["verbatim"] * matching[0]
            removed = "\n".join(lines[n] for n in matching)[:EXCERPT_CHARS]
            excerpts.append(Excerpt(note, *place, removed, matches.describe(row)))
    return texts, excerpts


def _lines_of_spans(lines: list[str], starts: Array, ends: Array) -> list[int]:
    """The numbers of the lines that have any character of these spans."""
    line_starts = offsets_of([len(line) + 1 for line in lines])[:-1]
    first, last = (np.searchsorted(line_starts, at, "right") - 1 for at in (starts, ends - 1))
    return np.unique(ranges(first, last - first + 1)).tolist()


def _without(lines: list[str], removed: set[int], starts: bool, ends: bool) -> str:
    r"""Join the other lines.

    A text that does not start or end its record has been cut between two words, where that changes
    no id. The word at such an edge stays, or the ids would not be those of the whole text.

    >>> _without([" b c", "d", "e", "f g"], {0, 1, 3}, starts=False, ends=False)
    ' b\ne\ng'
    """
    kept = [line for n, line in enumerate(lines) if n not in removed]
    if not starts and 0 in removed:
        kept.insert(0, FIRST_WORD.findall(lines[0])[0])
    if not ends and len(lines) - 1 in removed:
        kept.append(FIRST_WORD.findall(lines[-1][::-1])[0][::-1])
    return "\n".join(kept)


def write_train_texts(path: Path, files: RecordFiles, texts: dict[int, str]) -> None:
    """Write the column TRAIN_TEXT: these texts, and those that an earlier search has left."""
    assert files.assigned
    assigned = read_table(files.assigned)
    has_column = TRAIN_TEXT in assigned.column_names
    earlier = assigned[TRAIN_TEXT].to_pylist() if has_column else [None] * len(assigned)
    column = [texts.get(row, text) for row, text in enumerate(earlier)]
    write_table(path, pa.table({TRAIN_TEXT: pa.array(column, pa.string())}))
