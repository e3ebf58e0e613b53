"""datatrove's `DocumentTokenizer`, with its shuffle off. Arguments: CORPUS TOKENIZER."""

import json
import os
import sys
from pathlib import Path

from datatrove.executor import LocalPipelineExecutor
from datatrove.pipeline.readers import JsonlReader
from datatrove.pipeline.tokens import DocumentTokenizer

if __name__ == "__main__":
    tokenize = DocumentTokenizer(
        "tokens",
        f"{sys.argv[2]}/tokenizer.json",
        eos_token="<|endoftext|>",
        batch_size=1000,  # its default of 10,000 takes gigabytes, and longer
        shuffle_documents=False,
    )
    steps = [JsonlReader(sys.argv[1]), tokenize]
    LocalPipelineExecutor(steps, tasks=os.cpu_count(), logging_dir="logs").run()
    files = sorted(Path("tokens").glob("*.ds"))
    tokens = sum(file.stat().st_size for file in files) // 2
    print(json.dumps({"tokens": tokens, "files": list(map(str, files))}))
