"""litdata's recipe for pretraining: `optimize` with tiktoken. Arguments: CORPUS RANKS [fork]."""

import json
import os
import sys
from pathlib import Path

import numpy as np
from litdata import TokensLoader, optimize
from ranks import load_encoding

encoding = load_encoding(sys.argv[2])


def encode(path):
    with Path(path).open() as lines:
        for line in lines:
            ids = encoding.encode_ordinary(json.loads(line)["text"])
            ids.append(encoding.eot_token)
            yield np.array(ids, dtype=np.uint16)


if __name__ == "__main__":
    optimize(
        encode,
        sorted(map(str, Path(sys.argv[1]).iterdir())),
        output_dir="chunks",
        chunk_bytes="64MB",
        item_loader=TokensLoader(),
        num_workers=os.cpu_count(),
        start_method=sys.argv[3] if sys.argv[3:] else None,  # by default it spawns its workers
    )
    chunks = json.loads(Path("chunks/index.json").read_text())["chunks"]
    print("\n" + json.dumps({"tokens": sum(chunk["dim"] for chunk in chunks)}))
