"""Count each split's records, and report the held-out ones that an earlier split also has.

Only the hashes of the held-out records are held in memory. Those of train are looked up in them,
a few shards at a time.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from itertools import combinations
from typing import NamedTuple

import numpy as np

from tokenmill.arrays import Array
from tokenmill.format import SPLITS, TEST, TRAIN, VALID
from tokenmill.params import Params
from tokenmill.pipeline.assign.cuts import get_cuts
from tokenmill.pipeline.assign.prompts import Prompts
from tokenmill.pipeline.assign.table import SplitTable
from tokenmill.pipeline.hashing.sets import among, sorted_together
from tokenmill.shards.ledger import IN_SPLIT, OVERLAP, Shared, Tally
from tokenmill.shards.records import LEFT_OUT

EARLIER, HELD_OUT = (TRAIN, VALID), (VALID, TEST)
BATCH_HASHES = 1 << 20
# How many records overlap, by their source, the earlier split, and their own split.
Overlaps = Counter[tuple[str, int, int]]


class Hashes(NamedTuple):
    """Those of some records of one source and one split."""

    source: str
    split: int
    columns: list[Array]  # one, or two for the sides of pairs; 0 stands for no value


# Yields the hashes of all records that are in the splits given.
ReadHashes = Callable[[Iterable[int]], Iterator[Hashes]]


def count_splits(table: SplitTable, tallies: dict[str, Tally]) -> None:
    for shard, rows in table.by_shard():
        tallies[shard.source].kept += int(np.count_nonzero(table.split[rows] != LEFT_OUT))
        for split, count in sorted(table.counts(rows).items()):
            tallies[shard.source].note(IN_SPLIT.format(split=SPLITS[split]), count)


def report_overlap(
    table: SplitTable, prompts: Prompts, tallies: dict[str, Tally], params: Params
) -> None:
    """Note how many records of valid and test share something with one of an earlier split."""

    def note(what: Shared, overlaps: Overlaps, sources: Iterable[str]) -> None:
        for name in sources:
            for earlier, held in combinations((TRAIN, VALID, TEST), 2):
                text = OVERLAP.format(split=SPLITS[held], what=what, earlier=SPLITS[earlier])
                tallies[name].note(text, overlaps[name, earlier, held])

    if not table.is_split_by_text:
        note("text", _same_text(table), tallies)
    units = {name: params.clean.of(name).unit for name in tallies if name not in prompts.rows}
    if len(set(units.values())) > 1:
        note("document in another unit", _same_document(table, units), units)
    if any(source.group for source in params.exported.values()):
        note("group", _same_values(partial(_column, table, "group", table.empty_mask())), tallies)
    if pairs := prompts.two_sided:
        sides = [prompts.prompts(), prompts.targets()]
        note("source or target", _same_values(partial(_of_prompts, prompts, sides)), pairs)
    if others := prompts.rows.keys() - pairs:
        note("prompt", _same_values(partial(_of_prompts, prompts, [prompts.prompts()])), others)


def _column(
    table: SplitTable, name: str, skipped: Array, splits: Iterable[int]
) -> Iterator[Hashes]:
    for shard, rows in table.by_shard():
        values = table.columns.read(name, shard)
        for split in splits:
            wanted = (table.split[rows] == split) & ~skipped[rows]
            yield Hashes(shard.source, split, [values[wanted]])


def _of_prompts(prompts: Prompts, columns: list[Array], splits: Iterable[int]) -> Iterator[Hashes]:
    table = prompts.table
    for name, own in prompts.rows.items():
        shift = own.start - table.rows_of(name).start
        for _, rows in table.by_shard(table.shards_of(name)):
            values = [column[rows.start + shift : rows.stop + shift] for column in columns]
            for split in splits:
                yield Hashes(name, split, [side[table.split[rows] == split] for side in values])


def _same_values(read: ReadHashes) -> Overlaps:
    """Records overlap if any of their columns hold the same value."""
    held_out = list(read(HELD_OUT))
    return _count(held_out, _also_in(read(EARLIER), held_out))


def _also_in(earlier: Iterable[Hashes], held_out: list[Hashes]) -> dict[int, Array]:
    """For train and for valid, those of the held-out hashes that it has too, sorted."""
    wanted = sorted_together(column for part in held_out for column in part.columns)
    wanted = wanted[np.searchsorted(wanted, np.uint64(0), "right") :]
    found = {split: np.zeros(len(wanted), bool) for split in EARLIER}
    for split, hashes in _in_sorted_batches(earlier) if len(wanted) else []:
        places = np.minimum(np.searchsorted(wanted, hashes), len(wanted) - 1)
        found[split][places[wanted[places] == hashes]] = True
    return {split: wanted[mask] for split, mask in found.items()}


def _in_sorted_batches(parts: Iterable[Hashes]) -> Iterator[tuple[int, Array]]:
    """A search for many hashes in order stays in the CPU's cache, and is several times faster."""
    waiting: dict[int, list[Array]] = defaultdict(list)
    counts = Counter[int]()
    for _, split, columns in parts:
        waiting[split] += columns
        counts[split] += sum(map(len, columns))
        if counts[split] >= BATCH_HASHES:
            yield split, sorted_together(waiting.pop(split))
            del counts[split]
    yield from ((split, sorted_together(columns)) for split, columns in waiting.items())


def _count(held_out: list[Hashes], shared: dict[int, Array]) -> Overlaps:
    overlaps: Overlaps = Counter()
    for source, held, columns in held_out:
        for earlier in range(held):
            found = np.logical_or.reduce([among(column, shared[earlier]) for column in columns])
            overlaps[source, earlier, held] += int(np.count_nonzero(found))
    return overlaps


def _same_document(table: SplitTable, units: Mapping[str, str]) -> Overlaps:
    """A held-out record overlaps if a source with another `clean.unit` has any of its document in
    the earlier split. Such copies have no records in common, and cannot be cut alike."""

    def read(sources: set[str], splits: Iterable[int]) -> Iterator[Hashes]:
        for shard, rows in table.by_shard(s for s in table.shards if s.source in sources):
            keys = table.document_keys(shard, units[shard.source])
            for split in splits:
                yield Hashes(shard.source, split, [keys[table.in_split(split, rows)]])

    overlaps: Overlaps = Counter()
    for unit in set(units.values()):
        own = {name for name in units if units[name] == unit}
        held_out = list(read(own, HELD_OUT))
        overlaps += _count(held_out, _also_in(read(units.keys() - own, EARLIER), held_out))
    return overlaps


def _same_text(table: SplitTable) -> Overlaps:
    """The same for whole texts. Of a record that lies in several splits, the part in a later one
    overlaps only if a copy has some of that very part in the earlier one."""
    read_uncut = partial(_column, table, "key", table.in_several_splits())
    if not (records := table.cut_records()):
        return _same_values(read_uncut)
    keys = table.take("key", np.array([rows.start for rows in records]))
    cuts = list(zip(records, keys.tolist(), get_cuts(table, records), strict=True))
    held_out = list(read_uncut(HELD_OUT))
    shared = _also_in(read_uncut(EARLIER), [*held_out, Hashes("", TEST, [keys])])

    overlaps: Overlaps = Counter()
    for earlier in EARLIER:
        # For each key of a cut record, the character up to which `earlier` has that text.
        reach = dict.fromkeys(keys[among(keys, shared[earlier])].tolist(), math.inf)
        for _, key, cut in cuts:
            if cut[earlier] < cut[earlier + 1]:
                reach[key] = max(reach.get(key, 0), cut[earlier + 1])
        shared[earlier] = sorted_together([shared[earlier], np.array(list(reach), np.uint64)])
        for rows, key, cut in cuts:
            for held in range(earlier + 1, TEST + 1):
                if cut[held] < min(cut[held + 1], reach.get(key, -math.inf)):
                    source = table.locate(rows.start)[0].source
                    overlaps[source, earlier, held] += table.splits_of_record(rows).count(held)
    return overlaps + _count(held_out, shared)
