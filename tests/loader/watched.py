"""Run the example named in $EXAMPLE, note each training batch, and die at the one in $DIE_AT."""

import importlib
import itertools
import os
import signal
import sys
from pathlib import Path

import torch

sys.path.insert(0, str(Path(__file__).parents[2] / "examples"))
from tiny_gpt import TinyGPT

forward, calls = TinyGPT.forward, itertools.count()


def watched_forward(model, x, y):
    if torch.is_grad_enabled():
        torch.distributed.barrier()  # so that rank 0 has finished its checkpoint
        if next(calls) == int(os.environ["DIE_AT"]):
            os.kill(os.getpid(), signal.SIGKILL)
        with Path(f"rank{torch.distributed.get_rank()}.jsonl").open("a") as notes:
            print(y.tolist(), file=notes)
    return forward(model, x, y)


TinyGPT.forward = watched_forward
importlib.import_module(os.environ["EXAMPLE"]).main()
