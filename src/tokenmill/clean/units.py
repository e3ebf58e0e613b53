"""Cut plain text into lines or paragraphs, the same whether or not it came in slices."""

import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tokenmill.base.arrays import (
    Array,
    lists,
    numbers,
    offsets_of,
    run_starts,
    strings,
    unlist,
    utf8,
)

LF, CR = b"\n\r"
SEPARATORS = {"line": re.compile(r"\n"), "paragraph": re.compile(r"\n[^\S\n]*\n")}
FIRST_WORD_OF_MANY = re.compile(r"\r?\n\s*+\S++(?=\s++\S)")


def cut_units(records: pa.Table, following: pa.Table | None, unit: str) -> tuple[pa.Table, Array]:
    """A record for each unit, and a mask of those that are a whole record of `records`.

    `following` is the next shard, if the last record goes on in it. Blank lines stay as records
    under unit line; so does a blank document under either, to be counted when it is dropped.
    """
    moved = ~(numbers(records["starts"]) & numbers(records["ends"]))
    records, emptied = _move_borders(records, following, unit)
    data, offsets = utf8(unlist(records["texts"])[0])
    opened, closed = numbers(records["starts"]), numbers(records["ends"])
    # Lines with their line ends tile the bytes. An empty record has one line, which is empty.
    is_border = np.zeros(len(data) + 1, bool)
    np.equal(data, LF, out=is_border[1:])
    is_border[offsets] = False
    borders = np.sort(
        np.concatenate([np.flatnonzero(is_border), offsets]).astype(np.int32), kind="stable"
    )
    lines_before = np.searchsorted(np.flatnonzero(is_border), offsets) + np.arange(len(offsets))
    owner = np.repeat(np.arange(len(records), dtype=np.int32), np.diff(lines_before))

    wanted = np.ones(len(owner), bool)
    if unit == "paragraph":
        wanted = ~is_blank(strings(data, borders))
        wanted[lines_before[:-1][~opened]] = wanted[lines_before[1:][~closed] - 1] = True
        all_blank = np.diff(offsets_of(wanted)[lines_before]) == 0
        wanted[lines_before[:-1][all_blank & ~moved]] = True
    wanted[lines_before[:-1][emptied]] = False
    goes_on = np.zeros(len(owner) + 1, bool)  # whether a line is in the unit of the one before
    if unit == "paragraph":
        goes_on[1:-1] = wanted[1:] & wanted[:-1] & (owner[1:] == owner[:-1])
    first, last = np.flatnonzero(wanted & ~goes_on[:-1]), np.flatnonzero(wanted & ~goes_on[1:])

    rows = owner[first]
    starts = opened[rows] | ~run_starts(rows)
    ends = closed[rows] | ~run_starts(rows[::-1])[::-1]
    low, high = borders[first], borders[last + 1]
    has_end = ends
    for byte in (LF, CR) if len(data) else ():
        has_end = has_end & (high > low) & (data[high - 1] == byte)
        high = high - has_end
    with_gaps = strings(data, np.column_stack([low, high]).ravel() if len(low) else offsets[:1])
    chars_before = offsets_of(numbers(pc.utf8_length(strings(data, borders))))
    own_first = lines_before[rows]
    units = with_columns(
        records.drop_columns("texts").take(rows),
        texts=lists(with_gaps.take(np.arange(0, 2 * len(rows), 2)), np.arange(len(rows) + 1)),
        line=numbers(records["line"])[rows]
        + (first - own_first) * numbers(records["verbatim"])[rows],
        offset=numbers(records["offset"])[rows] + chars_before[first] - chars_before[own_first],
        starts=starts,
        ends=ends,
    )
    return units, (high - low == np.diff(offsets)[rows]) & ~moved[rows]


def is_blank(texts: pa.StringArray) -> Array:
    return numbers(pc.utf8_is_space(texts)) | (numbers(pc.binary_length(texts)) == 0)


def with_columns(table: pa.Table, **columns: Any) -> pa.Table:
    return pa.table(dict(zip(table.column_names, table.columns, strict=True)) | columns)


def _move_borders(
    records: pa.Table, following: pa.Table | None, unit: str
) -> tuple[pa.Table, Array]:
    """Hand the head of each slice to the slice before it; also say which are left with nothing."""
    emptied = np.zeros(len(records), bool)
    if not len(records):
        return records, emptied
    if not records["starts"][0].as_py():
        first = _row(records, 0)
        head, closes = _head(first, unit)
        rest = first["texts"][0][len(head) :]
        first["line"] += head.count("\n") * first["verbatim"]
        first |= {"texts": [rest], "offset": first["offset"] + len(head), "starts": closes}
        records = pa.concat_tables([pa.Table.from_pylist([first], records.schema), records[1:]])
        emptied[0] = closes and not rest and first["ends"]
    if following is not None:
        last = _row(records, len(records) - 1)
        head, closes = _head(_row(following, 0), unit)
        last |= {"texts": [last["texts"][0] + head], "ends": closes}
        records = pa.concat_tables([records[:-1], pa.Table.from_pylist([last], records.schema)])
    return records.combine_chunks(), emptied


def _head(piece: dict[str, Any], unit: str) -> tuple[str, bool]:
    """The text of a slice that goes to the unit before it, and whether that unit then ends."""
    text = piece["texts"][0]
    if separator := SEPARATORS[unit].search(text):
        return text[: separator.end()], True
    if piece["ends"]:
        return text, True
    # The unit stays sliced. A line end here may close a blank line, which only the slice before sees.
    word = FIRST_WORD_OF_MANY.match(text)
    return word[0] if word else "", False


def _row(records: pa.Table, index: int) -> dict[str, Any]:
    return records.slice(index, 1).to_pylist()[0]
