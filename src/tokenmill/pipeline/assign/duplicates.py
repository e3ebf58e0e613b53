"""Decide which copy of a record stays, and list the others. originals.py finds the copies."""

from collections import Counter
from functools import partial

import numpy as np

from tokenmill.arrays import Array
from tokenmill.format import TEST, TRAIN, VALID
from tokenmill.params import Params
from tokenmill.pipeline.assign.originals import NONE, find_originals
from tokenmill.pipeline.assign.table import SplitTable, Unwanted
from tokenmill.shards.excerpts import EXCERPTS_PER_REASON, excerpts_of
from tokenmill.shards.outputs import Shard
from tokenmill.shards.records import LEFT_OUT, RecordFiles, read_records

# Of some copies, the first of those with the lowest rank stays. These are the ranks of records that
# must stay in any case. One that may be dropped has the next number, which is odd.
READY_MADE_RANK = 0
RANKS = {TEST: 2, VALID: 4, TRAIN: 6}


def exact_duplicates(table: SplitTable, sources: set[str], params: Params) -> Unwanted:
    """The records of `sources` whose text is also in a record that stays."""
    return _duplicates(table, "duplicates", sources, table.shards, None, params)


def near_duplicates(table: SplitTable, sources: set[str], params: Params) -> Unwanted:
    """The same for similar text. Only `sources` have signatures, so only they are compared."""
    shards = [shard for shard in table.shards if shard.source in sources]
    threshold = params.clean.near_threshold
    return _duplicates(table, "near-duplicates", sources, shards, threshold, params)


def _duplicates(
    table: SplitTable,
    reason: str,
    sources: set[str],
    compared: list[Shard],
    threshold: float | None,
    params: Params,
) -> Unwanted:
    found, listed = Unwanted(reason, table.empty_mask(), [], []), Counter[str]()
    ranks = _ranks(table, sources)
    for shard, originals in find_originals(reason, table, compared, ranks, threshold, params):
        rows = table.rows_in(shard)
        found.rows[rows] = dropped = (originals != NONE) & (ranks[rows] % 2 == 1)
        if dropped.any() and listed[shard.source] < EXCERPTS_PER_REASON:
            first = np.flatnonzero(dropped)[:EXCERPTS_PER_REASON]
            records = read_records(RecordFiles.of(shard), rows=first)
            detail = partial(_match, table, originals[first])
            excerpts = excerpts_of(records, dropped[first], reason, detail)
            found.excerpts.append((shard.source, excerpts))
            listed[shard.source] += int(dropped.sum())
    table.spread_over_slices(found.rows)
    return found


def _match(table: SplitTable, originals: Array, row: int) -> str:
    return f"matches {table.place(originals[row])}"


def _ranks(table: SplitTable, sources: set[str]) -> Array:
    """Each row's rank, or NONE if it is not compared. Only records of `sources` may be dropped."""
    ranks = np.full(len(table.split), NONE, np.int8)
    for shard, rows in table.by_shard():
        if shard.split == "train":
            for split, rank in RANKS.items():
                ranks[rows][table.split[rows] == split] = rank + (shard.source in sources)
        elif shard.split != "predict":
            ranks[rows][table.split[rows] != LEFT_OUT] = READY_MADE_RANK
    for (
        rows
    ) in table.cut_records():  # a split could lose all its text with one, unless it is a copy
        may_drop = table.is_copy[rows.start] and ranks[rows.start] % 2
        ranks[rows.start] = RANKS[max(table.splits_of_record(rows))] + may_drop
    for rows in table.sliced_records:  # the first slice has the hashes of the whole record
        ranks[rows.start + 1 : rows.stop] = NONE
    return ranks
