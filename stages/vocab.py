"""Fit a tokenizer on a sample of the training text, or take a pretrained one."""

from tokenmill.params import Params
from tokenmill.pipeline.vocab.build import build_tokenizer
from tokenmill.runner.stage import run_stage
from tokenmill.shards.folders import ASSIGNED, VOCAB
from tokenmill.shards.outputs import Assigned
from tokenmill.shards.vocab import TOKENIZER_FOLDER


def main(params: Params) -> str:
    chats = any(source.traits.templated for source in params.exported.values())
    shards = Assigned.read(ASSIGNED).shards
    folder, origin = build_tokenizer(params.vocab, shards, chats, params.run)
    folder.write(TOKENIZER_FOLDER)
    vocab = folder.describe(params.vocab)
    vocab.write(VOCAB)
    return f"vocab: {vocab.size:,} tokens {origin}"


if __name__ == "__main__":
    run_stage(main)
