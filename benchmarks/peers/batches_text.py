"""Shuffled batches of text with no workers, from the tokens in 0.bin, 1.bin, ... of this folder.

Arguments: PEER VIEW BATCH_SIZE CONTEXT_LENGTH SOURCES. What a peer must prepare is not timed.
"""

import sys
from pathlib import Path

import numpy as np
import torch
from batch_clock import clock
from torch.utils.data import DataLoader

peer, view, (size, context, sources) = sys.argv[1], sys.argv[2], map(int, sys.argv[3:])
width = context if view == "causal" else context + 1
WEIGHTS = [0.75, 0.25]


def flat(source):
    return np.memmap(f"{source}.bin", np.uint16, "r")


class Viewed:
    """The last lines of a training script: from rows of tokens to what the model takes."""

    def __init__(self, batches):
        self.batches = batches

    def __iter__(self):
        for ids in self.batches():
            ids = ids.long()
            if view == "causal":
                yield {"input_ids": ids, "labels": ids}
            else:
                yield ids[:, :-1], ids[:, 1:] if view == "shifted" else ids[:, -1]


def nanogpt():
    def get_batch():
        data = flat(0)  # nanoGPT maps the file anew for each batch
        starts = torch.randint(len(data) - context, (size,))

        def rows(ahead):
            spans = (data[i + ahead : i + ahead + context].astype(np.int64) for i in starts)
            return torch.stack([torch.from_numpy(span) for span in spans])

        x = rows(0)
        if view == "next_token":
            return x, torch.from_numpy(data[starts.numpy() + context].astype(np.int64))
        return (x, rows(1)) if view == "shifted" else {"input_ids": x, "labels": x}

    return lambda: iter(get_batch, None)


def makemore():
    """Every window is built beforehand and held in memory, at 8 bytes for each of its tokens."""
    windows = torch.from_numpy(flat(0).astype(np.int64)).unfold(0, width, 1)
    contexts, targets = windows[:, :-1].contiguous(), windows[:, -1].contiguous()

    def get_batch():
        chosen = torch.randint(len(targets), (size,))
        return contexts[chosen], targets[chosen]

    return lambda: iter(get_batch, None)


def hugging_face():
    import datasets
    import pyarrow as pa

    folders = [f"datasets-{source}-{width}" for source in range(sources)]
    for source, folder in enumerate(folders):
        if not Path(folder).exists():
            tokens = flat(source)[: len(flat(source)) // width * width].astype(np.int32)
            table = pa.table({"input_ids": pa.FixedSizeListArray.from_arrays(tokens, width)})
            datasets.Dataset(table).save_to_disk(folder)

    def make():
        parts = [datasets.load_from_disk(folder) for folder in folders]
        whole = datasets.interleave_datasets(parts, WEIGHTS, seed=0) if sources > 1 else parts[0]
        loader = DataLoader(whole.with_format("torch"), size, shuffle=True)
        return Viewed(lambda: (batch["input_ids"] for batch in loader))

    return make


def pieces(source):
    yield from np.array_split(np.array(flat(source)), 64)


def litdata():
    import litdata as ld

    for source in range(sources):
        if not Path(f"litdata-{source}").exists():
            settings = {"chunk_bytes": "64MB", "num_workers": 1, "start_method": "fork"}
            ld.optimize(
                pieces, [source], f"litdata-{source}", item_loader=ld.TokensLoader(), **settings
            )

    def make():
        parts = [
            ld.StreamingDataset(f"litdata-{n}", item_loader=ld.TokensLoader(width), shuffle=True)
            for n in range(sources)
        ]
        mixed = {"weights": WEIGHTS, "iterate_over_all": False}
        whole = ld.CombinedStreamingDataset(parts, **mixed) if sources > 1 else parts[0]
        loader = ld.StreamingDataLoader(whole, batch_size=size)
        return Viewed(lambda: loader)

    return make


if __name__ == "__main__":
    peers = {"nanoGPT": nanogpt, "makemore": makemore, "datasets": hugging_face, "litdata": litdata}
    clock(peers[peer]())
