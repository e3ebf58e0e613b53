"""Hold out records by a seeded hash of their keys, so that equal keys share a split."""

from collections.abc import Callable, Iterable

import numpy as np

from tokenmill.arrays import Array, mix
from tokenmill.format import TEST
from tokenmill.pipeline.assign.table import Sizes
from tokenmill.pipeline.hashing.sets import nth_lowest


def split_by_hash(
    shards: Callable[[], Iterable[tuple[Array, Array]]], sizes: Sizes, seed: int
) -> None:
    """Hold out records of one source. `shards()` yields each shard's splits, to set, and keys.

    >>> split = np.zeros(4, np.int8)
    >>> split_by_hash(lambda: [(split, np.array([7, 8, 9, 7]))], {TEST: 1}, seed=0)
    >>> split.tolist()
    [2, 0, 0, 2]
    """
    last_draws = {}
    for held, size in sizes.items():
        if isinstance(size, int):
            last_draws[held] = nth_lowest(size, (_draws(mix(k, seed), held) for _, k in shards()))
        else:
            last_draws[held] = np.uint64(size * 2**64)
    for split, keys in shards():
        hashes = mix(keys, seed)
        for held, last in last_draws.items():
            split[_draws(hashes, held) <= last] = held


def _draws(hashes: Array, held: int) -> Array:
    """Test takes the lowest hashes and valid the highest, so neither moves when the other grows."""
    return hashes if held == TEST else ~hashes
