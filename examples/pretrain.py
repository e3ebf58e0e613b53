"""A whole pretraining run: torchrun --nproc-per-node 2 examples/pretrain.py

It needs an export with the text sources web, books and code. Kill it and run it again, on 1, 2, 4
or 8 ranks, and it goes on with the very next batch after its checkpoint.
"""

import argparse
import math
import os
from itertools import islice
from pathlib import Path

import torch
import torch.distributed as dist
from tiny_gpt import TinyGPT

from tokenmill.loader import IGNORE, Corpus

EARLY = {"web": 8, "books": 1, "code": 1}
LATE = {"web": 2, "books": 4, "code": 4}
ROWS = 8  # of a step at the full length, on all ranks together


@torch.no_grad()
def validate(model: TinyGPT, corpus: Corpus, device: torch.device) -> None:
    token_bytes = torch.tensor(corpus.token_bytes)
    for source in EARLY:
        totals = torch.zeros(3, dtype=torch.float64, device=device)
        for x, y in corpus.loader("valid", ROWS, "shifted", source=source):
            loss, targets = model(x.to(device), y.to(device)), y[y != IGNORE]
            totals += totals.new_tensor([loss, len(targets), token_bytes[targets].sum()])
        dist.all_reduce(totals)
        loss, targets, size = totals.tolist()
        if dist.get_rank() == 0:
            bits = loss / math.log(2) / size
            print(f"{source}: validation loss {loss / targets:.3f}, {bits:.3f} bits per byte")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("export", nargs="?", default="data/export")
    parser.add_argument("--steps", type=int, default=400)
    parser.add_argument("--checkpoint", type=Path, default="checkpoints/pretrain.pt")
    parser.add_argument("--save-every", type=int, default=20, help="steps")
    arguments = parser.parse_args()
    steps, checkpoint = arguments.steps, arguments.checkpoint

    cuda = torch.cuda.is_available()
    device = torch.device(f"cuda:{os.environ['LOCAL_RANK']}" if cuda else "cpu")
    dist.init_process_group("nccl" if cuda else "gloo", device_id=device if cuda else None)
    corpus, ranks = Corpus(arguments.export), dist.get_world_size()
    torch.manual_seed(0)
    model = TinyGPT(corpus.vocab_size, corpus.context_length).to(device)
    parallel = torch.nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)

    position = None  # the loader's state
    if checkpoint.exists():
        saved = torch.load(checkpoint, device, weights_only=True)
        model.load_state_dict(saved["model"])
        optimizer.load_state_dict(saved["optimizer"])
        position = saved["train"]

    # The mix is annealed over the last quarter of the run.
    schedule = {0: EARLY, steps * 3 // 4: EARLY, steps: LATE}
    # Rows start at a quarter of the length. There are more of them, so each step has equal tokens.
    for last_step, shorter in [(steps // 8, 4), (steps // 4, 2), (steps, 1)]:
        if position and position["step"] >= last_step:
            continue
        rows, length = ROWS * shorter // ranks, corpus.context_length // shorter
        train = corpus.loader(
            "train", rows, "shifted", context_length=length, weights=schedule, infinite=True
        )
        if position:
            train.load_state_dict(position)
        for x, y in islice(train, last_step - train.step):
            # DDP averages the ranks' gradients, so this gives the mean over all their targets.
            (parallel(x.to(device), y.to(device)) * ranks / train.step_targets).backward()
            optimizer.step()
            optimizer.zero_grad()
            if train.step % arguments.save_every == 0 and dist.get_rank() == 0:
                parts = {"model": model, "optimizer": optimizer, "train": train}
                draft = checkpoint.with_suffix(".draft")
                draft.parent.mkdir(parents=True, exist_ok=True)
                torch.save({name: part.state_dict() for name, part in parts.items()}, draft)
                draft.replace(checkpoint)
        position = train.state_dict()

    validate(model, corpus, device)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
