"""A byte-level BPE in tiktoken's form. As a script: TOKENIZER_JSON RANKS converts one."""

import base64
import json
import sys
from pathlib import Path


def write_ranks(tokenizer_json, path):
    """tokenizer.json spells each byte as a printable character; tiktoken wants the bytes."""
    printable = [b for b in range(256) if chr(b).isprintable() and b != ord(" ")]
    others = [b for b in range(256) if b not in printable]
    byte_of = {chr(b): b for b in printable} | {chr(256 + n): b for n, b in enumerate(others)}
    saved = json.loads(tokenizer_json)
    special = {token["content"] for token in saved["added_tokens"]}
    with Path(path).open("wb") as file:
        for token, rank in saved["model"]["vocab"].items():
            if token not in special:
                file.write(b"%s %d\n" % (base64.b64encode(bytes(map(byte_of.get, token))), rank))


def load_encoding(path):
    """What `tiktoken.get_encoding("gpt2")` gives, from a local file."""
    import tiktoken
    from tiktoken_ext.openai_public import r50k_pat_str

    pairs = map(bytes.split, Path(path).read_bytes().splitlines())
    ranks = {base64.b64decode(token): int(rank) for token, rank in pairs}
    special = {"<|endoftext|>": len(ranks)}
    encoding = tiktoken.Encoding(
        "local", pat_str=r50k_pat_str, mergeable_ranks=ranks, special_tokens=special
    )
    # A registered encoding travels to a worker by name. Any other is pickled whole, which is slow.
    tiktoken.registry.ENCODINGS["local"] = encoding
    return encoding


if __name__ == "__main__":
    write_ranks(Path(sys.argv[1]).read_text(), sys.argv[2])
