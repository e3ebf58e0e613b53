"""The loader's sampler: which rank this is, and how far the run has come."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import msgspec
import torch
from msgspec.structs import replace
from torch.utils.data import DistributedSampler

from tokenmill.loader.errors import LoaderError, OptionError, whole_number
from tokenmill.loader.order.plan import StepPlan
from tokenmill.loader.order.run import Change, Run
from tokenmill.loader.order.schedule import WeighBy
from tokenmill.loader.order.state import History
from tokenmill.loader.order.steps import Progress, Steps


def _group_size() -> int:
    running = torch.distributed.is_available() and torch.distributed.is_initialized()
    return torch.distributed.get_world_size() if running else 1


def choose_rank(rank: int | None, world_size: int | None) -> tuple[int, int]:
    world_size = whole_number("world_size", _group_size() if world_size is None else world_size, 1)
    if rank is None and world_size > 1:
        if world_size != _group_size():
            raise OptionError(f"world_size is {world_size}; give this process's rank too")
        rank = torch.distributed.get_rank()
    rank = whole_number("rank", rank or 0, 0)
    if rank >= world_size:
        raise OptionError(f"rank is {rank}; it must be below world_size, {world_size}")
    return rank, world_size


class Step(msgspec.Struct, frozen=True):
    """A step that the user gets, and the run after it. With no `steps`, none is taken yet."""

    plan: StepPlan
    steps: Steps | None = None
    number: int = 0  # among those
    moved_to: Progress | None = None  # the run's place before any step, or after a change

    @property
    def after(self) -> Progress:
        if self.moved_to:
            return self.moved_to
        assert self.steps
        return self.steps.after[self.number]

    @property
    def run(self) -> Run:
        return Run(self.plan, self.after)


class StepSampler(DistributedSampler):
    """Everything in a loader that changes is kept here.

    It is a DistributedSampler so that trainers do not divide its steps among the ranks again.
    """

    def __init__(
        self, plan: StepPlan, rank: int, world_size: int, weigh_by: WeighBy, *, size_given: bool
    ) -> None:
        self.rank, self.num_replicas, self.weigh_by = rank, world_size, weigh_by
        self.size_given = size_given  # by the user, and not by torch.distributed
        self.tasks: Iterator[Any] = iter(())  # what DataLoader is to hand to the workers
        self.history = History(given_weights=plan.weights)
        # By these counts, an iteration can tell that its place is lost, or that its steps differ.
        self.moves = self.changes = 0
        self.knows_targets = True  # until the user's own function changes a batch's labels
        self._counted: tuple[StepPlan, int | None] | None = None
        self.keeps_place = False  # if so, `start_epoch` does not go back to this epoch's start
        self.loaded: Run | None = None  # the state's place, until the first `start_epoch`
        self.move_to(Run(plan, Progress()))

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"tasks": iter(())}

    def __iter__(self) -> Iterator[Any]:
        return self.tasks

    @property
    def plan(self) -> StepPlan:
        return self.latest.plan

    @property
    def current(self) -> Step:
        """The step that is being trained on."""
        return self.latest

    def move_to(self, run: Run, resumed: bool = False) -> None:
        self.start, self.resumed = run, resumed
        self.latest = Step(run.plan, moved_to=run.progress)  # the last step that the user got
        self.epoch_finished = False  # if so, the next iteration is empty
        self.moves += 1

    def restore(self, run: Run, history: History) -> None:
        self.move_to(run, resumed=True)
        self.history, self.keeps_place, self.loaded = history, True, run

    def advance(self, step: Step) -> None:
        self.latest, self.keeps_place = step, False

    def change(self, change: Change) -> None:
        """The iteration under way goes on, with other steps."""
        plan, progress = self.latest.run.changed(change)
        self.latest = replace(self.latest, plan=plan, moved_to=progress)
        self.history = replace(self.history, edited=True)
        self.loaded = self.latest.run if self.loaded and self.keeps_place else None
        self.keeps_place |= bool(change.skip)
        self.changes += 1

    @contextmanager
    def iteration(self) -> Iterator[int | None]:
        """Begin one `for` loop. Gives the epoch that it goes through, or None if it is empty."""
        if not self.size_given and self.num_replicas < _group_size():
            raise LoaderError(
                "this loader was made before the process group, so all ranks would get the same "
                "batches; make it afterwards, use CorpusDataModule under Lightning, or pass "
                "rank and world_size"
            )
        run, finished = self.current.run, self.epoch_finished
        # Train goes on where a loop broke off, as its state would. An evaluation must be whole.
        if self.current.steps and not run.plan.infinite and run.plan.picker.split.name != "train":
            run = run.at_epoch(self.start.epoch + 1)
        self.move_to(run, self.resumed)
        yield None if finished else run.epoch

    def stays_for(self, epoch: int) -> bool:
        """Whether the loader was just loaded or skipped into this epoch, or to its very end."""
        run, end = self.latest.run, self.plan.epochs.start(epoch + 1)
        at_end = run.epoch == epoch + 1 and run.progress.position == end
        return self.keeps_place and (run.epoch == epoch or at_end)

    def start_epoch(self, epoch: int) -> None:
        if self.loaded and self.loaded.epoch == epoch and not self.keeps_place:
            self.restore(self.loaded, self.history)  # a look at a batch must not replay the epoch
        run, self.loaded = self.latest.run, None
        if self.stays_for(whole_number("epoch", epoch, 0)):
            self.epoch_finished = epoch < run.epoch and not run.plan.infinite
        else:
            self.move_to(run.at_epoch(int(epoch)))
            self.keeps_place = False

    @property
    def epoch_steps(self) -> int | None:
        """Under `max_tokens` it takes a whole epoch's batching to tell, so it is remembered."""
        plan = self.plan
        if not self._counted or self._counted[0] is not plan:
            self._counted = plan, None if plan.infinite else plan.epoch_steps()
        return self._counted[1]

    def __len__(self) -> int:
        if self.epoch_steps is None:
            raise TypeError(
                "this loader has no length: it is infinite, or max_tokens gives each epoch its own "
                "number of steps, which `count_steps()` tells"
            )
        return self.epoch_steps
