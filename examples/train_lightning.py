"""Train with Lightning: python examples/train_lightning.py --devices 2

Kill it and run it again, and it goes on with the very next batch after its checkpoint.
"""

import argparse
from pathlib import Path

import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from tiny_gpt import TinyGPT

from tokenmill.loader.lightning import CorpusDataModule


class LanguageModel(lightning.LightningModule):
    def __init__(self, vocab_size: int, context_length: int) -> None:
        super().__init__()
        self.model = TinyGPT(vocab_size, context_length)

    def step(self, batch: tuple[torch.Tensor, torch.Tensor], split: str) -> tuple:
        """A loss whose mean over the ranks is the mean over all their targets, and their count."""
        targets = self.trainer.datamodule.loaders[split].step_targets
        return self.model(*batch) * self.trainer.world_size / targets, targets

    def training_step(self, batch: tuple[torch.Tensor, torch.Tensor]) -> torch.Tensor:
        return self.step(batch, "train")[0]

    def validation_step(self, batch: tuple[torch.Tensor, torch.Tensor]) -> None:
        loss, targets = self.step(batch, "valid")
        self.log("valid_loss", loss, batch_size=targets, sync_dist=True, prog_bar=True)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.AdamW(self.parameters(), lr=3e-3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("export", nargs="?", default="data/export")
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--devices", type=int, default=1)
    parser.add_argument("--checkpoint", type=Path, default="checkpoints/lightning.ckpt")
    parser.add_argument("--save-every", type=int, default=3, help="steps")
    arguments = parser.parse_args()

    torch.manual_seed(0)
    data = CorpusDataModule(arguments.export, batch_size=2, view="shifted")
    model = LanguageModel(data.corpus.vocab_size, data.corpus.context_length)
    path = arguments.checkpoint
    saver = ModelCheckpoint(
        path.parent,
        path.stem,
        every_n_train_steps=arguments.save_every,
        enable_version_counter=False,
    )
    trainer = lightning.Trainer(
        max_epochs=arguments.epochs, devices=arguments.devices, callbacks=[saver], logger=False
    )
    trainer.fit(model, data, ckpt_path=path if path.exists() else None)
    if trainer.is_global_zero and (loss := trainer.callback_metrics.get("valid_loss")):
        print(f"epoch {trainer.current_epoch}: validation loss {loss:.3f}")


if __name__ == "__main__":
    main()
