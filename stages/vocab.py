"""Fit a tokenizer on a sample of the training text, or take a pretrained one."""

from tokenmill.base.layout import ASSIGNED, VOCAB, Index, write_json
from tokenmill.base.params import Params
from tokenmill.base.stage import run_stage
from tokenmill.base.tokens import VOCAB_FACTS
from tokenmill.format import TOKENIZER
from tokenmill.vocab.build import build_tokenizer


def main(params: Params) -> str:
    chats = any(source.kind == "chat" for source in params.exported.values())
    folder, origin = build_tokenizer(params.vocab, Index.read(ASSIGNED).shards, chats)
    folder.write(VOCAB / TOKENIZER)
    facts = folder.facts(params.vocab)
    write_json(VOCAB / VOCAB_FACTS, facts)
    return f"vocab: {facts.size:,} tokens {origin}"


if __name__ == "__main__":
    run_stage(main)
