"""nanoGPT's recipe for characters, which uses one core. Argument: a folder with one text file."""

import json
import sys
from pathlib import Path

import numpy as np

(path,) = Path(sys.argv[1]).iterdir()
text = path.read_text()
id_of = {character: n for n, character in enumerate(sorted(set(text)))}
cut = int(len(text) * 0.9)
for name, part in (("train", text[:cut]), ("valid", text[cut:])):
    np.array([id_of[character] for character in part], dtype=np.uint16).tofile(f"{name}.bin")
print(json.dumps({"tokens": len(text)}))
