"""A LightningDataModule over an export. lightning_sampler.py is the adapter's other half."""

import logging
import os
from typing import Any
from weakref import WeakSet

from tokenmill.loader.corpus import Corpus, loader_options
from tokenmill.loader.errors import ResumeError, check_options
from tokenmill.loader.loader import Loader
from tokenmill.loader.sampler import StepSampler

try:
    from lightning.pytorch import LightningDataModule
except ImportError as error:
    raise ImportError("this needs Lightning; run `pip install lightning`") from error

log = logging.getLogger("lightning.pytorch.tokenmill")  # prints as Lightning's own lines do

CORPUS_OPTIONS = ("cache_dir", "cache_limit_bytes", "storage_options")
TRAIN_OPTIONS = ("shuffle", "replacement", "infinite", "drop_last", "subset")
IN_TRAINER = {
    "train": "train_dataloader",
    "valid": "val_dataloaders",
    "test": "test_dataloaders",
    "predict": "predict_dataloaders",
}


class CorpusDataModule(LightningDataModule):
    """`options` are those of `Corpus` and of `Corpus.loader`."""

    def __init__(
        self,
        path: str | os.PathLike[str] = "data/export",
        batch_size: int | None = None,
        **options: Any,
    ) -> None:
        super().__init__()
        known = {*CORPUS_OPTIONS, *loader_options()} - {"split"}
        check_options("CorpusDataModule", options, sorted(known))
        self.corpus = Corpus(path, **{k: v for k, v in options.items() if k in CORPUS_OPTIONS})
        self.batch_size = batch_size  # Lightning's tuner sets it
        self.options = {k: v for k, v in options.items() if k not in CORPUS_OPTIONS}
        self._loaders: dict[str, Loader] = {}
        # Lightning copies a loader but not its sampler, so these tell which loaders are ours.
        self._samplers: WeakSet[StepSampler] = WeakSet()
        self._position: dict[str, Any] | None = None  # from a checkpoint, for the coming fit

    @property
    def loaders(self) -> dict[str, Loader]:
        """For each split, the loader that the trainer runs, or else the one opened last."""
        self._adopt_trainers_loaders()
        return self._loaders

    def _adopt_trainers_loaders(self) -> None:
        for split, name in IN_TRAINER.items():
            loader = getattr(self.trainer, name, None)
            if isinstance(loader, Loader) and loader.sampler in self._samplers:
                self._loaders[split] = loader

    def teardown(self, stage: str) -> None:
        self._adopt_trainers_loaders()
        if stage == "fit":
            self._position = None

    def _open(self, split: str) -> Loader:
        options = {
            k: v for k, v in self.options.items() if split == "train" or k not in TRAIN_OPTIONS
        }
        if self.trainer:  # under tensor parallelism, these differ from its global rank and size
            ranks = self.trainer.distributed_sampler_kwargs or {"rank": 0, "num_replicas": 1}
            options = {"rank": ranks["rank"], "world_size": ranks["num_replicas"]} | options
        loader = self.corpus.loader(split, self.batch_size, **options)
        if split not in self.loaders and (not self.trainer or self.trainer.is_global_zero):
            sources = loader.dataset.batcher.view.split.sources.values()
            documents = sum(source.splits[split].documents for source in sources)
            log.info(f"{split}: {documents:,} documents, {len(loader.dataset):,} examples")
        self._loaders[split] = loader
        self._samplers.add(loader.sampler)
        return loader

    def train_dataloader(self) -> Loader:
        # Lightning may ask again in the middle of a run.
        under_way = self.trainer is not None and self.trainer.global_step > 0
        position = self.state_dict()["position"] if under_way else self._position
        loader = self._open("train")
        loader.sampler.attach_data_module(
            self.trainer.limit_train_batches if self.trainer else None
        )
        if position:
            loader.load_state_dict(position)
        return loader

    def val_dataloader(self) -> Loader | list[Loader]:
        fitting = self.trainer is not None and self.trainer.state.fn == "fit"
        return [] if fitting and "valid" not in self.corpus.splits else self._open("valid")

    def test_dataloader(self) -> Loader:
        return self._open("test")

    def predict_dataloader(self) -> Loader:
        return self._open("predict")

    def state_dict(self) -> dict[str, Any]:
        train = self.loaders.get("train")
        position = self._position if train is None else train.state_dict()
        return {"tokenizer": self.corpus.tokenizer_json, "position": position}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        if state_dict["tokenizer"] != self.corpus.tokenizer_json:
            raise ResumeError(
                f"the checkpoint was trained with another tokenizer than {self.corpus.export.url} "
                "has; restore the export that the run began on (`dvc checkout` at its commit)"
            )
        state = self.trainer and self.trainer.state
        if state and state.status == "running" and state.fn != "fit":
            return  # a checkpoint that is only tested says nothing of a later fit
        if (train := self.loaders.pop("train", None)) is not None:
            self._samplers.discard(train.sampler)
        self._position = state_dict["position"]
