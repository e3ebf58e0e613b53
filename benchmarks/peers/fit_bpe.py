"""Fit a byte-level BPE with `tokenizers`, for tiktoken. Arguments: SAMPLE SIZE RANKS."""

import json
import sys
from pathlib import Path

from ranks import write_ranks
from tokenizers import Tokenizer, models, pre_tokenizers, trainers

sample, size, ranks = sys.argv[1:]
tokenizer = Tokenizer(models.BPE())
tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
alphabet = pre_tokenizers.ByteLevel.alphabet()
trainer = trainers.BpeTrainer(vocab_size=int(size), initial_alphabet=alphabet, show_progress=False)
with Path(sample).open() as lines:
    tokenizer.train_from_iterator((json.loads(line)["text"] for line in lines), trainer)
write_ranks(tokenizer.to_str(), ranks)
