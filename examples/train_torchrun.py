"""Train on several ranks: torchrun --nproc-per-node 2 examples/train_torchrun.py

Kill it and run it again, and it goes on with the very next batch after its checkpoint.
"""

import argparse
import os
from pathlib import Path

import torch
import torch.distributed as dist
from tiny_gpt import TinyGPT

from tokenmill.loader import Corpus


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("export", nargs="?", default="data/export")
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--checkpoint", type=Path, default="checkpoints/torchrun.pt")
    parser.add_argument("--save-every", type=int, default=3, help="steps")
    arguments = parser.parse_args()

    cuda = torch.cuda.is_available()
    device = torch.device(f"cuda:{os.environ['LOCAL_RANK']}" if cuda else "cpu")
    dist.init_process_group("nccl" if cuda else "gloo", device_id=device if cuda else None)
    corpus = Corpus(arguments.export)
    train = corpus.loader("train", batch_size=2, view="shifted")  # it finds its rank by itself
    valid = corpus.loader("valid", batch_size=2, view="shifted")

    torch.manual_seed(0)
    model = TinyGPT(corpus.vocab_size, corpus.context_length).to(device)
    parallel = torch.nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)
    parts = {"model": model, "optimizer": optimizer, "train": train}
    if arguments.checkpoint.exists():
        for name, state in torch.load(arguments.checkpoint, device, weights_only=True).items():
            parts[name].load_state_dict(state)

    def save() -> None:
        draft = arguments.checkpoint.with_suffix(".draft")
        draft.parent.mkdir(parents=True, exist_ok=True)
        torch.save({name: part.state_dict() for name, part in parts.items()}, draft)
        draft.replace(arguments.checkpoint)

    @torch.no_grad()
    def validation_loss() -> float:
        loss, targets = torch.zeros((), device=device), 0
        for x, y in valid:
            loss += model(x.to(device), y.to(device))
            targets += valid.step_targets  # of all ranks
        dist.all_reduce(loss)
        return loss.item() / targets

    for epoch in range(train.epoch, arguments.epochs):
        for step, (x, y) in enumerate(train, 1):
            # DDP averages the ranks' gradients, so this gives the mean over all their targets.
            loss = parallel(x.to(device), y.to(device)) * dist.get_world_size() / train.step_targets
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            if step % arguments.save_every == 0 and dist.get_rank() == 0:
                save()
        loss = validation_loss()
        if dist.get_rank() == 0:
            save()
            print(f"epoch {epoch + 1}: validation loss {loss:.3f}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
