"""How many lanes each streamed source has, and which ranks take them. See `BlockShuffle`."""

import functools

import numpy as np

from tokenmill.arrays import Array, offsets_of
from tokenmill.loader.errors import OptionError, whole_number
from tokenmill.loader.order.mixture import Draws
from tokenmill.loader.order.step_size import StepSize
from tokenmill.loader.storage.split import SplitIndex

LEAST_DEFAULT_LANES = 64
LANE_STEP_TOKENS = 1 << 12  # few ranks take fewer tokens than this in a step
LANE_ROW_GROUPS = 4  # at least, because two lanes both read the row group at their border


def default_lanes(split: SplitIndex, size: StepSize) -> int:
    """Enough for the ranks that a step of this size suggests, if the split has the row groups.

    The world size itself must not count, or it would change the steps.
    """
    tokens = size.tokens or (size.rows or 0) * split.context_length
    wanted = min(tokens // LANE_STEP_TOKENS, len(split.group_tokens) // LANE_ROW_GROUPS)
    return 1 << max(wanted, LEAST_DEFAULT_LANES).bit_length() - 1


def deal_lanes(split: SplitIndex, lanes: int, shares: Array) -> Array:
    """Give each source its share of the lanes, rounded up to a power of 2.

    A single rank holds a row group for each lane, so the sources cannot all have all lanes.
    """
    if whole_number("lanes", lanes, 1) & (lanes - 1):
        raise OptionError(f"lanes is {lanes}; give a power of 2, such as 64 or 256")
    # At least an eighth of them, in case `set_weights` later raises a source's share.
    wanted = np.ceil(lanes * np.maximum(shares, 1 / 8)).astype(int).tolist()
    counts = np.array([1 << (count - 1).bit_length() for count in wanted])
    return np.where(split.fits_one_block(), 1, counts)


def sort_by_lane(draws: Draws, lanes: Array, sizes: Array) -> Array:
    """The order of the draws in which each step, of these sizes, is sorted by source and lane.

    Each rank takes one part of that, and so gets the same lanes at every step.
    """
    first_lanes, keys = offsets_of(lanes), _lane_keys(tuple(lanes.tolist()))
    lane = first_lanes[draws.sources] + (draws.cursors & (lanes - 1)[draws.sources])
    dtype = np.min_scalar_type(len(sizes) * len(keys))  # NumPy sorts small types in linear time
    step_keys = np.repeat((np.arange(len(sizes)) * len(keys)).astype(dtype), sizes)
    return np.argsort(step_keys + keys.astype(dtype)[lane], kind="stable")


@functools.lru_cache(8)
def _lane_keys(lanes: tuple[int, ...]) -> Array:
    """Each lane's number with its bits reversed, source after source.

    Any run of consecutive draws then has equal parts in each half, each quarter and so on of the
    sorted lanes, even if it is too short to reach them all.

    >>> _lane_keys((4, 2)).tolist()
    [0, 2, 1, 3, 4, 5]
    """
    keys: list[int] = []
    for count in lanes:
        own = [0]
        while len(own) < count:
            own = [2 * key for key in own] + [2 * key + 1 for key in own]
        keys += [len(keys) + key for key in own]
    return np.array(keys)
