"""Shuffled, padded batches from `datasets` through a collator, with no workers.

Arguments: EXAMPLES TOKENIZER COLLATOR BATCH_SIZE, where EXAMPLES is a Parquet file of `input_ids`
and `labels`, and COLLATOR is the name of one in transformers or TRL.
"""

import sys

import datasets
import transformers
from batch_clock import clock
from torch.utils.data import DataLoader

examples, tokenizer_folder, collator, size = sys.argv[1:]
tokenizer = transformers.AutoTokenizer.from_pretrained(tokenizer_folder)
tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
dataset = datasets.Dataset.from_parquet(examples)

if collator == "DataCollatorForSeq2Seq":
    collate = transformers.DataCollatorForSeq2Seq(tokenizer)
elif collator == "TRL":
    from trl.trainer.sft_trainer import DataCollatorForLanguageModeling

    collate = DataCollatorForLanguageModeling(tokenizer.pad_token_id)
else:
    flatten = transformers.DataCollatorWithFlattening()

    def collate(rows):  # one long row; give it a line for each example, so that they are counted
        batch = flatten(rows)
        return batch | {"input_ids": batch["input_ids"].expand(len(rows), -1)}


clock(lambda: DataLoader(dataset, int(size), shuffle=True, collate_fn=collate))
