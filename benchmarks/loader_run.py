"""Time one of our loaders in a process of its own. Arguments: EXPORT CACHE OPTIONS, as a dict."""

import ast
import sys

import numpy as np
import torch

from benchmarks.peers.batch_clock import clock
from tokenmill.loader import Corpus

export, cache, options = sys.argv[1], sys.argv[2], ast.literal_eval(sys.argv[3])


def bare_gather() -> object:
    """The limit: random rows of one array in memory, widened to int64 once."""
    width, size = Corpus(export).context_length + 1, options["batch_size"]
    rows = np.lib.stride_tricks.sliding_window_view(np.fromfile(options["bare"], np.uint16), width)
    pick = np.random.default_rng(0).integers
    return iter(
        lambda: (torch.from_numpy(rows[pick(len(rows), size=size)].astype(np.int64)),), None
    )


if "bare" in options:
    clock(bare_gather)
else:
    clock(lambda: Corpus(export, cache_dir=cache).loader("train", **options))
