"""The recipe of transformers' run_clm.py: tokenize, then concatenate and chunk.

Arguments: CORPUS TOKENIZER LENGTH. A second run in the same folder finds the tokens in its cache.
"""

import json
import os
import sys
from itertools import chain
from pathlib import Path

from datasets import load_dataset
from transformers import AutoTokenizer

tokenizer, length = AutoTokenizer.from_pretrained(sys.argv[2]), int(sys.argv[3])


def tokenize(examples):
    return tokenizer(examples["text"])


def chunk(examples):
    joined = {column: list(chain(*lists)) for column, lists in examples.items()}
    starts = range(0, len(joined["input_ids"]) - length + 1, length)
    chunks = {column: [ids[i : i + length] for i in starts] for column, ids in joined.items()}
    return chunks | {"labels": chunks["input_ids"].copy()}


if __name__ == "__main__":
    files, cores = sorted(map(str, Path(sys.argv[1]).iterdir())), os.cpu_count()
    texts = load_dataset("json", data_files=files, split="train", num_proc=cores)
    tokenized = texts.map(tokenize, batched=True, num_proc=cores, remove_columns=texts.column_names)
    chunks = tokenized.map(chunk, batched=True, num_proc=cores)
    # The recipe adds no end token, so count one for each document, as the other side has.
    tokens = len(chunks) * length + len(texts)
    print(json.dumps({"tokens": tokens, "cache": tokenized.cache_files}))
