"""Cut the order into steps."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, repeat
from numbers import Real
from typing import Any

import numpy as np

from tokenmill.arrays import Array, mix
from tokenmill.loader.errors import OptionError, whole_number
from tokenmill.loader.order.lanes import count_lanes
from tokenmill.loader.order.mixture import ChangingMixture, Concatenation, Draws, Mixture
from tokenmill.loader.order.order import Epochs, Order, Origin
from tokenmill.loader.order.passes import PassOptions
from tokenmill.loader.order.picker import WindowPicker
from tokenmill.loader.order.schedule import Schedule, from_step
from tokenmill.loader.order.shuffle import permute
from tokenmill.loader.order.step_size import StepSize, cut_by_length
from tokenmill.loader.order.steps import LengthPool, Progress, ProgressByStep, Steps
from tokenmill.loader.order.turns import Turns
from tokenmill.loader.storage.split import SplitIndex

DRAW_WINDOWS = 1 << 14  # a rank's windows that are worked out at once
DRAW_RANKS = 8  # with more ranks, each one's part of that shrinks
POOL_TOKENS = 1 << 24  # batches by length are formed within pools of about this size
POOL_WINDOWS = 1 << 17
POOL_STEPS = 32  # and of at least this many steps


@dataclass(frozen=True, eq=False, kw_only=True)
class StepPlan:
    """Gives the steps that follow any Progress."""

    picker: WindowPicker
    weights: Schedule | None  # None: each window once an epoch
    origin: Origin
    size: StepSize
    infinite: bool = False
    drop_last: bool = False
    widths: Callable[[Array], list[Array]] | None = None  # to batch by length

    def __post_init__(self) -> None:
        if self.drop_last and not self.size.rows:
            raise OptionError("with max_tokens no step has a set size; leave out drop_last")
        if self.drop_last and self._stops_at_epochs and not self.epoch_steps():
            raise OptionError(
                f"drop_last would drop everything: a step has {self.size.rows:,} rows, and an "
                f"epoch {self.epochs.size:,}; lower batch_size"
            )
        if self.weights and self.weights.changes and not self.size.rows:
            raise OptionError(
                "with max_tokens no step has a set size, so weights cannot be laid out by step; "
                "give batch_size with by_length=True, or call `loader.set_weights` in the loop"
            )

    @cached_property
    def shares(self) -> Array | None:
        return self.weights.shares(self.picker.split) if self.weights else None

    @cached_property
    def epochs(self) -> Epochs:
        sizes = self.picker.sizes
        size = sizes.sum() if self.shares is None else sizes[self.shares.any(axis=0)].sum()
        return Epochs(int(size), self.origin.next_epoch, self.origin.rest_of_epoch)

    @cached_property
    def turns(self) -> Turns:
        options, several = self.picker.options, len(self.picker.sizes) > 1
        # Pools are sorted anew, and a piece's cursor does not tell its lane.
        in_turn = options.turns and several and not self.widths and not self.picker.in_pieces
        lanes = int(options.lanes[0]) if in_turn else 1
        return Turns(self._order(), lanes, None if self.weights else self.epochs.size)

    @property
    def ranks_keep_lanes(self) -> bool:
        """Whether each rank takes its rows from the same lanes at every step."""
        if len(self.picker.sizes) > 1:
            return self.turns.lanes > 1
        return not self.widths and not self.picker.in_pieces

    def _order(self) -> Order:
        origin, sizes = self.origin, self.picker.sizes
        if not self.weights or self.shares is None:
            shuffle = self.picker.options.shuffle
            return Order(origin, Mixture(sizes, origin.owed) if shuffle else Concatenation(sizes))
        steps, shares = from_step(self.weights.steps, self.shares, origin.step)
        # The Order has the draws that were made ahead too, and must not wait for them again.
        owed = origin.owed + origin.to_skip.counts(len(sizes))
        if len(steps) == 1:
            return Order(origin, Mixture(shares[0], owed))
        positions = np.array(
            [0, *(self._position_after(0, n - origin.step) for n in steps[1:].tolist())]
        )
        return Order(origin, ChangingMixture(shares[0], owed, shares, steps, positions))

    def from_scratch(self) -> "StepPlan":
        """The plan of a run that had these options from its beginning."""
        picker = WindowPicker(self.picker.split, self.picker.options)
        return replace(self, picker=picker, origin=Origin.of_new_run(len(picker.sizes)))

    def epoch_at(self, progress: Progress) -> int:
        """The epoch of the next step."""
        return self.epochs.at(progress.position - (progress.pool is not None))

    def epoch_steps(self) -> int | None:
        """The steps of a whole epoch, if all epochs have the same number."""
        options = self.picker.options
        if self.size.rows:
            return self.steps_in(self.epochs.size)
        if self.weights or options.replacement:
            return None
        if options.shuffle and self.epochs.size > self.pool_size():
            return None
        return self.from_scratch().count_steps(Progress())

    def steps_in(self, draws: int) -> int:
        """How many steps so many draws make before an epoch's end, if steps have a set size."""
        assert self.size.rows
        dropped = self.drop_last and self._stops_at_epochs
        return draws // self.size.rows if dropped else -(-draws // self.size.rows)

    def steps_before(self, epoch: int) -> int:
        """The steps from position 0 to an epoch's start, if steps have a set size."""
        epochs = self.epochs
        if not self._stops_at_epochs:
            return self.steps_in(epochs.start(epoch))
        whole = (epoch - epochs.first) * self.steps_in(epochs.size)
        return self.steps_in(epochs.first_start) + whole

    def count_steps(self, progress: Progress) -> int:
        """The number of steps from here to the epoch's end."""
        if not self.widths:
            return self.steps_in(self.epochs.end(progress.position) - progress.position)
        return sum(len(steps.after) for steps in replace(self, infinite=False).steps(progress))

    def steps(self, progress: Progress, world_size: int = 1) -> Iterator[Steps]:
        """The steps from here to the epoch's end, or without end."""
        end, rows = self.epochs.start(self.epoch_at(progress) + 1), self.size.rows or 1
        most = DRAW_WINDOWS * min(world_size, DRAW_RANKS)
        # After a start or a change, few at first, so that the next batch comes soon.
        after_an_epoch = 0 < progress.position == end - self.epochs.size
        counts = chain([] if after_an_epoch else [1, most // 32], repeat(most))
        while self.infinite or progress.pool or progress.position < end:
            if progress.pool:
                steps = self._rest_of_pool(progress)
            else:
                count = self.pool_size() if self.widths else max(next(counts), rows)
                steps = self._next_steps(progress, count - count % rows)
            yield steps
            progress = steps.after[-1]

    def skip(self, progress: Progress, count: int) -> Progress:
        """Where the run is after so many more steps. Under `max_tokens`, it must form them."""
        goal, rows = progress.step + count, self.size.rows
        while progress.step < goal:
            if rows and not progress.pool:
                position = self._position_after(progress.position, goal - progress.step)
                first = max(progress.position, self.epochs.start(self.epochs.at(position)))
                # A pool is formed whole, so go only as far as its start.
                inside = (
                    (position - first) // rows % (self.pool_size() // rows) if self.widths else 0
                )
                progress = Progress(position - inside * rows, goal - inside)
            if progress.step < goal:
                after = next(self.steps(progress)).after
                progress = after[min(goal - progress.step, len(after)) - 1]
        return progress

    def after_dropped_rows(self, position: int) -> int:
        """The epoch's end, if `drop_last` leaves no step between a position and there."""
        end = self.epochs.end(position)
        return end if self.drop_last and not self.steps_in(end - position) else position

    @property
    def _stops_at_epochs(self) -> bool:
        # A pool stays inside its epoch, or sorting would bring a window's copies together.
        return self.widths is not None or not self.infinite

    def _position_after(self, position: int, count: int) -> int:
        """The position so many steps after another, if steps have a set size."""
        assert self.size.rows
        end = self.epochs.end(position)
        beyond = count - self.steps_in(end - position)
        if beyond < 0 or not self._stops_at_epochs:
            return position + count * self.size.rows
        epochs, steps = divmod(beyond, self.steps_in(self.epochs.size))
        return end + epochs * self.epochs.size + steps * self.size.rows

    def _next_steps(self, progress: Progress, count: int) -> Steps:
        """The steps of the next `count` draws, or of fewer if the epoch ends first."""
        start, step, rows = progress.position, progress.step, self.size.rows or 1
        if self._stops_at_epochs:
            left = self.epochs.end(start) - start
            count = min(count, left - left % rows if self.drop_last else left)
        stop = start + count
        if self.widths:
            counts = self.turns.made(stop)[0] - self.turns.made(start)[0]
            return self._rest_of_pool(Progress(stop, step, LengthPool(counts, ())))
        ends = [*range(start + rows, stop, rows), self.after_dropped_rows(stop)]
        after = ProgressByStep(ends, step + 1)
        sizes = np.minimum(count - np.arange(len(ends)) * rows, rows)
        return Steps(self.picker, self.turns.draws(start, stop), sizes, after, self.turns.lanes > 1)

    def pool_size(self) -> int:
        split = self.picker.split
        length = max(int(split.group_tokens.sum()) // len(split), 1)
        step = self.size.rows or (self.size.tokens or 0) // length
        return max(min(POOL_TOKENS // length, POOL_WINDOWS), POOL_STEPS * step)

    def _rest_of_pool(self, progress: Progress) -> Steps:
        """The steps that a pool has left. If their size has changed, its rest is sorted anew."""
        (position, step, pool), options = progress, self.picker.options
        assert pool and self.widths
        cursors, _ = self.turns.made(position)
        key = int(mix(options.seed % 2**64, cursors[pool.counts > 0].sum())[0])
        draws = Draws.consecutive(cursors - pool.counts, pool.counts)
        draws = draws.take(~draws.among(self.origin.ahead))
        widths = self.widths(self.picker.windows(draws).indices)

        def shuffled(count: int, key: int) -> Array:
            return permute(np.arange(count), count, key) if options.shuffle else np.arange(count)

        same_size = pool.taken and pool.taken[-1][0] == self.size
        *earlier, (_, taken) = cuts = pool.taken if same_size else (*pool.taken, (self.size, 0))
        places = shuffled(len(draws.sources), key)  # or windows of one length would go by source
        for size, count in cuts:
            steps = cut_by_length([side[places] for side in widths], size)
            steps = [steps[n] for n in shuffled(len(steps), int(mix(key, 0)[0]))[count:]]
            places = places[np.concatenate(steps)]

        after = [
            Progress(
                position, step + n, LengthPool(pool.counts, (*earlier, (self.size, taken + n)))
            )
            for n in range(1, len(steps))
        ]
        after.append(Progress(self.after_dropped_rows(position), step + len(steps)))
        return Steps(self.picker, draws.take(places), np.array(list(map(len, steps))), after)


def new_plan(
    split: SplitIndex,
    weights: Schedule | None,
    size: StepSize,
    *,
    shuffle: bool,
    seed: int,
    subset: float,
    replacement: bool = False,
    streaming: bool = False,
    lanes: int | None = None,
    **options: Any,
) -> StepPlan:
    """The plan of a run that begins now, from the user's options. `options` are a StepPlan's."""
    if isinstance(subset, bool) or not isinstance(subset, Real) or not 0 < subset <= 1:
        raise OptionError(f"subset is {subset!r}; give a share above 0 and up to 1, such as 0.1")
    lanes, in_blocks = count_lanes(split, size, lanes), streaming and shuffle
    pass_options = PassOptions(
        seed=whole_number("seed", seed, 0),
        shuffle=shuffle,
        replacement=replacement,
        subset=float(subset),
        streaming=in_blocks,
        lanes=np.full(len(split.sources), lanes if in_blocks else 1),
        turns=in_blocks and lanes > 1,
    )
    picker, origin = WindowPicker(split, pass_options), Origin.of_new_run(len(split.sources))
    return StepPlan(picker=picker, weights=weights, origin=origin, size=size, **options)
