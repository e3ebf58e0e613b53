"""TRL's best-fit packing of chats. Arguments: CHATS TOKENIZER LENGTH."""

import json
import sys

from datasets import load_dataset
from transformers import TokenizersBackend
from trl import pack_dataset

# AutoTokenizer would replace SmolLM2's pre-tokenizer, and so pack other tokens.
tokenizer, length = TokenizersBackend.from_pretrained(sys.argv[2]), int(sys.argv[3])
chats = load_dataset("json", data_files=sys.argv[1], split="train")
tokenized = chats.map(
    lambda chat: {"input_ids": tokenizer.apply_chat_template(chat["messages"], return_dict=False)},
    remove_columns=chats.column_names,
)
fitting = tokenized.filter(lambda chat: len(chat["input_ids"]) <= length)
rows = pack_dataset(fitting, length, strategy="bfd")["input_ids"]
print(json.dumps({"windows": len(rows), "tokens": sum(map(len, rows))}))
