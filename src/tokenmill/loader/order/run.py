"""A run: its plan, how far it has come, and the ways in which a user may change either."""

from dataclasses import replace
from typing import NamedTuple

import msgspec
import numpy as np

from tokenmill.arrays import Array
from tokenmill.loader.order.mixture import Draws
from tokenmill.loader.order.order import Origin
from tokenmill.loader.order.plan import StepPlan
from tokenmill.loader.order.schedule import Schedule
from tokenmill.loader.order.steps import Count, Progress


class Change(msgspec.Struct, frozen=True):
    """One call of `set_weights` or of `skip`."""

    weights: Schedule | None = None
    skip: Count = 0


class Run(NamedTuple):
    plan: StepPlan
    progress: Progress

    @property
    def epoch(self) -> int:
        """The epoch of the next step."""
        return self.plan.epoch_at(self.progress)

    @property
    def drawn(self) -> int:
        """How many draws of that epoch are made."""
        epochs = self.plan.epochs
        return max(epochs.size - (epochs.start(self.epoch + 1) - self.progress.position), 0)

    def changed(self, change: Change) -> "Run":
        run = self._with_weights(change.weights) if change.weights else self
        return Run(run.plan, run.plan.skip(run.progress, change.skip))

    def _with_weights(self, weights: Schedule) -> "Run":
        turns, position = self.plan.turns, self.progress.position
        owed = turns.owed(position) if self.plan.weights else self.plan.origin.owed
        plan = replace(self.plan, weights=weights)
        return new_origin(plan, self.progress, self.epoch, self.drawn, *self.made(), owed)

    def made(self) -> tuple[Array, Draws]:
        """Each source's cursor, and the draws that are made ahead of it.

        During a pool, those include the earlier ones that the pool had to leave out.
        """
        (cursors, ahead), pool = self.plan.turns.made(self.progress.position), self.progress.pool
        return cursors, self.plan.origin.ahead.since(cursors - pool.counts) if pool else ahead

    def at_epoch(self, epoch: int) -> "Run":
        """The run at an epoch's start."""
        plan, progress = self
        if plan.epochs.start(epoch) < 0:
            return Run(plan.from_scratch(), Progress()).at_epoch(epoch)
        position, step = plan.epochs.start(epoch), progress.step
        comes_next = 0 <= position - progress.position < plan.epochs.size
        if plan.size.rows and not comes_next:
            step = plan.origin.step + plan.steps_before(epoch)
        run = Run(plan, Progress(position, step))
        # Steps that were left out are not counted, so a schedule must be laid out anew.
        cut_short = comes_next and position > progress.position
        if cut_short and plan.weights and plan.weights.changes:
            return run._with_weights(plan.weights)
        return run

    def given(self) -> Array:
        """How many windows each source has given, at this length. Those in a pool do not count."""
        windows = self.plan.turns.counts(self.progress.position)
        if self.progress.pool:
            windows -= next(self.plan.steps(self.progress)).draws.counts(len(windows))
        return windows + self.plan.picker.partly_used(self.made()[0])


def new_origin(
    plan: StepPlan,
    progress: Progress,
    epoch: int,
    drawn: int,
    cursors: Array,
    ahead: Draws,
    owed: Array,
    remaining: Array | None = None,
) -> Run:
    """Let a plan go on from these cursors, after `drawn` draws of an epoch of another plan.

    A plan with no weights needs `remaining`. Of `progress`, only the step and the pool are kept.
    """
    if remaining is None:
        remaining, rest = np.zeros_like(cursors), max(plan.epochs.size - drawn, 0) if drawn else 0
    else:
        rest = int(remaining.sum()) - len(ahead.since(cursors).cursors)
    under_way = bool(drawn or rest or progress.pool)
    origin = Origin(cursors, owed, remaining, ahead, rest, epoch + under_way, progress.step)
    plan = replace(plan, origin=origin)
    if progress.pool and plan.size.rows:  # position 0 is the pool's end, and so has a later step
        step = next(plan.steps(progress._replace(position=0))).after[-1].step
        plan = replace(plan, origin=origin._replace(step=step))
    return at_position(plan, progress, 0)


def at_position(plan: StepPlan, progress: Progress, position: int) -> Run:
    """The progress moved to a position, and past any rows there that `drop_last` leaves out."""
    position = position if progress.pool else plan.after_dropped_rows(position)
    return Run(plan, progress._replace(position=position))
