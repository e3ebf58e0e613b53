"""How far a run has come, and the steps that it takes. A step is the global batch of all ranks."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, NamedTuple

import msgspec
import numpy as np

from tokenmill.arrays import Array, offsets_of, ranges
from tokenmill.loader.order.lanes import even_out, sort_by_lane
from tokenmill.loader.order.mixture import Draws
from tokenmill.loader.order.picker import WindowPicker
from tokenmill.loader.order.step_size import StepSize
from tokenmill.loader.storage.store import FILLER, DrawnWindows

Count = Annotated[int, msgspec.Meta(ge=0, le=2**53)]


class LengthPool(NamedTuple):
    """Windows that were drawn together to be sorted by length, of which some are still to come."""

    counts: Array  # for each source: these are the last draws before its cursor
    taken: tuple[tuple[StepSize, int], ...]  # how many steps of each size have been taken from it


class Progress(NamedTuple):
    position: int = 0  # in the order
    step: int = 0  # how many the run has taken
    pool: LengthPool | None = None  # it ends at the position


@dataclass(frozen=True)
class ProgressByStep(Sequence[Progress]):
    """The progress after each of some steps that have no pool.

    Each is made when it is asked for. Thousands at once would set off Python's garbage collector,
    which takes long in a process that has imported torch.
    """

    positions: list[int]
    first_step: int

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, number: int) -> Progress:  # type: ignore[override]
        return Progress(self.positions[number], self.first_step + number % len(self.positions))


@dataclass(frozen=True, eq=False)
class Steps:
    """Consecutive steps. They are worked out together, because NumPy's overhead is then shared."""

    picker: WindowPicker
    draws: Draws
    sizes: Array
    after: Sequence[Progress]
    in_turn: bool = False  # whether the lanes take turns

    def of_rank(self, rank: int, world_size: int, with_seeds: bool) -> tuple[DrawnWindows, Array]:
        """One rank's windows, and how many each step gives it.

        All ranks get equal parts of a step, with filler where its windows run out.
        """
        sizes = -(-self.sizes // world_size)
        rows = ranges(self._borders[:-1] + rank * sizes, sizes)
        is_filler = rows >= np.repeat(self._borders[1:], sizes)
        rows[is_filler] = 0
        drawn = self._windows(rows, with_seeds)
        drawn.indices[is_filler] = FILLER
        return drawn, sizes

    def of_step(self, number: int) -> DrawnWindows:
        """The windows of all ranks in one step, rank after rank, with no filler."""
        return self._all_windows.take(slice(*self._borders[number : number + 2]))

    @cached_property
    def _all_windows(self) -> DrawnWindows:
        return self._windows(np.arange(self._borders[-1]), with_seeds=True)

    @cached_property
    def _borders(self) -> Array:
        return offsets_of(self.sizes)

    def _windows(self, rows: Array, with_seeds: bool) -> DrawnWindows:
        picker, lanes = self.picker, self.picker.options.lanes
        if lanes.max() > 1:
            draws = picker.whole_draws(self.draws)
            order = sort_by_lane(draws, lanes, self.in_turn, self.sizes)
            if picker.in_pieces and len(lanes) == 1:  # a text's last window may lack a piece
                rows = even_out(draws.cursors[order], int(lanes[0]), self.sizes)[rows]
            rows = order[rows]
        return picker.windows(self.draws.take(rows), with_seeds)
