"""Which window a draw gets. Each source is read in passes, each with a shuffle of its own."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tokenmill.arrays import Array, mix, offsets_of, places_by_value
from tokenmill.format import fingerprint
from tokenmill.loader.order.mixture import Draws, Mixture
from tokenmill.loader.order.shuffle import BlockShuffle, draw_with_replacement, permute
from tokenmill.loader.storage.split import SplitIndex


@dataclass(frozen=True, eq=False, kw_only=True)
class PassOptions:
    seed: int
    shuffle: bool
    replacement: bool
    subset: float
    streaming: bool  # whether the shuffle is a BlockShuffle
    lanes: Array  # of each source; 1 unless it is
    turns: bool  # whether the lanes of a mixture take turns. Then all sources have the same number


def _source_keys(split: SplitIndex, seed: int) -> Array:
    # By name, so that a source keeps its order when others are added.
    digests = [fingerprint([str(seed), name]) for name in split.sources]
    return np.array([int(digest[:16], 16) for digest in digests], np.uint64)


def window_seeds(split: SplitIndex, seed: int, passes: Array | int, windows: Array) -> Array:
    """A seed for each window, from the run's seed, its number in its source, and the pass.

    A held-out window has the same seed in each pass, so that evaluations can be compared.
    """
    source = split.source_of(windows)
    keys = mix(~_source_keys(split, seed)[source], passes * (split.name == "train"))
    return mix(keys, windows - split.source_starts[source])


class Subset:
    """A seeded share of each source, spread evenly over its row groups.

    Each row group gives the first windows of a shuffle of its own. A larger share takes no fewer
    from any row group, so it holds the smaller one. The chosen windows are numbered from 0.
    """

    def __init__(self, split: SplitIndex, share: float, seed: int) -> None:
        self.split, self.is_all, self.group_starts = split, share == 1, split.group_starts
        if self.is_all:
            return
        self._sizes, keys, counts = np.diff(split.group_starts), [], []
        source_keys = _source_keys(split, ~seed)  # no shuffle has a negative seed
        for key, sizes in zip(source_keys, split.by_source(self._sizes), strict=True):
            keys.append(mix(key, np.arange(len(sizes))))
            # Chance decides which row groups round up, or a small subset would take the first.
            groups = Mixture(sizes, owed=((keys[-1] >> 32) + 0.5) / 2**32 - 0.5)
            counts.append(
                groups.counts(max(round(share * sizes.sum()), 1)) if sizes.any() else sizes
            )
        self._keys, self.group_starts = np.concatenate(keys), offsets_of(np.concatenate(counts))

    def windows(self, numbers: Array) -> Array:
        if self.is_all:
            return numbers
        groups = np.searchsorted(self.group_starts, numbers, "right") - 1
        places = numbers - self.group_starts[groups]
        inside = permute(places, self._sizes[groups], self._keys[groups])
        return self.split.group_starts[groups] + inside

    def numbers(self, windows: Array) -> Array:
        """The inverse of `windows`, with -1 for a window that is not chosen."""
        if self.is_all:
            return windows
        groups = self.split.group_of(windows)
        inside = windows - self.split.group_starts[groups]
        places = permute(inside, self._sizes[groups], self._keys[groups], inverse=True)
        numbers = self.group_starts[groups] + places
        return np.where(numbers < self.group_starts[groups + 1], numbers, -1)


class Passes:
    """A source's cursor, divided by the source's size, gives a pass and a place in that pass."""

    def __init__(self, split: SplitIndex, options: PassOptions) -> None:
        self.split, self.options = split, options
        self.subset = Subset(split, options.subset, options.seed)
        self._starts = self.subset.group_starts[split.source_groups]
        self.sizes = np.diff(self._starts)
        self._keys = _source_keys(split, options.seed)
        self._shuffles: dict[int, BlockShuffle] = {}  # each source's latest

    def windows(self, draws: Draws) -> Array:
        options, (sources, cursors) = self.options, draws
        sizes = self.sizes[sources]
        passes, places = np.divmod(cursors, sizes)
        keys, numbers = mix(self._keys[sources], passes), self._starts[sources]
        in_blocks = self._in_blocks[sources]
        if not options.shuffle:
            numbers += places
        elif not in_blocks.all():
            shuffle = draw_with_replacement if options.replacement else permute
            numbers += shuffle(places, sizes, keys)
        streamed = np.flatnonzero(in_blocks)
        for key, part in places_by_value(keys[streamed]):
            own = streamed[part]
            blocks = self._block_shuffle(int(sources[own[0]]), key)
            numbers[own] = blocks.windows(places[own], options.replacement)
        return self.subset.windows(numbers)

    def places(self, source: int, pass_number: int, numbers: Array) -> Array:
        """The place in a pass of each of a source's windows, given their numbers in the subset."""
        key, own = int(mix(self._keys[source], pass_number)[0]), numbers - self._starts[source]
        if self._in_blocks[source]:
            return self._block_shuffle(source, key).places(numbers)
        return permute(own, self.sizes[source], key, inverse=True) if self.options.shuffle else own

    @cached_property
    def _in_blocks(self) -> Array:
        # A small source is shuffled whole, unless lanes can divide its row groups among the ranks.
        divided = (self.options.lanes > 1) & (np.diff(self.split.source_groups) > 1)
        return (divided | ~self.split.fits_one_block()) & self.options.streaming

    def _block_shuffle(self, source: int, key: int) -> BlockShuffle:
        if source not in self._shuffles or self._shuffles[source].key != key:
            low, high = self.split.source_groups[source : source + 2]
            starts = self.subset.group_starts[low : high + 1]
            tokens = self.split.group_tokens[low:high]
            lanes = int(self.options.lanes[source])
            block = max(self.split.block_tokens // lanes, 1)
            self._shuffles[source] = BlockShuffle(key, starts, tokens, block, lanes)
        return self._shuffles[source]
