"""Hold out records by a seeded hash of their keys, but so that each label gets its share.

This is iterative stratification (Sechidis et al. 2011), a label at a time. The rarest goes first,
because the groups that it holds out may have other labels too, which can better make up for that.
"""

from typing import NamedTuple

import msgspec
import numpy as np

from tokenmill.arrays import Array, mix, numbers, offsets_of, ranges, unlist
from tokenmill.format import TEST, TRAIN
from tokenmill.pipeline.assign.table import Sizes
from tokenmill.shards.folders import CLEANED
from tokenmill.shards.outputs import Shard
from tokenmill.shards.tables import read_table

UNDECIDED = -1


class Labels(NamedTuple):
    """An item for each label of each record."""

    rows: Array
    codes: Array  # the label's place among all labels, in alphabetical order

    def count_missing(self, has_record: Array) -> int:
        """How many labels none of the records in the mask has."""
        return int(np.count_nonzero(np.bincount(self.codes, has_record[self.rows]) == 0))


def read_labels(shards: list[Shard], column: int) -> Labels:
    """The labels in the kept column with this number. An empty list is a label of its own."""
    code_of: dict[str, int] = {}
    counts, codes = [], []
    for shard in shards:
        cells, offsets = unlist(read_table(shard.under(CLEANED), ["kept"])["kept"])
        encoded = cells.take(offsets[:-1] + column).dictionary_encode()
        names = [_names(cell) for cell in encoded.dictionary.to_pylist()]
        own = np.array([code_of.setdefault(n, len(code_of)) for cell in names for n in cell], int)
        lengths, cell = np.array(list(map(len, names)), int), numbers(encoded.indices)
        counts.append(lengths[cell])
        codes.append(own[ranges(offsets_of(lengths)[cell], lengths[cell])])
    alphabetical = np.argsort([code_of[name] for name in sorted(code_of)])
    rows = np.repeat(np.arange(sum(map(len, counts))), np.concatenate(counts))
    return Labels(rows, alphabetical[np.concatenate(codes)])


def _names(cell: str) -> set[str]:
    value = msgspec.json.decode(cell)
    return set(map(str, value if isinstance(value, list) else [value])) or {""}


def split_by_label(keys: Array, labels: Labels, sizes: Sizes, seed: int) -> Array:
    """Records with equal keys are a group, and share a split.

    >>> labels = Labels(rows=np.arange(8), codes=np.array([0, 0, 0, 0, 1, 1, 1, 1]))
    >>> split_by_label(np.arange(8), labels, {TEST: 0.25}, seed=0).tolist()
    [0, 2, 0, 0, 0, 0, 0, 2]
    """
    draws, group_of = np.unique(mix(keys, seed), return_inverse=True)
    # For each label, its groups in the order of their draws, and how many records of it each has.
    pairs, records = np.unique(
        labels.codes * len(draws) + group_of[labels.rows], return_counts=True
    )
    totals = np.bincount(labels.codes)
    borders = np.searchsorted(pairs, np.arange(len(totals) + 1) * len(draws))
    enough = np.diff(borders) > len(sizes)  # groups for every split
    quotas = {held: _quotas(totals, enough, size, len(draws)) for held, size in sizes.items()}

    split = np.full(len(draws), UNDECIDED, np.int8)
    for label in np.argsort(totals, kind="stable").tolist():
        own = slice(borders[label], borders[label + 1])
        groups, wanted = pairs[own] % len(draws), {s: int(quotas[s][label]) for s in sizes}
        split[groups] = _decide(split[groups], records[own], wanted)
    return split[group_of]


def _quotas(totals: Array, enough: Array, size: int | float, groups: int) -> Array:
    """How many records of each label a split gets: the label's share, rounded up or down.

    Labels that would get none are rounded up first, if they are in the mask `enough`.

    >>> _quotas(np.array([1000, 96, 4]), np.array([True, True, True]), 0.05, 1100).tolist()
    [50, 4, 1]
    """
    exact = np.round(totals * (size / groups if isinstance(size, int) else size), 6)
    quotas = exact.astype(int)
    is_rare = enough & (quotas == 0)
    total = round(exact.sum())
    spare = total - quotas.sum()
    if isinstance(size, float):  # rare labels may add a tenth to a share
        spare = np.clip(is_rare.sum(), spare, spare + total // 10)
    order = np.lexsort((quotas - exact, ~is_rare, ~enough))
    quotas[order[(quotas < exact)[order]][:spare]] += 1
    return quotas


def _decide(split: Array, records: Array, quotas: dict[int, int]) -> Array:
    """Give a split to each of one label's groups that has none yet. Train keeps at least one."""
    if TRAIN not in split and UNDECIDED in split:
        split[np.argmax(records * (split == UNDECIDED))] = TRAIN
    for held, quota in quotas.items():
        # As in by_hash.py, test takes the lowest draws and valid the highest.
        free = np.flatnonzero(split == UNDECIDED)[:: 1 if held == TEST else -1]
        missing = quota - records[split == held].sum()
        while len(fitting := free[records[free] <= missing]):
            taken = fitting[np.cumsum(records[fitting]) <= missing]
            split[taken], missing = held, missing - records[taken].sum()
            free = free[split[free] == UNDECIDED]
        if missing > 0 and len(free):  # each group that is left has more than is missing
            smallest = free[np.argmin(records[free])]
            is_nearer = records[smallest] < 2 * missing
            if is_nearer or (missing == quota and 3 * records[smallest] <= records.sum()):
                split[smallest] = held
    return np.where(split == UNDECIDED, TRAIN, split)
