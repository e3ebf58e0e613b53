"""The torch DataLoader, and its sampler, which holds the run's place in the plan."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, DistributedSampler

from tokenmill.loader import state
from tokenmill.loader.dataset import StepDataset
from tokenmill.loader.errors import OptionError, whole_number
from tokenmill.loader.plan import Place, Plan, Step, share_of
from tokenmill.loader.split import Array

AHEAD_TOKENS = 1 << 21  # with no workers, the windows of this many tokens are looked up at once
AHEAD_WINDOWS = 1 << 13


def choose_rank(rank: int | None, world_size: int | None) -> tuple[int, int]:
    running = torch.distributed.is_available() and torch.distributed.is_initialized()
    if world_size is None:
        world_size = torch.distributed.get_world_size() if running else 1
    world_size = whole_number("world_size", world_size, 1)
    if rank is None and world_size > 1:
        if not running or world_size != torch.distributed.get_world_size():
            raise OptionError(f"world_size is {world_size}; give this process's rank too")
        rank = torch.distributed.get_rank()
    rank = whole_number("rank", rank or 0, 0)
    if rank >= world_size:
        raise OptionError(f"rank is {rank}; it must be below world_size, {world_size}")
    return rank, world_size


class Schedule(DistributedSampler):
    """Yields this rank's windows for each step.

    It is a DistributedSampler so that Lightning does not wrap it in another, and it holds all that
    changes because Lightning makes a copy of the loader to predict.
    """

    def __init__(self, plan: Plan, rank: int, world_size: int) -> None:
        self.plan, self.rank, self.num_replicas = plan, rank, world_size
        self.idle: dict[str, state.Cursor] = {}
        self.steps: Iterator[Step] = iter(())  # what workers are given, ahead of the hand-over
        self.epoch_steps = None if plan.infinite else plan.epoch_steps()
        self.iterating = self.read_ahead = False
        self.running_epoch = 0
        self.move_to(Place())

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"steps": iter(())}

    def move_to(self, place: Place, loaded: bool = False) -> None:
        self.loaded, self.spent = loaded, False
        self.handed = 0  # steps since the place was set
        self.previous = self.latest = Step(np.empty(0, np.int64), place)

    def hand_over(self, step: Step) -> None:
        self.previous, self.latest = self.latest, step
        self.handed += 1

    @property
    def current(self) -> Step:
        """The step that is being trained on."""
        return self.previous if self.read_ahead else self.latest

    def begin(self) -> Iterator[Step]:
        """The steps of a new iteration."""
        place = self.current.after
        if self.handed and not self.plan.infinite:  # an epoch that was broken off is over
            place = Place(self.plan.order.epoch_start(self.running_epoch + 1))
        spent = self.spent
        self.move_to(place, self.loaded)
        self.running_epoch = self.plan.epoch_at(place)
        return iter(()) if spent else self.plan.steps(place)

    def jump_to(self, epoch: int) -> None:
        epoch, place = whole_number("epoch", epoch, 0), self.latest.after
        if self.loaded and not self.handed:
            # A resumed loop sets the epoch that it was saved in: keep the place, even at its end.
            reached = self.plan.epoch_at(place)
            ended = place == (self.plan.order.epoch_start(epoch + 1), None)
            if epoch == reached or ended:
                self.spent = epoch != reached and not self.plan.infinite
                return
        if self.plan.order.epoch_start(epoch) < 0:
            self.plan = replace(self.plan, order=self.plan.order.from_scratch())
        self.move_to(Place(self.plan.order.epoch_start(epoch)))

    def set_epoch(self, epoch: int) -> None:
        """As trainers call it, whose count of epochs means nothing to an endless loader."""
        if self.epoch_steps is None and self.handed == 1 and self.iterating:
            # Lightning has fetched a batch before the epoch began: it reads any loader that has no
            # length one batch ahead, and a checkpoint must not count that batch.
            self.read_ahead = True
        elif not self.plan.infinite:
            self.jump_to(epoch)

    def mine(self, step: Step) -> Array:
        if self.num_replicas == 1:
            return step.windows
        return share_of(step.windows, self.rank, self.num_replicas)

    def __iter__(self) -> Iterator[Array]:
        return map(self.mine, self.steps)

    def __len__(self) -> int:
        if self.epoch_steps is None:
            raise TypeError(
                "this loader has no length: it is infinite, or max_tokens gives each epoch its own "
                "number of steps, which `count_steps()` tells"
            )
        return self.epoch_steps


def unchanged(batch: Any) -> Any:
    return batch


class Loader(DataLoader):
    """Made by `Corpus.loader`. Each `for` over it is one epoch."""

    dataset: StepDataset
    sampler: Schedule

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        schedule = self.sampler
        steps = schedule.begin()
        pairs: Iterator[tuple[Any, Step]]
        if self.num_workers or self.pin_memory:
            steps, schedule.steps = itertools.tee(steps)
            pairs = zip(super().__iter__(), steps, strict=True)
        else:
            pairs = self._in_this_process(steps)
        schedule.iterating = True
        for batch, step in pairs:
            schedule.hand_over(step)
            yield batch
        schedule.iterating, schedule.previous = False, schedule.latest

    def _in_this_process(self, steps: Iterator[Step]) -> Iterator[tuple[Any, Step]]:
        """DataLoader's own loop costs more than a small batch does, so go round it."""
        windows = min(AHEAD_TOKENS // self.dataset.gather.context_length, AHEAD_WINDOWS)
        for first in steps:
            more = windows // len(self.sampler.mine(first))
            run = [first, *itertools.islice(steps, more)]
            batches = self.dataset.batches([self.sampler.mine(step) for step in run])
            yield from zip(batches, run, strict=True)

    @property
    def epoch(self) -> int:
        """The epoch of the next batch, from 0."""
        return self.sampler.plan.epoch_at(self.sampler.current.after)

    def set_epoch(self, epoch: int) -> None:
        """Start this epoch next. After `load_state_dict`, the state's own epoch keeps its place."""
        self.sampler.jump_to(epoch)

    @property
    def step_targets(self) -> int:
        """The targets in the latest batch of all ranks together. It takes no communication."""
        windows = self.sampler.current.windows
        return self.dataset.gather.count_targets(windows) if len(windows) else 0

    def count_steps(self) -> int:
        """The steps from here to the epoch's end."""
        plan = replace(self.sampler.plan, infinite=False)
        return sum(1 for _ in plan.steps(self.sampler.current.after))

    def mixture(self) -> dict[str, dict[str, float]]:
        """What each source has given so far, to all ranks. `epochs` above 1 means repeats."""
        plan, (position, pool) = self.sampler.plan, self.sampler.current.after
        split, windows = plan.order.split, plan.order.cursors(position)
        if pool:
            waiting = split.source_of(np.concatenate(plan.pending(position, pool)))
            windows = windows - np.bincount(waiting, minlength=len(windows))
        tokens = windows * split.tokens_per_window()
        return {
            name: {
                "windows": int(windows[n]),
                "share": float(windows[n] / max(windows.sum(), 1)),
                "token_share": float(tokens[n] / max(tokens.sum(), 1)),
                "epochs": float(windows[n] / max(split.sizes[n], 1)),
            }
            for n, name in enumerate(split.sources)
        }

    def state_dict(self) -> dict[str, Any]:
        """The place after the latest batch, as plain JSON. It is the same on every rank."""
        schedule, view = self.sampler, self.dataset.gather.view
        place, world_size = schedule.current.after, schedule.num_replicas
        return state.save(schedule.plan, place, view, world_size, schedule.idle)

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        """Make the next iteration go on from a state, with that state's seed."""
        schedule, view = self.sampler, self.dataset.gather.view
        schedule.plan, place, schedule.idle = state.resume(state.parse(saved), schedule.plan, view)
        schedule.move_to(place, loaded=True)
