"""A LightningDataModule over an export. It needs the extra: `pip install tokenmill[lightning]`."""

import logging
import os
from typing import Any

from tokenmill.loader.corpus import Corpus
from tokenmill.loader.errors import ResumeError
from tokenmill.loader.loader import Loader

try:
    from lightning.pytorch import LightningDataModule
except ImportError as error:
    raise ImportError("this needs Lightning; run `pip install lightning`") from error

log = logging.getLogger("lightning.pytorch.tokenmill")  # prints as Lightning's own lines do

CORPUS_OPTIONS = ("cache_dir", "cache_limit_bytes", "storage_options")
TRAIN_OPTIONS = ("shuffle", "replacement", "infinite", "drop_last")


class CorpusDataModule(LightningDataModule):
    """`options` are those of `Corpus` and of `Corpus.loader`. `loaders` has the latest by split."""

    def __init__(
        self,
        path: str | os.PathLike[str] = "data/export",
        batch_size: int | None = None,
        **options: Any,
    ) -> None:
        super().__init__()
        self.corpus = Corpus(path, **{k: v for k, v in options.items() if k in CORPUS_OPTIONS})
        self.batch_size = batch_size  # Lightning's tuner sets it
        self.options = {k: v for k, v in options.items() if k not in CORPUS_OPTIONS}
        self.loaders: dict[str, Loader] = {}
        self._position: dict[str, Any] | None = None  # from a checkpoint, until train is opened

    def _open(self, split: str) -> Loader:
        options = {
            k: v for k, v in self.options.items() if split == "train" or k not in TRAIN_OPTIONS
        }
        if self.trainer:
            options |= {"rank": self.trainer.global_rank, "world_size": self.trainer.world_size}
        loader = self.corpus.loader(split, self.batch_size, **options)
        if split not in self.loaders and loader.sampler.rank == 0:
            sources = loader.dataset.gather.split.sources.values()
            documents = sum(source.splits[split].documents for source in sources)
            log.info(f"{split}: {documents:,} documents, {len(loader.dataset):,} examples")
        self.loaders[split] = loader
        return loader

    def train_dataloader(self) -> Loader:
        # Lightning may ask again in the middle of a run.
        under_way = self.trainer is not None and self.trainer.global_step > 0
        position = self.state_dict()["position"] if under_way else self._position
        loader, self._position = self._open("train"), None
        if self.trainer:
            limit = self.trainer.limit_train_batches
            loader.sampler.cut_short = isinstance(limit, int) or limit < 1
            # It reads one batch ahead wherever it cannot tell the number of steps.
            unsized = loader.sampler.epoch_steps is None and not isinstance(limit, int)
            loader.sampler.read_ahead = unsized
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
        position = self._position or (train.state_dict() if train is not None else None)
        return {"tokenizer": self.corpus.tokenizer_json, "position": position}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        if state_dict["tokenizer"] != self.corpus.tokenizer_json:
            raise ResumeError(
                f"the checkpoint was trained with another tokenizer than {self.corpus.export.url} "
                "has; restore the export that the run began on (`dvc checkout` at its commit)"
            )
        self.loaders.pop("train", None)
        self._position = state_dict["position"]
