"""Run a trainer on several processes, and save what each one saw. Arguments: TRAINER EXPORT PORT.

The processes are forked, so that the libraries are imported only once.
"""

import json
import os
import sys
from pathlib import Path

import torch

from tokenmill.loader import Corpus

trainer, export, port = sys.argv[1:]

if trainer == "lightning":
    import lightning
    from lightning.pytorch.strategies import ModelParallelStrategy
    from torch.distributed.tensor.parallel import ColwiseParallel, parallelize_module

    from tokenmill.loader.lightning import CorpusDataModule

    PROCESSES = 4

    class Model(lightning.LightningModule):
        def configure_model(self):
            mesh = self.device_mesh["tensor_parallel"]
            self.layer = parallelize_module(torch.nn.Linear(1, 2), mesh, ColwiseParallel())
            self.seen = []

        def training_step(self, batch):
            self.seen.append(batch["index"].tolist())
            return self.layer(batch["index"][:, None].float()).sum()

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0)

    def train():
        quiet = {"logger": False, "enable_progress_bar": False, "enable_checkpointing": False}
        strategy = ModelParallelStrategy(data_parallel_size=2, tensor_parallel_size=2)
        run = lightning.Trainer(accelerator="cpu", devices=4, strategy=strategy, max_epochs=2, limit_val_batches=0, **quiet)  # fmt: skip
        run.fit(model := Model(), CorpusDataModule(export, 50, index=True))
        return model.seen

else:
    from accelerate import Accelerator

    PROCESSES = 2

    def train():
        """Take two steps, save, take one more, and then load and go on to the second epoch's end."""
        accelerator, model = Accelerator(cpu=True), torch.nn.Linear(1, 1)
        loader = Corpus(export).loader("train", 50, index=True)
        model, loader = accelerator.prepare(model, loader)
        seen = []
        for batch in loader:
            if loader.step == 3:
                break
            accelerator.backward(model(batch["index"][:, None].float()).sum())
            seen.append(batch["index"].tolist())
            accelerator.save_state("checkpoint")
        accelerator.wait_for_everyone()
        accelerator.load_state("checkpoint")
        return seen + [batch["index"].tolist() for _ in range(2) for batch in loader]


def process(rank):
    ranks = {
        "RANK": rank,
        "LOCAL_RANK": rank,
        "WORLD_SIZE": PROCESSES,
        "LOCAL_WORLD_SIZE": PROCESSES,
    }
    meeting = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port}
    os.environ.update({name: str(value) for name, value in (ranks | meeting).items()})
    Path(f"rank{rank}.json").write_text(json.dumps(train()))


torch.multiprocessing.start_processes(process, nprocs=PROCESSES, start_method="fork")
