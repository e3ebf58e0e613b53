"""A rank's coming steps, in chunks whose tokens are fetched at once."""

import itertools
from collections import deque
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from tokenmill.arrays import Array, offsets_of, run_starts, run_sums
from tokenmill.loader.batcher import Batcher
from tokenmill.loader.order.plan import StepPlan
from tokenmill.loader.order.run import Run
from tokenmill.loader.sampler import Step
from tokenmill.loader.storage.store import DrawnWindows

CHUNK_WINDOWS = 1 << 14
CHUNK_TOKENS = 1 << 22  # in a stream, which must hold their row groups
PREFETCH_CHUNKS = 3  # more than a shuffle block, or the stream's threads would idle
NEARBY_SHARES = 4  # a rank whose lanes vary from step to step holds so many times its share


class Chunk(NamedTuple):
    steps: Iterator[Step]  # made one by one, for the same reason as in ProgressByStep
    drawn: DrawnWindows
    sizes: Array  # the rank's rows in each step


def chunks_of(run: Run, batcher: Batcher, rank: int, world_size: int) -> Iterator[Chunk]:
    """The chunks up to the epoch's end, or without end."""
    plan, view = run.plan, batcher.view
    if not batcher.stream:
        return _chunks(run, rank, world_size, view.needs_seeds, CHUNK_WINDOWS)
    pool = _pool_tokens(plan) if plan.widths else 0
    # The lengths of all ranks' windows are looked up a few pools before `step_targets` needs them.
    all_tokens = _lane_tokens(plan, 1) + (1 + PREFETCH_CHUNKS) * pool
    batcher.stream.set_limits(_lane_tokens(plan, world_size) + pool, all_tokens)
    # A rank uses only part of each row group in a subset, or if several ranks share a lane.
    options = plan.picker.options
    part = options.subset * min(options.lanes.max() / world_size, 1)
    size = min(max(int(CHUNK_TOKENS * part) // view.context_length, 1), CHUNK_WINDOWS)
    chunks = _chunks(run, rank, world_size, view.needs_seeds, size)
    return _prefetched(chunks, batcher, PREFETCH_CHUNKS * size)


def _chunks(run: Run, rank: int, world_size: int, with_seeds: bool, size: int) -> Iterator[Chunk]:
    """Each has about `size` windows."""
    for steps in run.plan.steps(run.progress, world_size):
        drawn, sizes = steps.of_rank(rank, world_size, with_seeds)
        rows = offsets_of(sizes)
        firsts = np.flatnonzero(run_starts(rows[:-1] // size)).tolist()
        for first, stop in itertools.pairwise([*firsts, len(sizes)]):
            own = map(partial(Step, run.plan, steps), range(first, stop))
            yield Chunk(own, drawn.take(slice(rows[first], rows[stop])), sizes[first:stop])


def _prefetched(chunks: Iterator[Chunk], batcher: Batcher, windows: int) -> Iterator[Chunk]:
    """Keep the stream about so many windows ahead. The first chunk waits only for its own."""
    assert batcher.stream
    yield from itertools.islice(chunks, 1)
    with_groups = ((chunk, batcher.row_groups(chunk.drawn.indices)) for chunk in chunks)
    coming = deque(itertools.islice(with_groups, 1))
    while coming:
        chunk, groups = coming.popleft()
        ahead = sum(len(later.drawn.indices) for later, _ in coming)
        while ahead < windows and (added := next(with_groups, None)):
            coming.append(added)
            ahead += len(added[0].drawn.indices)
        numbers = itertools.chain(groups, *(own for _, own in coming))
        batcher.stream.prefetch(list(dict.fromkeys(numbers)))
        yield chunk


def _lane_tokens(plan: StepPlan, world_size: int) -> Array:
    """For each source, the tokens of the shuffle blocks that a rank's lanes are reading."""
    split, lanes = plan.picker.split, plan.picker.options.lanes
    shares = 1 if plan.ranks_keep_lanes else NEARBY_SHARES
    own = np.minimum(lanes * shares // world_size + 2, lanes)  # a rank may share one at each end
    group = split.largest_groups()
    return own * np.maximum(split.block_tokens // lanes, group) + group


def _pool_tokens(plan: StepPlan) -> Array:
    """About how many tokens of each source a pool can have. Any step may draw on any of them."""
    split = plan.picker.split
    lengths = run_sums(split.group_tokens, split.source_groups) / np.maximum(split.sizes, 1)
    if plan.shares is not None:
        shares = plan.shares.max(axis=0)
    else:
        shares = split.sizes / len(split) if plan.picker.options.shuffle else 1
    return (plan.pool_size() * shares * lengths).astype(np.int64)
