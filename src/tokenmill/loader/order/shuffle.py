"""Shuffles that are computed place by place, with no array as long as the data.

Saved states rely on every bit of this, so it uses integer arithmetic of its own and none of
NumPy's generators, whose streams may change.
"""

import numpy as np
from numpy.typing import ArrayLike

from tokenmill.arrays import Array, mix, offsets_of

ROUNDS = 6


def permute(places: Array, sizes: ArrayLike, keys: ArrayLike, inverse: bool = False) -> Array:
    """The item at each place of `range(size)`, shuffled by the key, or else each item's place.

    A Feistel network shuffles the smallest square that holds the range. What lands outside the
    range goes through again.

    >>> permute(np.arange(5), sizes=5, keys=1).tolist()
    [4, 2, 1, 3, 0]
    >>> permute(np.array([4, 2]), sizes=5, keys=1, inverse=True).tolist()
    [0, 1]
    """
    sizes, keys = _one_if_equal(np.asarray(sizes)), _one_if_equal(np.asarray(keys, np.uint64))
    side = np.ceil(np.sqrt(sizes)).astype(np.uint64)

    def hashed(half: Array, turn: int) -> Array:
        return (mix(keys, half + (turn << 32)) >> 32) * side >> 32

    def scrambled(half: Array, turn: int) -> Array:
        if side.size == np.size(keys) == 1 and side < len(
            half
        ):  # hash each possible half only once
            return hashed(np.arange(side.item(), dtype=np.uint64), turn).take(half.view(np.int64))
        return hashed(half, turn)

    def wrapped(total: Array) -> Array:
        return np.minimum(total, total - side)  # modulo side, as unsigned numbers wrap

    left, right = np.divmod(places.astype(np.uint64), side)
    for turn in range(ROUNDS):
        if inverse:
            left, right = wrapped(right + side - scrambled(left, ROUNDS - 1 - turn)), left
        else:
            left, right = right, wrapped(left + scrambled(right, turn))
    found = left * side + right
    if (outside := found >= sizes).any():
        sizes, keys = (np.broadcast_to(each, places.shape)[outside] for each in (sizes, keys))
        found[outside] = permute(found[outside], sizes, keys, inverse)
    return found.astype(np.int64)


def _one_if_equal(values: Array) -> Array:
    """The values as uint64, or only the first if all are equal, which is quicker to work with."""
    first = values.ravel()[:1]
    return (first if (values == first).all() else values).astype(np.uint64, copy=False)


def draw_with_replacement(places: Array, sizes: ArrayLike, keys: ArrayLike) -> Array:
    """Like `permute`, but each place gets its item by itself."""
    return (mix(keys, places) % np.asarray(sizes).astype(np.uint64)).astype(np.int64)


class BlockShuffle:
    """The shuffle of a stream, which can hold only a few row groups at a time.

    The row groups are shuffled and cut into blocks, and the windows are shuffled inside each block.
    That sequence is cut into lanes of equal length, and place p takes the next window of lane
    `p % lanes`. So each lane reads its own row groups, one block after another.
    """

    def __init__(
        self, key: int, group_starts: Array, group_tokens: Array, block_tokens: int, lanes: int
    ) -> None:
        self.key, self.group_starts, self.lanes = key, group_starts, lanes
        self.groups = permute(np.arange(len(group_tokens)), len(group_tokens), key)
        # Where each shuffled row group, each block and each lane starts in the sequence.
        self.starts = offsets_of(np.diff(group_starts)[self.groups])
        blocks = offsets_of(group_tokens[self.groups])[:-1] // block_tokens
        firsts, size = np.unique(blocks, return_index=True)[1], self.starts[-1]
        self.block_starts = np.append(self.starts[firsts], size)
        self.lane_starts = offsets_of((size - np.arange(lanes) - 1) // lanes + 1)

    def windows(self, places: Array, replacement: bool) -> Array:
        rounds, lanes = np.divmod(places, self.lanes)
        first, *block = self._blocks(slots := self.lane_starts[lanes] + rounds)
        slots = first + (draw_with_replacement if replacement else permute)(slots - first, *block)
        found = np.searchsorted(self.starts, slots, "right") - 1
        return self.group_starts[self.groups[found]] + slots - self.starts[found]

    def places(self, windows: Array) -> Array:
        """The inverse of `windows`, with no replacement."""
        groups = np.searchsorted(self.group_starts, windows, "right") - 1
        slots = self.starts[np.argsort(self.groups)[groups]] + windows - self.group_starts[groups]
        first, sizes, keys = self._blocks(slots)
        slots = first + permute(slots - first, sizes, keys, inverse=True)
        lanes = np.searchsorted(self.lane_starts, slots, "right") - 1
        return (slots - self.lane_starts[lanes]) * self.lanes + lanes

    def _blocks(self, slots: Array) -> tuple[Array, Array, Array]:
        """The start, the size and the key of the block at each slot of the sequence."""
        block = np.searchsorted(self.block_starts, slots, "right") - 1
        first = self.block_starts[block]
        return first, self.block_starts[block + 1] - first, mix(self.key, block)
