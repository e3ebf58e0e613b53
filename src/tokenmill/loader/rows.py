"""Parquet rows as flat arrays, and where each window lies in them: for both cache and stream."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tokenmill.format import IGNORE, SLIDING, Manifest, Role, Source
from tokenmill.loader.split import Array, offsets_of

# The bits of a token's mark.
UNSCORED = 1
OPENS = 2  # the first token of a record or an example
OPENS_PACKED = 4  # the same, in mode pack only
SECOND = 8  # its token type is 1

ROW_COLUMNS = ["input_ids", "windows", "causal_windows", "padding", "overlap"]
MARK_COLUMNS = ["segment_length", "segment_role", "segment_scored", "segment_opens"]
FILLER = -1  # in place of a window's index


def span_type(manifest: Manifest) -> np.dtype:
    """Where a row or a window lies among the tokens."""
    kept = [(name, column.dtype) for name, column in manifest.kept.items()]
    return np.dtype(
        [
            ("start", np.int64),  # of its first real token
            ("length", np.int32),  # real tokens
            ("lead", np.int32),  # pad tokens of lead-in
            ("overlap", np.int32),  # leading tokens, lead-in included, of the one before it too
            ("stride", np.int32),  # 0 where the row is the window
            ("source_length", np.int32),  # of a pair
            ("kept", kept),
        ]
    )


class Windows(NamedTuple):
    """Some windows. `tokens` and `marks` have a margin, so a read may pass either end of a span."""

    spans: Array
    tokens: Array
    marks: Array | None


def margin(manifest: Manifest) -> int:
    return manifest.context_length + 1


def take(values: Array, starts: Array, width: int) -> Array:
    """`values[start : start + width]` for each start, in one copy."""
    shape, strides = (len(values) - width + 1, width), (values.itemsize, values.itemsize)
    return np.ndarray(shape, values.dtype, values, 0, strides)[starts]


def numbers(values: pa.Array) -> Array:
    """`to_numpy` would import pandas, if it is installed, which takes half a second."""
    return np.from_dlpack(values.cast(pa.uint8()) if values.type == pa.bool_() else values)


def column(table: pa.Table, name: str) -> pa.Array:
    chunks = table[name]
    return chunks.chunk(0) if chunks.num_chunks == 1 else chunks.combine_chunks()


def items(table: pa.Table, name: str) -> Array:
    """A column's lists, end to end."""
    return numbers(column(table, name).flatten())


def list_offsets(table: pa.Table, name: str) -> Array:
    offsets = numbers(column(table, name).offsets)
    return offsets - offsets[0]


def columns_for_rows(source: Source) -> list[str]:
    sides = ["segment_length", "segment_role"] if source.kind == "pair" else []
    return ROW_COLUMNS + sides + source.keep


def decode_rows(table: pa.Table, manifest: Manifest, source: Source, first_token: int) -> Array:
    """The span of each row, if the table's tokens are laid out from `first_token` on."""
    offsets = list_offsets(table, "input_ids").astype(np.int64)
    rows = np.zeros(len(table), span_type(manifest))
    rows["start"], rows["length"] = offsets[:-1] + first_token, np.diff(offsets)
    rows["lead"] = numbers(column(table, "padding"))
    rows["overlap"] = numbers(column(table, "overlap"))
    rows["stride"] = source.stride if source.mode in SLIDING else 0
    if source.kind == "pair":
        lengths = items(table, "segment_length") * (items(table, "segment_role") == Role.SOURCE)
        rows["source_length"] = np.diff(offsets_of(lengths)[list_offsets(table, "segment_length")])
    rows["kept"] = nothing_kept(manifest)
    for name in source.keep:
        values = column(table, name)
        rows["kept"][name][numbers(values.is_valid()) > 0] = numbers(values.drop_null())
    return rows


def nothing_kept(manifest: Manifest) -> tuple[float, ...]:
    return tuple(IGNORE if kept.dtype == "int64" else np.nan for kept in manifest.kept.values())


def decode_marks(table: pa.Table, source: Source) -> Array:
    """One byte for each token."""
    lengths, roles, scored, opens = (items(table, name) for name in MARK_COLUMNS)
    opens = opens > 0
    # An example's token type is 1 from its last separator on.
    begins = opens.copy()
    begins[list_offsets(table, "segment_length")[:-1]] = True
    example, segment = np.cumsum(begins), np.arange(len(roles))
    last_separator = np.full(len(roles) + 1, -1)
    separators = np.flatnonzero(roles == Role.SEPARATOR)
    np.maximum.at(last_separator, example[separators], separators)
    last = last_separator[example]
    second = (last >= 0) & (segment >= last) | (roles == Role.TARGET)

    marks = np.repeat((UNSCORED * (scored == 0) + SECOND * second).astype(np.uint8), lengths)
    opening = OPENS | OPENS_PACKED if source.mode == "pack" else OPENS
    marks[offsets_of(lengths)[:-1][opens & (lengths > 0)]] |= opening
    return marks


def find_rows(first_windows: Array, windows: Array) -> tuple[Array, Array]:
    """Each window's row, and its number in that row."""
    if len(first_windows) - 1 == first_windows[-1] - first_windows[0]:  # likely a window a row
        rows = windows - first_windows[0]
        if (first_windows[rows] == windows).all() and (first_windows[rows + 1] > windows).all():
            return rows, np.zeros_like(windows)
    order, rows = np.argsort(windows), np.empty_like(windows)  # a search in order is far quicker
    rows[order] = np.searchsorted(first_windows, windows[order], "right") - 1
    return rows, windows - first_windows[rows]


def find_spans(rows: Array, first_windows: Array, windows: Array, context_length: int) -> Array:
    """Cut each window's span out of its row's, as format.py lays down."""
    places, numbers_in_row = find_rows(first_windows, windows)
    spans = rows.take(places)
    stride = spans["stride"]
    skipped = numbers_in_row * stride - spans["lead"]
    lead, skipped = np.maximum(-skipped, 0), np.maximum(skipped, 0)
    length = spans["length"] - skipped
    spans["start"] += skipped
    spans["length"] = np.where(stride > 0, np.minimum(length, context_length + 1 - lead), length)
    spans["lead"] = lead
    spans["overlap"] = np.where(numbers_in_row > 0, context_length + 1 - stride, spans["overlap"])
    return spans
