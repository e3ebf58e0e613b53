"""The one global order: an endless sequence of draws that can be entered at any position.

A source's cursor counts the draws from it. The sources are interleaved into one sequence, which is
cut into epochs. Nothing here knows of windows, ranks or workers.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tokenmill.arrays import Array
from tokenmill.loader.order.mixture import Concatenation, Draws, Mixture


class Origin(NamedTuple):
    """Position 0: where the run began, or where its sources, weights or length last changed."""

    cursors: Array
    owed: Array  # as in Mixture
    # With no weights, the epoch that was under way ends with exactly these draws of each source.
    remaining: Array
    ahead: Draws  # as in Turns. While a pool is under way, it may have draws before the cursors too
    rest_of_epoch: int = 0  # the draws that finish that epoch, with weights or without
    next_epoch: int = 0  # the epoch that begins after them
    step: int = 0

    @property
    def to_skip(self) -> Draws:
        """The draws from the cursors on that are made already."""
        return self.ahead.since(self.cursors)

    @staticmethod
    def of_new_run(sources: int) -> "Origin":
        none = np.zeros(sources, np.int64)
        return Origin(none, np.zeros(sources), none, Draws.consecutive(none, none))


class Epochs(NamedTuple):
    """Where epochs begin and end."""

    size: int
    first: int
    first_start: int

    def at(self, position: int) -> int:
        return self.first + max((position - self.first_start) // self.size, -1)

    def start(self, epoch: int) -> int:
        """The position at which an epoch begins, or -1 if that was before position 0."""
        return self.first_start + (epoch - self.first) * self.size if epoch >= self.first else -1

    def end(self, position: int) -> int:
        return self.start(self.at(position) + 1)


@dataclass(frozen=True, eq=False)
class Order:
    origin: Origin
    mixture: Mixture | Concatenation  # of all that follows `origin.remaining`

    @cached_property
    def _remaining_total(self) -> int:
        return int(self.origin.remaining.sum())

    @cached_property
    def _remaining(self) -> Mixture | Concatenation:
        if isinstance(self.mixture, Concatenation):
            return Concatenation(self.origin.remaining)
        return Mixture(self.origin.remaining, np.zeros(len(self.origin.remaining)))

    def cursors(self, position: int) -> Array:
        origin, later = self.origin, position - self._remaining_total
        if later < 0:
            return origin.cursors + self._remaining.counts(position)
        return origin.cursors + origin.remaining + self.mixture.counts(later)

    def earned(self, position: int) -> Array:
        """What each source has earned by its weight since position 0."""
        assert isinstance(self.mixture, Mixture)
        return self.mixture.gained(position)

    def draws(self, low: int, high: int) -> Draws:
        """The draws from one position up to another."""
        origin, border = self.origin, self._remaining_total
        if len(origin.cursors) == 1:
            return Draws(np.zeros(high - low, np.int64), np.arange(low, high) + origin.cursors[0])
        if low < border < high:
            return self.draws(low, border).joined(self.draws(border, high))
        if low < border:
            draws, first = self._remaining.draws(low, high), origin.cursors
        else:
            draws = self.mixture.draws(low - border, high - border)
            first = origin.cursors + origin.remaining
        return Draws(draws.sources, first[draws.sources] + draws.cursors)
