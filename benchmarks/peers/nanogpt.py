"""nanoGPT's recipe: `datasets.map` with tiktoken, then flat files. Arguments: CORPUS RANKS."""

import json
import os
import sys
from pathlib import Path

import numpy as np
from datasets import load_dataset
from ranks import load_encoding

encoding = load_encoding(sys.argv[2])


def encode(example):
    ids = encoding.encode_ordinary(example["text"])
    ids.append(encoding.eot_token)
    return {"ids": ids, "len": len(ids)}


if __name__ == "__main__":
    files, cores = sorted(map(str, Path(sys.argv[1]).iterdir())), os.cpu_count()
    form = (
        {"path": "text", "sample_by": "document"} if files[0].endswith(".txt") else {"path": "json"}
    )
    dataset = load_dataset(**form, data_files=files, split="train", num_proc=cores)
    splits = dataset.train_test_split(test_size=0.0005, seed=0, shuffle=True)
    tokens = 0
    for name, split in splits.map(encode, remove_columns=["text"], num_proc=cores).items():
        total = int(split.with_format("numpy")["len"][:].sum())
        flat = np.memmap(f"{name}.bin", dtype=np.uint16, mode="w+", shape=total)
        pieces, at = min(1024, len(split)), 0
        for index in range(pieces):
            piece = split.shard(pieces, index, contiguous=True).with_format("numpy")
            ids = np.concatenate(piece["ids"][:])
            flat[at : at + len(ids)] = ids
            at += len(ids)
        flat.flush()
        tokens += total
    print(json.dumps({"tokens": tokens, "files": [f"{name}.bin" for name in splits]}))
