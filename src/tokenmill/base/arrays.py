"""Ragged arrays: moving between Arrow and NumPy with no copy, and with no loop over items."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]


def offsets_of(lengths: ArrayLike) -> Array:
    """Where runs of these lengths start, then where the last one ends: [2, 3] gives [0, 2, 5]."""
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def ranges(starts: ArrayLike, lengths: Array) -> Array:
    """Ranges laid end to end: starts [5, 0] and lengths [2, 3] give [5, 6, 0, 1, 2]."""
    offsets = offsets_of(lengths)
    return np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1])


def run_starts(values: Array) -> Array:
    """A mask of the items that differ from the one before."""
    mask = np.ones(len(values), bool)
    mask[1:] = values[1:] != values[:-1]
    return mask


def run_sums(values: Array, offsets: Array) -> Array:
    """The sum of each run, empty ones included."""
    return np.diff(offsets_of(values)[offsets])


def gather(values: Array, starts: Array, lengths: Array) -> Array:
    """The runs `values[start : start + length]`, end to end."""
    if lengths.sum() <= 32 * len(lengths):  # short runs are quicker by the item than by the run
        return values[ranges(starts, lengths)]
    runs = pa.LargeListViewArray.from_arrays(starts, lengths, values)
    return numbers(runs.flatten())


def whole(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    if isinstance(column, pa.Array):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def numbers(column: pa.Array | pa.ChunkedArray) -> Array:
    return whole(column).to_numpy(zero_copy_only=False)


def lists(values: Array | pa.Array, offsets: Array) -> pa.ListArray:
    return pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), values)


def unlist(column: pa.Array | pa.ChunkedArray) -> tuple[pa.Array, Array]:
    """The values of a column of lists, and where each list starts among them."""
    array = whole(column)
    offsets = numbers(array.offsets).astype(np.int64)
    return array.values[offsets[0] : offsets[-1]], offsets - offsets[0]


def utf8(texts: pa.StringArray) -> tuple[Array, Array]:
    """The bytes of these strings, end to end, and where each one starts among them."""
    _, offset_buffer, data = texts.buffers()
    offsets = np.frombuffer(offset_buffer, np.int32, len(texts) + 1, 4 * texts.offset)
    return np.frombuffer(data or b"", np.uint8)[offsets[0] : offsets[-1]], offsets - offsets[0]


def strings(data: Array, offsets: Array) -> pa.StringArray:
    """The inverse of `utf8`."""
    buffers = [None, pa.py_buffer(offsets.astype(np.int32)), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.string(), len(offsets) - 1, buffers)


def code_points(data: Array) -> Array:
    """The characters of these UTF-8 bytes."""
    return np.frombuffer(str(data.data, "utf-8").encode("utf-32-le"), "<u4")


def mix(hashes: Array, seed: int) -> Array:
    """Fresh 64-bit hashes from old ones and a seed, by SplitMix64's finaliser."""
    x = hashes + np.uint64((seed + 1) * 0x9E3779B97F4A7C15 % 2**64)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))
