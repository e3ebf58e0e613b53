"""Interleave sources, so that their shares hold over every part of a run. Nothing is random.

At each position, a source has earned the sum of its shares so far. Its draw number k is due when
it has earned k + ½, and the draws of all sources come in the order in which they are due.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np

from tokenmill.arrays import Array, offsets_of, places_by_value, ranges


class Draws(NamedTuple):
    """For each draw, its source, and how many draws from that source came before it."""

    sources: Array
    cursors: Array

    @staticmethod
    def consecutive(cursors: Array, counts: Array) -> "Draws":
        """So many draws of each source from its cursor on, source after source."""
        return Draws(np.repeat(np.arange(len(counts)), counts), ranges(cursors, counts))

    @staticmethod
    def of(cursors: Sequence[Sequence[int] | Array]) -> "Draws":
        """The draws at these cursors of each source."""
        sources = np.repeat(np.arange(len(cursors)), list(map(len, cursors)))
        return Draws(sources, np.fromiter(chain(*cursors), np.int64))

    def of_source(self, source: int) -> list[int]:
        return np.unique(self.cursors[self.sources == source]).tolist()

    def take(self, places: Array | slice) -> "Draws":
        return Draws(self.sources[places], self.cursors[places])

    def joined(self, others: "Draws") -> "Draws":
        return Draws(*np.hstack([self, others]))

    def since(self, cursors: Array) -> "Draws":
        """Those at or after their source's cursor."""
        return self.take(self.cursors >= cursors[self.sources])

    def among(self, others: "Draws") -> Array:
        """A mask of those that `others` has too."""
        found = np.zeros(len(self.cursors), bool)
        for source, own in places_by_value(others.sources):
            found |= (self.sources == source) & np.isin(self.cursors, others.cursors[own])
        return found

    def counts(self, sources: int) -> Array:
        return np.bincount(self.sources, minlength=sources)


class Stretches(NamedTuple):
    """Consecutive stretches of positions, in each of which the weights are constant."""

    starts: Array
    earned: Array  # by stretch and source, at the stretch's start
    weights: Array  # likewise


@dataclass(frozen=True, eq=False)
class Mixture:
    """Constant weights, of any scale.

    >>> Mixture(np.array([1, 3]), owed=np.zeros(2)).draws(0, 4).sources.tolist()
    [1, 0, 1, 1]
    """

    weights: Array
    owed: Array  # the fractions of a draw that each source had earned before position 0

    def gained(self, position: float) -> Array:
        """What each source earns from position 0 up to this one."""
        return position * (self.weights / self.weights.sum())

    def stretches(self, low: float, high: float) -> Stretches:
        """Those that cover the positions from `low` to `high`."""
        return Stretches(np.zeros(1), self.head_start[None], self.weights[None])

    @cached_property
    def head_start(self) -> Array:
        """A source with no weight gives nothing, so what it is owed waits for a later change."""
        return np.where(self.weights > 0, self.owed, 0)

    def counts(self, position: int) -> Array:
        """How many draws before a position are from each source, in constant time."""
        before, draws = self._around(position, position)
        return before + draws.take(slice(position - before.sum())).counts(len(before))

    def draws(self, low: int, high: int) -> Draws:
        before, draws = self._around(low, high)
        return draws.take(slice(low - before.sum(), high - before.sum()))

    def _around(self, low: int, high: int) -> tuple[Array, Draws]:
        """The draws from a little before `low` to a little after `high`, and the counts before."""
        slack = len(self.owed) + np.abs(self.owed).sum()  # between a draw's place and its due time
        begin, end = max(low - slack, 0), high + slack
        first, last = (self._due_by(self.head_start + self.gained(time)) for time in (begin, end))
        first *= begin > 0
        stretches = self.stretches(begin, end)
        borders = np.vstack([first, self._due_by(stretches.earned[1:]).clip(first, last), last])
        counts = np.diff(np.maximum.accumulate(borders), axis=0).T.ravel()  # source after source

        draws = Draws.consecutive(first, last - first)
        due = draws.cursors + 0.5
        due -= np.repeat(stretches.earned.T, counts)
        due /= np.repeat(stretches.weights.T, counts)
        due += np.repeat(np.tile(stretches.starts, len(first)), counts)
        return first, draws.take(np.argsort(due, kind="stable"))

    @staticmethod
    def _due_by(earned: Array) -> Array:
        return np.ceil(earned - 0.5).clip(0).astype(np.int64)


@dataclass(frozen=True, eq=False)
class ChangingMixture(Mixture):
    """Shares that change by equal amounts from step to step, between some given steps.

    `weights` has the shares at position 0, which is the first of the given steps.
    """

    shares: Array  # by given step and source; those of the last one hold from there on
    steps: Array
    positions: Array  # at which each of them starts

    @cached_property
    def _ramps(self) -> tuple[Array, Array, Array]:
        """From each given step on: a step's rows, the shares' change a step, and `gained` there."""
        steps, lengths = np.diff(self.steps)[:, None], np.diff(self.positions)[:, None]
        slopes = np.diff(self.shares, axis=0) / steps
        gains = lengths * (self.shares[:-1] + slopes * (steps - 1) / 2)
        zeros = np.zeros_like(self.weights)
        rows = np.append(lengths / steps, 2.0**62)  # the last "step" has no end
        return rows, np.vstack([slopes, zeros]), np.vstack([zeros, gains.cumsum(axis=0)])

    def _step_at(self, position: float) -> int:
        ramp = np.searchsorted(self.positions, position, "right") - 1
        return int(self.steps[ramp] + (position - self.positions[ramp]) // self._ramps[0][ramp])

    def _of_steps(self, steps: Array) -> Stretches:
        ramps = np.searchsorted(self.steps, steps, "right") - 1
        rows, slopes, gained = (values[ramps] for values in self._ramps)
        done, shares = (steps - self.steps[ramps])[:, None], self.shares[ramps]
        gained = gained + rows[:, None] * done * (shares + slopes * (done - 1) / 2)
        return Stretches(self.positions[ramps] + rows * done[:, 0], gained, shares + slopes * done)

    def gained(self, position: float) -> Array:
        (start,), (gained,), (shares,) = self._of_steps(np.array([self._step_at(position)]))
        return gained + (position - start) * shares

    def stretches(self, low: float, high: float) -> Stretches:
        found = self._of_steps(np.arange(self._step_at(low), self._step_at(high) + 1))
        return found._replace(earned=self.head_start + found.earned)


@dataclass(frozen=True, eq=False)
class Concatenation:
    """In place of a mixture: each source gives its `sizes` before the next, again and again."""

    sizes: Array

    def counts(self, position: int) -> Array:
        passes, rest = divmod(position, int(self.sizes.sum()))
        return passes * self.sizes + np.clip(rest - offsets_of(self.sizes)[:-1], 0, self.sizes)

    def draws(self, low: int, high: int) -> Draws:
        starts = offsets_of(self.sizes)
        passes, places = np.divmod(np.arange(low, high), starts[-1])
        sources = np.searchsorted(starts, places, "right") - 1
        return Draws(sources, passes * self.sizes[sources] + places - starts[sources])
