"""A rank's coming steps, in chunks whose tokens are fetched at once."""

import itertools
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tokenmill.arrays import Array, offsets_of, run_starts, run_sums
from tokenmill.loader.batcher import Batcher
from tokenmill.loader.order.plan import StepPlan
from tokenmill.loader.order.run import Run
from tokenmill.loader.order.steps import Steps
from tokenmill.loader.sampler import Step
from tokenmill.loader.storage.store import DrawnWindows

CHUNK_WINDOWS = 1 << 14
CHUNK_TOKENS = 1 << 22  # in a stream, which must hold their row groups
PREFETCH_CHUNKS = 3  # more than a shuffle block, or the stream's threads would idle
NEARBY_SHARES = 4  # if the lanes take no turns, a rank holds so many times its share of them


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
    batcher.reserve(_lane_tokens(plan, world_size) + pool, _lane_tokens(plan, 1) + pool)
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
            own = _each_step(run.plan, steps, range(first, stop))
            yield Chunk(own, drawn.take(slice(rows[first], rows[stop])), sizes[first:stop])


def _each_step(plan: StepPlan, steps: Steps, numbers: range) -> Iterator[Step]:
    return (Step(plan, steps.after[n], steps, n) for n in numbers)


def _prefetched(chunks: Iterator[Chunk], batcher: Batcher, windows: int) -> Iterator[Chunk]:
    """Keep the stream about so many windows ahead. The first chunk waits only for its own."""
    chunks, coming = itertools.tee(chunks)
    asked: deque[int] = deque()  # the sizes of the chunks that were prefetched and not yet begun
    for number, chunk in enumerate(chunks):
        while not asked or (number and sum(asked) - asked[0] < windows):
            if (later := next(coming, None)) is None:
                break
            batcher.prefetch(later.drawn.indices)
            asked.append(len(later.drawn.indices))
        asked.popleft()
        yield chunk


def _lane_tokens(plan: StepPlan, world_size: int) -> int:
    """What a row group for each of a rank's lanes takes, beyond two blocks of each source."""
    split, lanes = plan.picker.split, plan.picker.options.lanes
    shares = 1 if plan.turns.lanes > 1 else NEARBY_SHARES
    own = np.minimum(lanes * shares // world_size + 2, lanes)  # a rank may share one at each end
    sources = run_sums(split.group_tokens, split.source_groups)
    held = np.minimum(own * split.group_tokens.max(), sources)
    return int(np.maximum(held - 2 * split.block_tokens, 0).sum())


def _pool_tokens(plan: StepPlan) -> int:
    """About how many tokens a pool holds at most. Any step may draw on any part of it."""
    split = plan.picker.split
    lengths = run_sums(split.group_tokens, split.source_groups) / np.maximum(split.sizes, 1)
    if plan.shares is not None:
        length = (plan.shares @ lengths).max()
    else:
        length = (
            np.average(lengths, weights=split.sizes)
            if plan.picker.options.shuffle
            else lengths.max()
        )
    return int(plan.pool_size() * length)
