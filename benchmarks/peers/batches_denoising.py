"""Shuffled batches through a collator that hides tokens, from the tokens in 0.bin of this folder.

Arguments: TOKENIZER VIEW BATCH_SIZE ROW_LENGTH. The rows wait in memory in the form
that the collator takes quickest, so that little but the collator is timed.
"""

import sys
from functools import partial

import numpy as np
import t5_collator
import torch
import transformers
from batch_clock import clock
from torch.utils.data import DataLoader

tokenizer, view = transformers.AutoTokenizer.from_pretrained(sys.argv[1]), sys.argv[2]
size, length = map(int, sys.argv[3:])
tokens = np.fromfile("0.bin", np.uint16).astype(np.int64)
rows = tokens[: len(tokens) // length * length].reshape(-1, length)

if view == "masked":
    rows, collate = torch.from_numpy(rows), transformers.DataCollatorForLanguageModeling(tokenizer)
else:
    first_sentinel = tokenizer.convert_tokens_to_ids("<extra_id_0>")
    collate = partial(
        t5_collator.collate, first_sentinel=first_sentinel, eos=tokenizer.eos_token_id
    )

clock(lambda: DataLoader(rows, size, shuffle=True, collate_fn=collate))
