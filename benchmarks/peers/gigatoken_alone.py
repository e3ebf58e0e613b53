"""The practical limit: files to one flat file, with no end tokens, splits, windows or cache.

Arguments: CORPUS TOKENIZER. It runs in the project's environment, which has gigatoken.
"""

import json
import sys
from pathlib import Path

import awkward as ak
import gigatoken
import numpy as np

tokenizer = gigatoken.Tokenizer.from_json(Path(sys.argv[2], "tokenizer.json").read_text())
files = sorted(map(str, Path(sys.argv[1]).iterdir()))
documents = tokenizer.encode_files(gigatoken.JsonlFileSource(files))
ids = ak.to_numpy(ak.flatten(documents)).astype(np.uint16)
ids.tofile("tokens.bin")
print(json.dumps({"tokens": len(ids) + len(documents)}))  # with the end tokens that others add
