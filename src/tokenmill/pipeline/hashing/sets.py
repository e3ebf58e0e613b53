"""Set operations on long arrays of hashes, in little memory."""

from collections.abc import Iterable

import numpy as np

from tokenmill.arrays import Array, run_starts

PARTS = 16  # the hashes are sorted in so many parts, to bound the temporaries
BLOCK = 1 << 18  # and are otherwise handled so many at a time


def distinct(values: Array) -> Array:
    ordered = np.sort(values)
    return ordered[run_starts(ordered)]


def count_distinct(ordered: Array) -> int:
    """Equal values must lie together."""
    return int(np.count_nonzero(run_starts(ordered)))


def sorted_together(parts: Iterable[Array]) -> Array:
    """The hashes of all parts in one sorted array."""
    hashes = np.concatenate([np.zeros(0, np.uint64), *parts])
    hashes.sort()
    return hashes


def count_distinct_up_to(limit: int, parts: Iterable[Array]) -> int:
    """How many different hashes the parts have, or `limit` as soon as that many have come."""
    seen = np.zeros(0, np.uint64)
    for part in parts:
        if len(seen := distinct(np.concatenate([seen, part]))) >= limit:
            return limit
    return len(seen)


def nth_lowest(n: int, parts: Iterable[Array]) -> np.uint64:
    """The n-th lowest of the different hashes in the parts, or the highest if there are fewer.

    >>> int(nth_lowest(2, np.array([[9, 3], [3, 5]], np.uint64)))
    5
    """
    lowest = np.zeros(0, np.uint64)
    for part in parts:
        lower = part[part < lowest[-1]] if len(lowest) == n else part
        lowest = distinct(np.concatenate([lowest, lower]))[:n]
    return lowest[-1]


def first_places(*columns: Array) -> Array:
    """For each hash of the columns, laid end to end, the place at which that hash comes first.

    >>> first_places(np.array([7, 8, 7]), np.array([8, 9])).tolist()
    [0, 1, 0, 1, 4]
    """
    part_of = np.concatenate([column.astype(np.uint8) % PARTS for column in columns])
    firsts = np.empty(len(part_of), np.min_scalar_type(len(part_of)))
    borders = np.cumsum([len(column) for column in columns])[:-1]
    for part in range(PARTS):
        chosen = part_of == part
        masks = np.split(chosen, borders)
        values = np.concatenate([c[mask] for c, mask in zip(columns, masks, strict=True)])
        order = np.argsort(values)
        places, runs = np.flatnonzero(chosen)[order], np.flatnonzero(run_starts(values[order]))
        lowest = np.minimum.reduceat(places, runs)
        firsts[places] = np.repeat(lowest, np.diff(runs, append=len(places)))
    return firsts


def comes_first(firsts: Array) -> Array:
    """Given `first_places`, a mask of the hashes that have not come before."""
    return firsts == np.arange(len(firsts), dtype=firsts.dtype)


def find_repeats(keys: Array) -> tuple[Array, Array]:
    """The indices of the keys that have come before, and the index at which each came first."""
    firsts = first_places(keys)
    later = np.flatnonzero(~comes_first(firsts))
    return later, firsts[later]


def more_often_than(limit: int, ordered: Array) -> Array:
    """The values that come more than `limit` times in a sorted array. The limit is at least 1."""
    return distinct(ordered[limit:][ordered[limit:] == ordered[:-limit]])


def among(values: Array, ordered: Array) -> Array:
    """A mask of the values that are in the sorted array `ordered`."""
    found = np.zeros(len(values), bool)
    for start in range(0, len(values) if len(ordered) else 0, BLOCK):
        part = values[start : start + BLOCK]
        # In a long array, a search for ascending values stays in the CPU's cache.
        order = np.argsort(part) if len(ordered) > 64 else np.arange(len(part))
        places = np.minimum(np.searchsorted(ordered, part[order]), len(ordered) - 1)
        found[start + order] = ordered[places] == part[order]
    return found
