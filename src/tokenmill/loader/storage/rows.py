"""Decode Parquet rows into flat arrays, and find windows in them. Cache and stream share this."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tokenmill.arrays import (
    Array,
    items,
    numbers,
    offsets_of,
    row_offsets,
    run_sums,
    unlist,
)
from tokenmill.format import SLIDING, Manifest, Role, RowGroup, Source
from tokenmill.loader.storage.kept import NO_BYTES, decode_kept, missing_values
from tokenmill.loader.storage.split import SplitIndex
from tokenmill.loader.storage.store import (
    OPENS,
    OPENS_PACKED,
    SECOND,
    UNSCORED,
    extent_of,
    set_extent,
    span_type,
)
from tokenmill.windows import in_first_branch, window_of

FLAG_COLUMNS = ["segment_length", "segment_role", "segment_scored", "segment_opens"]


def columns_of(split: SplitIndex, source: Source, with_flags: bool = False) -> list[str]:
    """The columns that `decode_rows` reads, and those of `decode_flags` if asked."""
    roles = [] if source.mode in SLIDING else ["segment_role"]
    segments = FLAG_COLUMNS if with_flags or source.branches else ["segment_length", *roles]
    return [split.count_column, "padding", "overlap", *segments, *source.keep]


def decode_rows(table: pa.Table, manifest: Manifest, source: Source, first_token: int) -> Array:
    """The span of each row, if the table's tokens are laid out from `first_token` on.

    Its kept values are left to `decode_kept`.
    """
    offsets = row_offsets(table["segment_length"])
    rows = np.zeros(len(table), span_type(manifest))
    rows["start"], rows["length"] = offsets[:-1] + first_token, np.diff(offsets)
    rows["padding"], rows["overlap"] = numbers(table["padding"]), numbers(table["overlap"])
    if source.mode in SLIDING:
        rows["stride"] = source.stride
    else:
        lengths, first_segments = unlist(table["segment_length"])
        if source.branches:
            is_first = in_first_branch(items(table["segment_opens"]), first_segments)
        else:
            is_first = items(table["segment_role"]) == Role.SOURCE
        rows["source_length"] = run_sums(numbers(lengths) * is_first, first_segments)
        rows["source_length"] *= not source.joined  # no view may take one side for the input
        rows["reply_start"] = _reply_starts(table)
    return rows


def _reply_starts(table: pa.Table) -> Array:
    """Where each row's last reply starts, or 0 if it has none."""
    lengths, first_segments = unlist(table["segment_length"])
    offsets = offsets_of(numbers(lengths))
    replies = offsets[:-1] * (items(table["segment_role"]) == Role.ASSISTANT)
    last = np.maximum.reduceat(replies, first_segments[:-1])
    return np.maximum(last - offsets[first_segments[:-1]], 0)


def decode_flags(table: pa.Table, source: Source) -> Array:
    lengths, roles, scored, opens = (items(table[name]) for name in FLAG_COLUMNS)
    # An example's token type is 1 from its last separator on.
    begins = opens.copy()
    begins[unlist(table["segment_length"])[1][:-1]] = True
    example, segment = np.cumsum(begins), np.arange(len(roles))
    last_separator = np.full(len(roles) + 1, -1)
    separators = np.flatnonzero(roles == Role.SEPARATOR)
    np.maximum.at(last_separator, example[separators], separators)
    last = last_separator[example]
    second = (last >= 0) & (segment >= last) | (roles == Role.TARGET)
    second &= source.token_types or not source.joined  # RoBERTa has only the type 0

    flags = np.repeat((UNSCORED * ~scored + SECOND * second).astype(np.uint8), lengths)
    opening = OPENS | OPENS_PACKED if source.mode == "pack" else OPENS
    flags[offsets_of(lengths)[:-1][opens & (lengths > 0)]] |= opening
    return flags


class RowIndex(NamedTuple):
    """Consecutive rows: the span of each, and its first window, then one past the last window."""

    rows: Array
    first_windows: Array
    kept_bytes: Array = NO_BYTES  # in a stream, what the spans' kept values point at

    def find(self, windows: Array) -> tuple[Array, Array]:
        """Each window's row, and its number in that row."""
        firsts = self.first_windows
        if len(windows) < 100:  # too few for the quicker ways below to pay
            rows = firsts.searchsorted(windows, "right") - 1
            return rows, windows - firsts[rows]
        if len(firsts) - 1 == firsts[-1] - firsts[0]:  # likely a window a row
            rows = windows - firsts[0]
            if (firsts[rows] == windows).all() and (firsts[rows + 1] > windows).all():
                return rows, np.zeros_like(windows)
        order, rows = np.argsort(windows), np.empty_like(windows)  # a search in order is quicker
        rows[order] = np.searchsorted(firsts, windows[order], "right") - 1
        return rows, windows - firsts[rows]

    def spans(self, windows: Array, context_length: int) -> Array:
        """The span of each window."""
        places, in_row = self.find(windows)
        return cut_to_windows(self.rows.take(places), in_row, context_length)


def cut_to_windows(spans: Array, in_row: Array, context_length: int) -> Array:
    """Change the span of each row to that of its window with this number."""
    if in_row.any() or spans["padding"].any() or spans["length"].max() > context_length + 1:
        set_extent(spans, window_of(extent_of(spans), in_row, context_length, spans["stride"]))
    return spans


def read_group(
    split: SplitIndex, group: int, first_token: int, tokens: Array | None, with_flags: bool
) -> tuple[RowIndex, Array | None]:
    """One row group's index, if its tokens are laid out from `first_token` on, and its flags.

    The tokens go into `tokens`. With None they are not fetched.
    """
    (file, number), export, flags = split.file_of(group), split.export, None
    source, counts = split.sources[file.source], file.row_groups[number]
    # In the usual text for pretraining, the manifest tells all but the ids. That saves requests.
    row_is_window = source.stride == split.context_length and counts.rows == counts.windows
    if source.mode == "concat" and row_is_window and not with_flags:
        if tokens is not None:
            export.read_ids(file, number, tokens)
        rows, windows = _full_rows(split, counts, first_token), np.arange(counts.rows + 1)
        rows["overlap"][0], kept_bytes = number > 0, NO_BYTES
    else:
        table = export.read_row_group(file, number, columns_of(split, source, with_flags), tokens)
        rows = decode_rows(table, split.manifest, source, first_token)
        kept_bytes = decode_kept(table, source, rows)
        windows = offsets_of(numbers(table[split.count_column]))
        flags = decode_flags(table, source) if with_flags else None
    return RowIndex(rows, split.group_starts[group] + windows, kept_bytes), flags


def _full_rows(split: SplitIndex, counts: RowGroup, first_token: int) -> Array:
    """Rows of one window each, of which only the last may be short."""
    rows, width = np.zeros(counts.rows, span_type(split.manifest)), split.context_length + 1
    starts = np.arange(counts.rows) * width
    rows["start"], rows["length"] = first_token + starts, np.minimum(counts.tokens - starts, width)
    rows["overlap"], rows["stride"] = 1, split.context_length
    rows["kept"] = missing_values(rows)
    return rows
