"""Where tokens and padding lie in the rows of a batch. There is no loop over rows or tokens."""

import functools
from typing import NamedTuple

import numpy as np

from tokenmill.arrays import Array


class Layout(NamedTuple):
    """The rows of one tensor of a batch. Each array has an entry for each row."""

    origin: Array  # where column 0 lies among the stored tokens
    start: Array  # the first column that holds a real token
    stop: Array  # one past the last such column
    first_label: Array  # the columns before this one have no label
    width: int

    def take(self, values: Array, extra: int = 0) -> Array:
        """Each row's stored tokens or flags, and `extra` more. Padding holds arbitrary values."""
        return take_runs(values, self.origin, self.width + extra)

    def outside(self, start: Array) -> Array | None:
        """A mask of the columns that are not from `start` up to `stop`, or None if none are."""
        width = self.width
        mask = ~columns_before(self.stop, width) if np.count_nonzero(self.stop - width) else None
        if not np.count_nonzero(start):
            return mask
        return columns_before(start, width) if mask is None else mask | columns_before(start, width)


class Padded(NamedTuple):
    """Windows that are padded to the same width: all that a view makes their tensors from."""

    tokens: Array
    flags: Array | None  # if the view needs them
    inputs: Layout
    labels: Layout  # the same as `inputs`, unless the labels have a width of their own
    spans: Array
    seeds: Array | None  # one for each row, if the view is random


def take_runs(values: Array, starts: Array, width: int) -> Array:
    """`values[start : start + width]` for each start, in one copy.

    >>> take_runs(np.arange(10), np.array([5, 1]), 3).tolist()
    [[5, 6, 7], [1, 2, 3]]
    """
    run = f"V{width * values.itemsize}"  # as one opaque item, a run is copied with no inner loop
    runs = np.ndarray(len(values) - width + 1, run, values, 0, values.strides)
    return runs[starts].view(values.dtype).reshape(len(starts), width)


def columns_before(limits: Array, width: int) -> Array:
    """`np.arange(width) < limits[:, None]`, but copied from one mask, which is quicker."""
    return take_runs(_true_then_false(width), width - limits, width)


@functools.lru_cache(64)
def _true_then_false(width: int) -> Array:
    return np.arange(2 * width) < width


def masked_fill(values: Array, mask: Array | None, filling: int) -> Array:
    """The values as int64, filled where the mask is true. An int64 array is changed in place."""
    values = values.astype(np.int64, copy=False)
    if mask is not None:
        np.copyto(values, filling, where=mask)
    return values


@functools.lru_cache(64)
def _row_of_ones(width: int) -> Array:
    return np.ones((1, width), np.int64)


def attention_mask(padding: Array | None, layout: Layout) -> Array:
    if padding is None:
        return _row_of_ones(layout.width).repeat(len(layout.stop), 0)  # quicker than filling
    mask = (~padding).astype(np.int64)
    mask[layout.start == layout.stop, -1] = 1  # attention over nothing at all can give NaN
    return mask
