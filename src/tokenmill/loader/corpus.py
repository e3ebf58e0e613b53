"""The way in: an export, opened for training."""

import os
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, get_args

import numpy as np

from tokenmill.arrays import Array
from tokenmill.loader import trace
from tokenmill.loader.batcher import Batcher
from tokenmill.loader.errors import (
    OptionError,
    check_choice,
    check_options,
    checks_options,
    options_of,
    whole_number,
)
from tokenmill.loader.order.plan import new_plan
from tokenmill.loader.order.schedule import Schedule, WeighBy, Weights
from tokenmill.loader.order.step_size import StepSize, step_size
from tokenmill.loader.storage.cache import DEFAULT_LIMIT_BYTES, Cache
from tokenmill.loader.storage.export import Export
from tokenmill.loader.storage.split import choose_sources, splits_of
from tokenmill.loader.storage.store import DrawnWindows
from tokenmill.loader.tokenizer import load_tokenizer, token_bytes
from tokenmill.loader.views import VIEW_OPTIONS, Sources, open_view

if TYPE_CHECKING:
    import datasets
    import pandas as pd
    from tokenizers import Tokenizer

    from tokenmill.loader.dataset import WindowDataset
    from tokenmill.loader.loader import Loader


class Corpus:
    """An export in a folder, or at any URL that fsspec opens with `storage_options`."""

    @checks_options
    def __init__(
        self,
        path: str | os.PathLike[str] = "data/export",
        *,
        cache_dir: str | os.PathLike[str] | None = None,
        cache_limit_bytes: int = DEFAULT_LIMIT_BYTES,
        storage_options: dict[str, Any] | None = None,
    ) -> None:
        self.export = Export(path, storage_options)
        self.cache = Cache(cache_dir, whole_number("cache_limit_bytes", cache_limit_bytes, 0))
        self.manifest = manifest = self.export.manifest
        self.context_length = manifest.context_length
        self.vocab_size = manifest.vocabulary.size
        self.pad_id = manifest.vocabulary.pad_id
        self.splits = splits_of(manifest)
        self.sources = list(manifest.sources)
        # Read now, so that a rebuild during the run cannot swap it.
        self.tokenizer_json = self.export.tokenizer_json

    def __repr__(self) -> str:
        return f"Corpus({self.export.url!r}, splits={self.splits}, sources={self.sources})"

    @cached_property
    def tokenizer(self) -> "Tokenizer":
        return load_tokenizer(self.export)

    @cached_property
    def token_bytes(self) -> Array:
        """The bytes of text that each id stands for, for bits per byte. A special token has 0."""
        return token_bytes(self.tokenizer, self.vocab_size)

    def dataset(
        self,
        split: str,
        view: str | None = None,
        *,
        source: Sources = None,
        context_length: int | None = None,
        weights: Mapping[str, float] | None = None,
        weigh_by: WeighBy = "windows",
        subset: float = 1,
        seed: int = 0,
        **options: Any,
    ) -> "WindowDataset":
        """A map-style torch Dataset. `options` are those of a View."""
        from tokenmill.loader.dataset import SampledDataset, WindowDataset

        check_options("Corpus.dataset", options, [*options_of(self.dataset), *sorted(VIEW_OPTIONS)])
        source, schedule = self._mixture(split, source, weights, weigh_by)
        if schedule and schedule.changes:
            raise OptionError(
                "a dataset has no steps; for a schedule of weights, use corpus.loader"
            )
        chosen = open_view(self.export, split, source, view, context_length, **options)
        if not schedule and subset == 1:
            return WindowDataset(Batcher(chosen, self.cache), whole_number("seed", seed, 0))
        plan = new_plan(
            chosen.split,
            schedule,
            StepSize(rows=1),
            shuffle=bool(schedule),
            seed=seed,
            subset=subset,
        )
        return SampledDataset(Batcher(chosen, self.cache), plan)

    def loader(
        self,
        split: str,
        batch_size: int | None = None,
        view: str | None = None,
        *,
        source: Sources = None,
        context_length: int | None = None,
        weights: Weights | None = None,
        weigh_by: WeighBy = "windows",
        subset: float = 1,
        shuffle: bool | None = None,
        seed: int = 0,
        replacement: bool = False,
        infinite: bool = False,
        drop_last: bool = False,
        by_length: bool = False,
        max_tokens: int | None = None,
        streaming: bool = False,
        lanes: int | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        transform: Callable[[Any], Any] | None = None,
        collate_fn: Callable[[list[Any]], Any] | None = None,
        **options: Any,
    ) -> "Loader":
        """A torch DataLoader. `options` are those of a View, and DataLoader's own."""
        import torch

        from tokenmill.loader.dataset import StepDataset
        from tokenmill.loader.lightning_sampler import LightningSampler
        from tokenmill.loader.loader import Loader, no_collate
        from tokenmill.loader.sampler import choose_rank

        if {"sampler", "batch_sampler"} & options.keys() or options.get("in_order") is False:
            raise OptionError(
                "the loader keeps its own order, so it takes no sampler, batch_sampler or "
                "in_order=False; for another order, give `corpus.dataset` to a DataLoader"
            )
        check_options("Corpus.loader", options, loader_options())
        shuffle = split == "train" or replacement if shuffle is None else shuffle
        if replacement and not shuffle:
            raise OptionError("replacement=True draws at random; leave out shuffle=False")
        source, schedule = self._mixture(split, source, weights, weigh_by)
        view_options = {name: options.pop(name) for name in options.keys() & VIEW_OPTIONS}
        chosen = open_view(self.export, split, source, view, context_length, **view_options)
        by_length = by_length or max_tokens is not None
        if split == "predict" and by_length and not chosen.index:
            raise OptionError(
                "by_length and max_tokens change the order of the rows to predict; leave them out, "
                "or add index=True and sort the outputs by that"
            )
        size_given = world_size is not None
        rank, world_size = choose_rank(rank, world_size)

        batcher = Batcher(chosen, None if streaming else self.cache)
        plan = new_plan(
            chosen.split,
            schedule,
            step_size(batch_size, max_tokens, world_size, chosen.widest()),
            widths=batcher.widths if by_length else None,
            infinite=bool(infinite),
            drop_last=bool(drop_last),
            shuffle=bool(shuffle),
            seed=seed,
            replacement=bool(replacement),
            subset=subset,
            streaming=bool(streaming),
            lanes=lanes,
        )
        sampler = LightningSampler(plan, rank, world_size, weigh_by, size_given=size_given)
        # Workers take their seeds from this, and so leave the model's random numbers alone.
        generator = torch.Generator().manual_seed((plan.picker.options.seed << 20 | rank) % 2**63)
        options.setdefault("generator", generator)
        dataset = StepDataset(batcher, collate_fn, transform)
        return Loader(dataset, None, sampler=sampler, collate_fn=no_collate, **options)

    def _mixture(
        self, split: str, source: Sources, weights: Weights | None, weigh_by: WeighBy
    ) -> tuple[Sources, Schedule | None]:
        """Only train is mixed: a held-out window that counted twice would bias the result."""
        check_choice("weigh_by", weigh_by, get_args(WeighBy))
        if weights is None:
            return source, None
        if source is not None:
            raise OptionError("weights names the sources already; leave out `source`")
        schedule = Schedule.of(weights, weigh_by, self.sources)
        if split == "train":
            return schedule.weights, schedule
        if split == "predict":  # it keeps every row
            return None, None
        present = choose_sources(self.manifest, split, None)
        if not (weighted := [name for name in present if any(schedule.weights.get(name, []))]):
            raise OptionError(
                f"no source in weights has a {split} split; add one of {', '.join(present)}, "
                "or leave out `weights`"
            )
        return weighted, None

    @checks_options
    def locate(
        self,
        split: str,
        index: int,
        view: str | None = None,
        *,
        source: Sources = None,
        context_length: int | None = None,
    ) -> trace.Location:
        """Where the window at an index of the `dataset` with these options lies in the export."""
        windows = open_view(self.export, split, source, view, context_length).split
        if not 0 <= index < len(windows):
            raise OptionError(f"there is no window {index:,}; {split} has {len(windows):,}")
        return trace.locate(windows, DrawnWindows(np.array([index])))[0]

    @checks_options
    def locate_step(self, state: dict[str, Any], step: int = 0) -> list[list[trace.Location]]:
        """Each rank's windows in the step so many after a loader's state; 0 is the next one."""
        return trace.locate_step(self.export, self.cache, state, whole_number("step", step, 0))

    def to_datasets(
        self,
        split: str = "train",
        view: str | None = None,
        *,
        source: Sources = None,
        **options: Any,
    ) -> "datasets.Dataset":
        """The examples of `dataset` with these options, unpadded, for TRL's trainers."""
        from tokenmill.loader.hf_dataset import BATCH_OPTIONS, to_datasets

        for name in options.keys() & BATCH_OPTIONS.keys():
            raise OptionError(f"to_datasets leaves padding to the trainer; leave out `{name}`")
        examples = self.dataset(split, view, source=source, **options, **BATCH_OPTIONS)
        return to_datasets(examples, self.cache, options)

    @checks_options
    def to_pandas(
        self, split: str = "train", *, source: Sources = None, limit: int | None = None
    ) -> "pd.DataFrame":
        """The export's rows, or the first `limit` of them, with their text decoded."""
        names = choose_sources(self.manifest, split, source)
        return trace.to_frame(self.export, split, names, self.tokenizer, limit)


def loader_options() -> list[str]:
    """The names of all that `Corpus.loader` takes."""
    from torch.utils.data import DataLoader

    names = {*options_of(Corpus.loader, DataLoader.__init__), *VIEW_OPTIONS}
    return sorted(names - {"dataset", "sampler", "batch_sampler"})
