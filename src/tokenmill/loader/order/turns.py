"""Let the lanes of a streamed mixture take turns, so that each has an equal part of every step.

A draw's lane follows from its source and its cursor. The mixture knows nothing of lanes, so in any
stretch of it, some lanes get a draw or two more than others. Here each lane keeps its own draws in
order, and the lanes give one each in turn. That moves each draw by a few turns at most, so the
sources keep their shares, and any position can still be entered in constant time.

A source's draws then no longer come in the order of their cursors. So its cursor stands at the
first draw that is not made, and the few later ones that are made are listed as `ahead`.
"""

import functools
from dataclasses import dataclass

import numpy as np

from tokenmill.arrays import Array, places_by_value, ranges
from tokenmill.loader.order.mixture import Draws
from tokenmill.loader.order.order import Order
from tokenmill.loader.order.shuffle import permute


@functools.lru_cache(8)
def lane_table(sources: int, lanes: int) -> Array:
    """The lane of a draw, by its source and by its cursor modulo the lanes.

    Each source has another order, or all lanes would draw on the same source at the same turn.
    """
    source, place = np.divmod(np.arange(sources * lanes), lanes)
    return permute(place, lanes, source).astype(np.min_scalar_type(lanes)).reshape(sources, lanes)


@dataclass(frozen=True, eq=False)
class Turns:
    """The draws of an Order, rearranged so that the lanes take turns.

    Draws that the run had made ahead of the Order's origin are left out.
    """

    order: Order
    lanes: int
    epoch_size: int | None  # given if no draw may move into another epoch

    def draws(self, low: int, high: int) -> Draws:
        """The draws from one position up to another."""
        if self._is_plain:
            return self.order.draws(low, high)
        start, draws, _ = self._around(low, high)
        return draws.take(slice(low - start, high - start))

    def made(self, position: int) -> tuple[Array, Draws]:
        """Each source's cursor at a position, and the draws that are made ahead of those."""
        if self._is_plain:
            return self.order.cursors(position), self.order.origin.ahead
        start, draws, end = self._around(position, position)
        cursors = self.order.cursors(end)
        np.minimum.at(cursors, *draws.take(slice(position - start, None)))
        made = draws.take(slice(position - start)).joined(self.order.origin.ahead).since(cursors)
        # Move each cursor past the draws that are made. A pool of batches by length is found again
        # by its cursors, so those must not depend on how far `_around` has looked.
        for source, places in places_by_value(made.sources):
            own = np.sort(made.cursors[places])
            cursors[source] += np.count_nonzero(own == cursors[source] + np.arange(len(own)))
        return cursors, made.since(cursors)

    def counts(self, position: int) -> Array:
        """How many draws each source has given since the run began."""
        cursors, ahead = self.made(position)
        return cursors + ahead.counts(len(cursors))

    def owed(self, position: int) -> Array:
        """How far each source is behind its weight, in draws."""
        origin = self.order.origin
        given = self.counts(position) - origin.cursors - origin.to_skip.counts(len(origin.cursors))
        return origin.owed + (self.order.earned(position) - given)

    @functools.cached_property
    def _is_plain(self) -> bool:
        return self.lanes == 1 and not len(self.order.origin.ahead.cursors)

    def _lanes_of(self, draws: Draws) -> Array:
        table = lane_table(len(self.order.origin.cursors), self.lanes)
        return table[draws.sources, draws.cursors & (self.lanes - 1)]  # a power of 2

    def _count_by_lane(self, draws: Draws) -> Array:
        return np.bincount(self._lanes_of(draws), minlength=self.lanes)

    def _around(self, low: int, high: int) -> tuple[int, Draws, int]:
        """The draws of a wider stretch, with the first one's position and its end in the Order.

        Those near its edges may be out of place, but those from `low` to `high` are right.
        """
        order, ahead = self.order, self.order.origin.to_skip
        # Two lanes differ by at most a draw of each source, and by those that were made ahead.
        margin = self.lanes * (len(order.origin.cursors) + 1 + self._count_by_lane(ahead).max())
        begin, end = int(max(low - margin, 0)), int(high + margin + len(ahead.cursors))
        cursors, draws = order.cursors(begin), order.draws(begin, end)
        to_skip = ahead.since(cursors)
        places = np.flatnonzero(~draws.among(to_skip))
        draws = draws.take(places)

        # A draw's turn counts the draws of its lane since the run began. Whole rounds of a source
        # add as much to every lane, so they are left out.
        beyond_rounds = Draws.consecutive(cursors - cursors % self.lanes, cursors % self.lanes)
        earlier = self._count_by_lane(beyond_rounds.joined(to_skip))
        lane, turn = self._lanes_of(draws), np.empty_like(places)
        turn[np.argsort(lane, kind="stable")] = ranges(
            earlier, np.bincount(lane, minlength=self.lanes)
        )
        if self.epoch_size:
            epoch = (begin + places - order.origin.remaining.sum()) // self.epoch_size
            turn += (epoch - epoch[0]) * (turn.max() + 1)
        start = begin - len(ahead.cursors) + len(to_skip.cursors)
        return start, draws.take(np.argsort(turn * self.lanes + lane)), end
