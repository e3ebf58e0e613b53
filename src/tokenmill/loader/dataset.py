"""The torch Datasets."""

import bisect
import operator
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils.data import Dataset

from tokenmill.arrays import Array
from tokenmill.format import IGNORE
from tokenmill.loader.batcher import Batcher
from tokenmill.loader.errors import whole_number
from tokenmill.loader.examples import LazyExamples, as_batch
from tokenmill.loader.order.mixture import Draws
from tokenmill.loader.order.passes import window_seeds
from tokenmill.loader.order.plan import StepPlan
from tokenmill.loader.storage.store import DrawnWindows, Windows


class WindowDataset(Dataset):
    """`dataset[i]` is one example. Those that a DataLoader fetches together are padded alike."""

    def __init__(self, batcher: Batcher, seed: int = 0) -> None:
        self.batcher, self.view, self.seed, self.epoch = batcher, batcher.view, seed, 0

    def set_epoch(self, epoch: int) -> None:
        """Give train's examples new random masks."""
        self.epoch = whole_number("epoch", epoch, 0)

    def __len__(self) -> int:
        return len(self.view.split)

    def _checked(self, indices: Sequence[int]) -> Array:
        windows, size = np.fromiter(map(operator.index, indices), np.int64), len(self)
        if not -size <= windows.min() <= windows.max() < size:
            wrong = windows[(windows < -size) | (windows >= size)][0]
            raise IndexError(f"there is no window {wrong:,}; {self.view.split.name} has {size:,}")
        return windows % size

    def __getitem__(self, index: int) -> Any:
        return self.__getitems__([index])[0]

    def __getitems__(self, indices: Sequence[int]) -> LazyExamples:
        places = self._checked(indices)
        drawn = self._windows(places)
        if drawn.seeds is not None and self.view.split.name == "train":
            # On several processes, Trainer does not call `set_epoch`. But it shuffles, so seeds
            # that depend on the rest of the batch are new in each epoch too.
            change = places.sum() - places + self.epoch
            drawn = drawn._replace(seeds=drawn.seeds + change.astype(np.uint64))
        (columns,) = self.batcher.batches(drawn, np.array([len(indices)]))
        return LazyExamples(self.view, columns)

    def _windows(self, indices: Array) -> DrawnWindows:
        view = self.view
        seeds = window_seeds(view.split, self.seed, 0, indices) if view.needs_seeds else None
        return DrawnWindows(indices, seeds)


class SampledDataset(WindowDataset):
    """A mixture or a subset: the draws of a plan, until each of its windows has come once.

    A trainer goes over the same dataset in each epoch, so a shorter one would lose data for good.
    """

    def __init__(self, batcher: Batcher, plan: StepPlan) -> None:
        super().__init__(batcher)
        self.turns, self.picker, sizes = plan.turns, plan.picker, plan.picker.sizes
        needed = sizes if plan.shares is None else sizes * (plan.shares[0] > 0)
        self._size = bisect.bisect_left(
            range(2**48), True, key=lambda position: all(self.turns.counts(position) >= needed)
        )

    def __len__(self) -> int:
        return self._size

    def _windows(self, indices: Array) -> DrawnWindows:
        draws = Draws(*np.hstack([self.turns.draws(n, n + 1) for n in indices.tolist()]))
        return self.picker.windows(draws, self.view.needs_seeds)


class Task(NamedTuple):
    """One batch for a worker to make."""

    drawn: DrawnWindows
    windows: Windows | None  # a stream's tokens: the main process reads for all its workers


class StepDataset(WindowDataset):
    """The loader's dataset. Given a Task, it returns the whole batch."""

    def __init__(
        self,
        batcher: Batcher,
        collate_fn: Callable[[list[Any]], Any] | None,
        transform: Callable[[Any], Any] | None,
    ) -> None:
        super().__init__(batcher)
        self.collate_fn, self.transform = collate_fn, transform

    def __getitem__(self, index: int | Task) -> Any:
        if isinstance(index, Task):
            return next(
                self.batches(index.drawn, np.array([len(index.drawn.indices)]), index.windows)
            )
        return super().__getitem__(index)

    def batches(
        self, drawn: DrawnWindows, sizes: Array, windows: Windows | None = None
    ) -> Iterator[Any]:
        if self.collate_fn:
            # Each example is a batch of one, so that it has no padding for the others' sake.
            alone = self.batcher.batches(drawn, np.ones_like(drawn.indices), windows)
            examples = (LazyExamples(self.view, columns)[0] for columns in alone)
            return (self._edited(list(islice(examples, size))) for size in sizes)
        batches = map(partial(as_batch, self.view), self.batcher.batches(drawn, sizes, windows))
        return map(self._edited, batches) if self.transform else batches

    def _edited(self, given: Any) -> "EditedBatch":
        """Call the user's functions, on a list of examples if there is a `collate_fn`."""
        before = sum(map(_count_labels, given if self.collate_fn else [given]))
        batch = self.collate_fn(given) if self.collate_fn else given
        batch = self.transform(batch) if self.transform else batch
        return EditedBatch(batch, _count_labels(batch) == before)


class EditedBatch(NamedTuple):
    """What the user's `collate_fn` or `transform` has made."""

    batch: Any
    same_targets: bool  # whether it has as many labels as the view gave


def _count_labels(batch: Any) -> int:
    """The labels that are not IGNORE, where a view would have them."""
    match batch:
        case {"labels": labels} | [_, labels, *_] if isinstance(labels, torch.Tensor | np.ndarray):
            return int((labels != IGNORE).sum())
    return 0
