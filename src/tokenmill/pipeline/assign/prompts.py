"""Give the replies to one prompt, and the translations of one sentence, the same key.

A prompt is a record's first user turn, or a pair's source side. If too many records have it, as
with "Hi", they could not be held out together. Their prompt then takes in the next user turn, and
so on. A record whose longest prompt is still too common keeps its own key.
"""

import math
from collections.abc import Iterator

import numpy as np

from tokenmill.arrays import Array, numbers, offsets_of, unlist
from tokenmill.params import Params
from tokenmill.pipeline.assign.table import SplitTable
from tokenmill.pipeline.hashing.sets import (
    among,
    comes_first,
    count_distinct,
    first_places,
    more_often_than,
)
from tokenmill.shards.folders import CLEANED
from tokenmill.shards.tables import read_table

MOST_TRANSLATIONS = 32  # a target that more pairs of one source have is a label


class Prompts:
    """The prompts and targets of all sources that are not plain text.

    Each method returns an item for each record of those sources, and `rows` says where each
    source's lie. What is too common in one source is so in all, so that copies get the same key.
    """

    def __init__(self, table: SplitTable, params: Params) -> None:
        self.table = table
        names = [name for name, source in params.exported.items() if not source.traits.plain_text]
        offsets = offsets_of([len(table.split[table.rows_of(name)]) for name in names]).tolist()
        self.rows = dict(zip(names, map(slice, offsets, offsets[1:]), strict=True))
        self.two_sided = {name for name in names if params.sources[name].traits.two_sided}
        self._is_first_copy = np.zeros(offsets[-1], bool)  # copies count once
        for name, rows in self.rows.items():
            self._is_first_copy[rows] = comes_first(first_places(self._column("key", name)))

        self._common = np.zeros(1, np.uint64)  # 0 stands for no prompt
        # Each round makes the prompts longer that were too common in the round before.
        while len(found := self._too_common(self._prompt_keys())):
            self._common = np.union1d(self._common, found)

    def splits(self) -> Array:
        return np.concatenate([self.table.split[self.table.rows_of(name)] for name in self.rows])

    def prompts(self) -> Array:
        """Each record's shortest prompt that is not too common, or else its longest."""
        chosen = [np.zeros(0, np.uint64)]
        for shard in (shard for name in self.rows for shard in self.table.shards_of(name)):
            values, offsets = unlist(read_table(shard.under(CLEANED), ["prompts"])["prompts"])
            usable = ~among(prompts := numbers(values), self._common)
            usable[offsets[1:] - 1] = True
            places = np.flatnonzero(usable)
            chosen.append(prompts[places[np.searchsorted(places, offsets[:-1])]])
        return np.concatenate(chosen)

    def targets(self) -> Array:
        """Each pair's target, or 0 if it is a label: every label must be free to be in train."""
        targets = np.zeros(len(self._is_first_copy), np.uint64)
        for name in self.two_sided:
            targets[self.rows[name]] = self._column("target", name)
        labels = [np.zeros(0, np.uint64)]
        for ordered, different in self._sorted_by_source(targets):
            # Labels are few and come often. A sentence has few translations, and is one of many.
            labels.append(more_often_than(np.clip(different // 10, 2, MOST_TRANSLATIONS), ordered))
        targets[among(targets, np.sort(np.concatenate(labels)))] = 0
        return targets

    def keys(self) -> dict[str, Array]:
        """By source, keys that are the same for records that must share a split."""
        keys = self._prompt_keys()
        if self.two_sided:
            linked = _lowest_in_chain(keys, _chains(keys, self.targets()))
            # Sentences such as "Yes." can chain so many pairs that they cannot stay together.
            np.copyto(keys, linked, where=~among(linked, self._too_common(linked)))
        return {name: keys[rows] for name, rows in self.rows.items()}

    def _prompt_keys(self) -> Array:
        keys = self.prompts()
        for name, rows in self.rows.items():
            if (is_common := among(keys[rows], self._common)).any():
                np.copyto(keys[rows], self._column("key", name), where=is_common)
        return keys

    def _too_common(self, keys: Array) -> Array:
        found = [np.zeros(0, np.uint64)]
        for ordered, different in self._sorted_by_source(keys):
            found.append(more_often_than(largest_group(len(ordered), different), ordered))
        return np.setdiff1d(np.concatenate(found), self._common)

    def _sorted_by_source(self, values: Array) -> Iterator[tuple[Array, int]]:
        """For each source, the sorted values of its distinct records, and how many differ."""
        for rows in self.rows.values():
            ordered = values[rows][self._is_first_copy[rows]]
            ordered.sort()
            yield ordered, count_distinct(ordered)

    def _column(self, name: str, source: str) -> Array:
        return self.table.columns.joined(name, self.table.shards_of(source))


def largest_group(records: int, groups: int) -> int:
    """The most records of a source that may be held out as one, without upsetting its shares.

    That is the square root of their number. Where all groups are large, as with 100 samples for
    each of 30 prompts, it is four times their mean size, but no more than a tenth of the source.

    >>> largest_group(10_000, 7_000), largest_group(3_000, 30), largest_group(3_000, 2)
    (100, 300, 300)
    """
    return max(math.isqrt(records), min(4 * records // groups, records // 10))


def _chains(sources: Array, targets: Array) -> Array:
    """For each row, the first row that a chain of equal sides leads to. A target of 0 is none.

    >>> _chains(np.array([5, 6, 4, 3]), np.array([6, 7, 7, 0])).tolist()
    [0, 0, 0, 3]
    """
    count = len(sources)
    np.copyto(targets, sources, where=targets == 0)
    links = first_places(sources, targets).reshape(2, count)
    links %= count  # for each side of each row, the first row that has it
    del targets

    # Each row points at the first row of its chain so far. Join linked chains until none are left.
    first = np.arange(count, dtype=links.dtype)
    while any((first != first[link]).any() for link in links):
        for link in links:
            _join(first, first[link])
    return first


def _join(first: Array, theirs: Array) -> None:
    np.minimum.at(first, np.maximum(first, theirs), np.minimum(first, theirs))
    while (first != first[first]).any():
        first[:] = first[first]


def _lowest_in_chain(keys: Array, chains: Array) -> Array:
    """A key for each chain that does not depend on the order of its rows."""
    lowest = keys.copy()
    np.minimum.at(lowest, chains, keys)
    return lowest[chains]
