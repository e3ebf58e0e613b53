"""Ragged arrays: moving between Arrow and NumPy with no copy, and with no loop over items."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]
CACHE_BYTES = 1 << 18  # several passes over this much are quick, as it stays in the CPU's cache


def offsets_of(lengths: ArrayLike) -> Array:
    """Where runs of these lengths start, then where the last one ends: [2, 3] gives [0, 2, 5]."""
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def ranges(starts: ArrayLike, lengths: Array) -> Array:
    """Ranges laid end to end: starts [5, 0] and lengths [2, 3] give [5, 6, 0, 1, 2]."""
    offsets = offsets_of(lengths)
    return np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1])


def take_ranges(values: Array, starts: Array, lengths: Array) -> Array:
    """The runs `values[start : start + length]`, end to end."""
    starts, lengths = starts.astype(np.int64), lengths.astype(np.int64)
    if lengths.sum() <= 32 * len(lengths):  # short runs are quicker by the item than by the run
        return values[ranges(starts, lengths)]
    runs = pa.LargeListViewArray.from_arrays(arrow(starts), arrow(lengths), arrow(values))
    return numbers(runs.flatten())


def run_starts(values: Array) -> Array:
    """A mask of the items that differ from the one before."""
    mask = np.ones(len(values), bool)
    mask[1:] = values[1:] != values[:-1]
    return mask


def run_sums(values: Array, offsets: Array) -> Array:
    """The sum of each run, empty ones included."""
    return np.diff(offsets_of(values)[offsets])


def places_by_value(values: Array) -> Iterable[tuple[int, Array]]:
    """Each distinct value with its places: [7, 3, 7] gives (3, [1]) and (7, [0, 2])."""
    order = np.argsort(values, kind="stable")
    firsts = np.flatnonzero(run_starts(values[order]))
    return zip(values[order[firsts]].tolist(), np.split(order, firsts[1:]), strict=False)


def parts_by_value(values: Array) -> Iterable[tuple[int, Array | slice]]:
    """The same, but with a slice if all values are equal, which indexes with no copy."""
    if len(values) and values.min() == values.max():
        return [(int(values[0]), slice(None))]
    return places_by_value(values)


def whole(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    if isinstance(column, pa.Array):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def numbers(column: pa.Array | pa.ChunkedArray) -> Array:
    """A column with no nulls. `to_numpy` would import pandas, which takes half a second."""
    array = whole(column)
    if array.type != pa.bool_():
        return np.from_dlpack(array)
    bits = np.frombuffer(array.buffers()[1] or b"", np.uint8)
    flags = np.unpackbits(bits, count=array.offset + len(array), bitorder="little")
    return flags[array.offset :].view(bool)


def lists(values: Array | pa.Array, offsets: Array) -> pa.ListArray:
    assert len(values) < 2**31, "the offsets would wrap around"
    values = values if isinstance(values, pa.Array) else arrow(values)
    return pa.ListArray.from_arrays(arrow(offsets.astype(np.int32)), values)


def arrow(values: Array) -> pa.Array:
    """The inverse of `numbers`. `pa.array` would import pandas too."""
    data = np.packbits(values, bitorder="little") if values.dtype == bool else values
    buffers = [None, pa.py_buffer(np.ascontiguousarray(data))]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)


def unlist(column: pa.Array | pa.ChunkedArray) -> tuple[pa.Array, Array]:
    """The values of a column of lists, and where each list starts among them."""
    array = whole(column)
    offsets = numbers(array.offsets).astype(np.int64)
    return array.values[offsets[0] : offsets[-1]], offsets - offsets[0]


def items(column: pa.Array | pa.ChunkedArray) -> Array:
    """A column's lists of numbers, end to end."""
    return numbers(unlist(column)[0])


def with_columns(table: pa.Table, **columns: Any) -> pa.Table:
    """The table with these columns replaced or appended."""
    return pa.table(dict(zip(table.column_names, table.columns, strict=True)) | columns)


def row_offsets(lengths: pa.Array | pa.ChunkedArray) -> Array:
    """As `offsets_of`, for rows that each list their pieces: [[2, 1], [3]] gives [0, 3, 6]."""
    values, firsts = unlist(lengths)
    return offsets_of(numbers(values))[firsts]


def utf8(texts: pa.StringArray) -> tuple[Array, Array]:
    """The bytes of these strings, end to end, and where each one starts among them."""
    _, offset_buffer, data = texts.buffers()
    offsets = np.frombuffer(offset_buffer, np.int32, len(texts) + 1, 4 * texts.offset)
    return np.frombuffer(data or b"", np.uint8)[offsets[0] : offsets[-1]], offsets - offsets[0]


def cell_bytes(column: pa.Array | pa.ChunkedArray) -> tuple[Array, Array]:
    """The same for a column of strings or of lists of numbers."""
    if column.type == pa.string():
        return utf8(whole(column))
    values, offsets = unlist(column)
    return numbers(values).view(np.uint8), offsets * values.type.byte_width


def strings(data: Array, offsets: Array) -> pa.StringArray:
    """The inverse of `utf8`."""
    buffers = [None, pa.py_buffer(offsets.astype(np.int32)), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.string(), len(offsets) - 1, buffers)


def code_points(data: Array) -> Array:
    """The characters of these UTF-8 bytes."""
    return np.frombuffer(str(data.data, "utf-8").encode("utf-32-le"), "<u4")


def near_non_ascii(data: Array) -> Array:
    """These UTF-8 bytes without most of their ASCII, but with what precedes any other character.

    It goes by words of 8 bytes, which is several times as fast as a mask of the bytes.
    """
    size = len(data) // 8 * 8
    words = data[:size].view(np.uint64)
    kept = np.append(words & 0x8080808080808080 != 0, True)  # the last bytes count as one more
    return np.concatenate([words[kept[:-1] | kept[1:]].view(np.uint8), data[size:]])


def distinct_non_ascii(data: Array) -> Array:
    """The code points beyond ASCII that these UTF-8 bytes hold, each once and in order."""
    seen = np.zeros(0x110000, bool)
    blocks = np.split(data, range(CACHE_BYTES, len(data), CACHE_BYTES))
    data = np.concatenate(list(map(near_non_ascii, blocks)))
    seen[code_points(data[data >= 0x80])] = True  # without its ASCII bytes, UTF-8 is still UTF-8
    return np.flatnonzero(seen)


def mix(keys: ArrayLike, values: ArrayLike) -> Array:
    """A 64-bit hash of each key with its value, by SplitMix64.

    Splits and saved loader states rely on every bit of it.
    """
    steps = np.array(values, ndmin=1).astype(np.uint64, copy=False) + 1
    x = np.asarray(keys, np.uint64) + steps * 0x9E3779B97F4A7C15
    x ^= x >> 30
    x *= 0xBF58476D1CE4E5B9
    x ^= x >> 27
    x *= 0x94D049BB133111EB
    x ^= x >> 31
    return x
