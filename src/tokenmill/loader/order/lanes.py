"""How many lanes a stream has, and which ranks take them. See `BlockShuffle` and `Turns`."""

import functools

import numpy as np

from tokenmill.arrays import Array, offsets_of, run_starts
from tokenmill.loader.errors import OptionError, whole_number
from tokenmill.loader.order.mixture import Draws
from tokenmill.loader.order.step_size import StepSize
from tokenmill.loader.order.turns import lane_table
from tokenmill.loader.storage.split import SplitIndex

# Each lane holds a row group of each source.
LEAST_GROUPS_HELD = 64  # for a good shuffle
MOST_TOKENS_ON_ONE_RANK = 210_000_000
MOST_TOKENS_ON_ALL_RANKS = 550_000_000  # because `step_targets` looks at those of every rank
LEAST_GROUPS_A_LANE = 4  # because two lanes both read the one at their border
RANK_STEP_TOKENS = 1 << 13  # few ranks take fewer tokens than this in a step


def count_lanes(split: SplitIndex, size: StepSize, given: int | None) -> int:
    lanes = _default_lanes(split, size) if given is None else whole_number("lanes", given, 1)
    if lanes & (lanes - 1):
        raise OptionError(f"lanes is {lanes}; give a power of 2, such as 64 or 256")
    return 1 if split.fits_one_block().all() else lanes


def _default_lanes(split: SplitIndex, size: StepSize) -> int:
    """One for each row of a step, and so for each rank, as far as memory and the data allow.

    The world size itself must not count, or it would change the steps.
    """
    sources, tokens = len(split.sources), size.tokens or (size.rows or 0) * split.context_length
    least = max(LEAST_GROUPS_HELD // sources, 8)
    lane_tokens = int(split.largest_groups().sum())
    on_one_rank = min(MOST_TOKENS_ON_ONE_RANK // lane_tokens, 64)
    # A step of many tokens can only be for many ranks, of which each holds a part of the lanes.
    on_many_ranks = min(
        tokens // RANK_STEP_TOKENS,
        MOST_TOKENS_ON_ALL_RANKS // lane_tokens,
        len(split.group_tokens) // sources // LEAST_GROUPS_A_LANE,
    )
    lanes = max(least, min(tokens // split.context_length, max(on_one_rank, on_many_ranks)))
    return 2 ** (lanes.bit_length() - 1)


def sort_by_lane(draws: Draws, lanes: Array, in_turn: bool, sizes: Array) -> Array:
    """The order of the draws in which each step, of these sizes, is sorted by lane and source.

    Each rank takes one part of that, and so gets the same lanes at every step. Lanes that do not
    take turns have unequal parts of a step. Then it is sorted by source first, so that each rank
    moves among fewer row groups.
    """
    first_lanes, keys = offsets_of(lanes), _lane_keys(tuple(lanes.tolist()), in_turn)
    lane = first_lanes[draws.sources] + (draws.cursors & (lanes - 1)[draws.sources])
    dtype = np.min_scalar_type(len(sizes) * len(keys))  # NumPy sorts small types in linear time
    step_keys = np.repeat((np.arange(len(sizes)) * len(keys)).astype(dtype), sizes)
    return np.argsort(step_keys + keys.astype(dtype)[lane], kind="stable")


def even_out(cursors: Array, lanes: int, sizes: Array) -> Array:
    """Indices that reorder one source's sorted draws, so that each lane has equal room in a step.

    If one lane has a row too many and another a row too few, sorting shifts all lanes between them,
    and each of their ranks reads another row group. Here that one row fills the gap instead. A step
    whose size does not divide by the lanes keeps its order.

    >>> even_out(np.array([0, 4, 8, 2, 6, 1, 5, 3]), lanes=4, sizes=np.array([8])).tolist()
    [0, 1, 3, 4, 5, 6, 7, 2]
    """
    places, step = np.arange(len(cursors)), np.repeat(np.arange(len(sizes)), sizes)
    part = np.where(sizes % lanes, 0, sizes // lanes)[step]
    starts = offsets_of(sizes)[step] + _bits_reversed(lanes)[cursors & (lanes - 1)] * part
    in_lane = places - np.maximum.accumulate(places * run_starts(starts))
    fits, rows = in_lane < part, np.full(len(cursors), -1)
    rows[(starts + in_lane)[fits]] = places[fits]
    rows[rows < 0] = places[~fits]
    return rows


@functools.lru_cache(8)
def _lane_keys(lanes: tuple[int, ...], in_turn: bool) -> Array:
    """The place in that order of each source's cursors modulo its lanes, source after source.

    >>> _lane_keys((4, 2), in_turn=False).tolist()
    [0, 2, 1, 3, 4, 5]
    """
    if in_turn:
        keys = _bits_reversed(lanes[0])[lane_table(len(lanes), lanes[0])]
        return (keys * len(lanes) + np.arange(len(lanes))[:, None]).ravel()
    firsts = offsets_of(lanes)
    return np.concatenate([firsts[n] + _bits_reversed(count) for n, count in enumerate(lanes)])


def _bits_reversed(count: int) -> Array:
    """Each number below a power of 2, with its bits reversed.

    Any run of consecutive lanes then has equal parts in each half, each quarter and so on of the
    sorted lanes, even if it is too short to reach them all.
    """
    keys = np.zeros(1, np.int64)
    while len(keys) < count:
        keys = np.concatenate([2 * keys, 2 * keys + 1])
    return keys
