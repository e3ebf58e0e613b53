"""A plain loop that builds each window of characters, as makemore's lessons do.

Arguments: a folder with one text file, and the context length.
"""

import json
import sys
from pathlib import Path

import numpy as np


def build(lines, length):
    id_of = {character: n for n, character in enumerate(["\n", *sorted(set("".join(lines)))])}
    contexts, targets = [], []
    for line in lines:
        context = [0] * length
        for character in line + "\n":
            contexts.append(context)
            targets.append(id_of[character])
            context = context[1:] + targets[-1:]
    return np.array(contexts, dtype=np.uint16), np.array(targets, dtype=np.uint16)


(path,) = Path(sys.argv[1]).iterdir()
contexts, targets = build(path.read_text().split("\n")[:-1], int(sys.argv[2]))
np.savez("windows.npz", contexts=contexts, targets=targets)
print(json.dumps({"windows": len(targets)}))
