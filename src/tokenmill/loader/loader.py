"""The torch DataLoader."""

from collections import deque
from collections.abc import Callable, Iterator
from itertools import chain, pairwise, starmap
from typing import Any, TypeVar

from torch.utils.data import DataLoader

from tokenmill.arrays import offsets_of
from tokenmill.loader.accelerate_prepared import AcceleratePrepared
from tokenmill.loader.chunks import Chunk, chunks_of
from tokenmill.loader.dataset import EditedBatch, StepDataset, Task
from tokenmill.loader.errors import LoaderError, OptionError, whole_number
from tokenmill.loader.lightning_sampler import LightningSampler
from tokenmill.loader.order import state
from tokenmill.loader.order.resume import resume, save
from tokenmill.loader.order.run import Change, Run
from tokenmill.loader.order.schedule import Schedule, Weights
from tokenmill.loader.sampler import Step
from tokenmill.loader.storage import store

T = TypeVar("T")


def no_collate(batch: Any) -> Any:
    """The dataset returns whole batches, so DataLoader has nothing to collate."""
    return batch


class Loader(AcceleratePrepared, DataLoader):
    """Made by `Corpus.loader`. Each `for` over it goes to the end of an epoch."""

    dataset: StepDataset
    sampler: LightningSampler

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        sampler = self.sampler
        if not isinstance(sampler, LightningSampler):
            raise OptionError(
                "the loader's sampler was replaced, as Lightning's overfit_batches does; "
                "use shuffle=False and limit_train_batches"
            )
        with sampler.iteration() as epoch:
            moves, start = sampler.moves, sampler.start
            make = self._from_workers if self.num_workers or self.pin_memory else self._in_process
            for step, batch in make(epoch):
                sampler.advance(step)
                if isinstance(batch, EditedBatch):
                    sampler.knows_targets &= batch.same_targets
                    batch = batch.batch
                yield batch if self.move is None else self.move(batch)
                if sampler.moves != moves:
                    if not step.plan.infinite and step.run.epoch > start.epoch:
                        return  # that was the last step anyway
                    self._take_turns(start)
                    moves = sampler.moves

    def _take_turns(self, start: Run) -> None:
        """Two iterations may overlap only if all epochs are alike, and they share no workers."""
        picker = start.plan.picker
        if picker.split.name == "train" or picker.options.shuffle or self.persistent_workers:
            raise LoaderError(
                "during this iteration another began, or load_state_dict or set_epoch moved the "
                "loader, which has one place in the data; go on with a new iteration, and to look "
                "at other batches open a second loader"
            )
        self.sampler.move_to(start)

    def _each_step(
        self, epoch: int | None, prepare: Callable[[Chunk], Iterator[T]]
    ) -> Iterator[tuple[Step, T]]:
        """Each coming step, with what is prepared for it. After a change, it begins again."""
        sampler, changes = self.sampler, None
        while changes != sampler.changes:
            run, changes = sampler.latest.run, sampler.changes
            if not run.plan.infinite and run.epoch != epoch:
                return
            chunks = chunks_of(run, self.dataset.batcher, sampler.rank, sampler.num_replicas)
            for pair in chain.from_iterable(zip(c.steps, prepare(c), strict=True) for c in chunks):
                yield pair
                if changes != sampler.changes:
                    break

    def _in_process(self, epoch: int | None) -> Iterator[tuple[Step, Any]]:
        """DataLoader's own loop costs more than a small batch does, so this one replaces it."""
        return self._each_step(epoch, lambda chunk: self.dataset.batches(chunk.drawn, chunk.sizes))

    def _from_workers(self, epoch: int | None) -> Iterator[tuple[Step, Any]]:
        """After a change the workers stay, and the batches that they had begun are dropped."""
        sampler, sent, planned = self.sampler, deque[tuple[int, Step]](), None

        def tasks() -> Iterator[Task]:
            nonlocal planned
            for step, task in self._each_step(epoch, self._tasks):
                sent.append((sampler.changes, step))
                yield task
            planned = sampler.changes

        while planned != sampler.changes:  # again, if one came after the epoch's last task was sent
            sampler.tasks = tasks()
            for batch in super().__iter__():
                changes, step = sent.popleft()
                if changes == sampler.changes:
                    yield step, batch

    def _tasks(self, chunk: Chunk) -> Iterator[Task]:
        batcher = self.dataset.batcher
        fetched = batcher.fetch(chunk.drawn) if batcher.stream else None
        for rows in starmap(slice, pairwise(offsets_of(chunk.sizes))):
            own = fetched and fetched._replace(spans=fetched.spans[rows])
            margin = store.margin(batcher.view.split.context_length)
            yield Task(chunk.drawn.take(rows), own and store.compact(own, margin))

    @property
    def epoch(self) -> int:
        """The epoch under way, from 0, or at its end the next."""
        return self.sampler.current.run.epoch

    @property
    def step(self) -> int:
        """How many steps the run has taken or skipped, and so the number of the next one."""
        return self.sampler.current.after.step

    def set_epoch(self, epoch: int) -> None:
        """Start this epoch next. After `load_state_dict`, the state's own epoch keeps its place."""
        self.sampler.start_epoch(epoch)

    def set_weights(self, weights: Weights) -> None:
        """Mix the next batches by these weights, or by this schedule. Call it on every rank."""
        split = self.sampler.plan.picker.split
        if split.name != "train":
            raise OptionError(f"only train is mixed, and this loader reads {split.name}")
        self.sampler.change(Change(Schedule.of(weights, self.sampler.weigh_by, [*split.sources])))

    def skip(self, steps: int) -> None:
        """Go on as if so many batches had been taken. Call it on every rank."""
        self.sampler.change(Change(skip=whole_number("steps", steps, 0)))

    @property
    def step_targets(self) -> int:
        """The targets in the latest batch of all ranks together. It takes no communication."""
        if not self.sampler.knows_targets:
            raise OptionError(
                "step_targets cannot count for the other ranks, because `transform` or "
                "`collate_fn` has changed, moved or removed the labels; count the targets of each "
                "rank's batch, and add them up with torch.distributed.all_reduce"
            )
        steps, number = self.sampler.current.steps, self.sampler.current.number
        return self.dataset.batcher.count_targets(steps.of_step(number)) if steps else 0

    def count_steps(self) -> int:
        """The steps from here to the epoch's end."""
        plan, progress = self.sampler.current.run
        return plan.count_steps(progress)

    def mixture(self) -> dict[str, dict[str, float]]:
        """What each source has given so far, to all ranks. `epochs` above 1 means repeats."""
        run = self.sampler.current.run
        picker, windows = run.plan.picker, run.given()
        tokens = windows * picker.split.tokens_per_window()
        return {
            name: {
                "windows": int(windows[n]),
                "share": float(windows[n] / max(windows.sum(), 1)),
                "token_share": float(tokens[n] / max(tokens.sum(), 1)),
                "epochs": float(windows[n] / max(picker.sizes[n], 1)),
            }
            for n, name in enumerate(picker.split.sources)
        }

    def state_dict(self) -> dict[str, Any]:
        """The place after the latest batch, as plain JSON. It is the same on every rank."""
        sampler, view = self.sampler, self.dataset.batcher.view
        return state.dump(save(sampler.current.run, sampler.history, view, sampler.num_replicas))

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        """Make the next iteration go on from a state, with that state's seed and lanes."""
        sampler, view = self.sampler, self.dataset.batcher.view
        sampler.restore(*resume(state.parse(saved), sampler.plan, sampler.history, view))
