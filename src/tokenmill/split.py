"""Gather the windows into splits: check that they are apart and not empty, and cap them."""

from itertools import accumulate, pairwise
from typing import get_args

from tokenmill.base.errors import InputError
from tokenmill.base.layout import Shard, Stream
from tokenmill.base.ledger import Tally
from tokenmill.base.params import Params
from tokenmill.base.params.windows import SplitName

Streams = list[tuple[Shard, dict[str, Stream]]]


def check_apart(streams: Streams) -> None:
    for shard, by_split in streams:
        for earlier, later in pairwise(by_split.values()):
            if earlier.end > later.start:
                raise AssertionError(f"two splits of {shard} share tokens: {by_split}")


def take_windows(
    streams: Streams, assigned: dict[str, Tally], params: Params
) -> tuple[list[dict[str, int]], dict[str, Tally]]:
    """How many of each stream's windows to export: under a cap, the first of each source."""
    taken: list[dict[str, int]] = [{} for _ in streams]
    tallies = {name: Tally("windows") for name in params.exported}
    for split in get_args(SplitName):
        sizes = {name: 0 for name, tally in assigned.items() if f"in {split}" in tally.notes}
        for shard, by_split in streams:
            if split in by_split:
                sizes[shard.source] += by_split[split].windows
        room = _quotas(sizes, split, params)
        for name, size in sizes.items():
            if not size:
                raise InputError(
                    f"source {name}: the {split} split has no window: its text is too little to "
                    "predict from, or all of it was dropped; see the summaries of tokenize and "
                    "window, and change what dropped it, or the split's size"
                )
            tallies[name].came += size
            tallies[name].drop("over split.limit", size - room[name])
        capped = {name for name, size in sizes.items() if room[name] < size}
        for (shard, by_split), takes in zip(streams, taken, strict=True):
            if split in by_split and (room[shard.source] or shard.source not in capped):
                takes[split] = min(by_split[split].windows, room[shard.source])
                room[shard.source] -= takes[split]
                tallies[shard.source].kept += takes[split]
                tallies[shard.source].note(f"in {split}", takes[split])
    return taken, tallies


def _quotas(sizes: dict[str, int], split: SplitName, params: Params) -> dict[str, int]:
    """Each source within its own limit, then all within the split's, in proportion."""
    own = {
        name: min(size, params.split.of(name).limit_of(split) or size)
        if "limit" in params.split.overrides.get(name, {})
        else size
        for name, size in sizes.items()
    }
    total, limit = sum(own.values()), params.split.limit_of(split)
    if limit is None or total <= limit:
        return own
    each = min(limit // len(own), 1)  # no source is left out while there is room for all
    spare, beyond = limit - each * len(own), total - each * len(own)
    ends = [0, *(end * spare // beyond for end in accumulate(n - each for n in own.values()))]
    return {name: each + b - a for name, (a, b) in zip(own, pairwise(ends), strict=True)}
