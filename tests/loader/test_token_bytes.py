"""`corpus.token_bytes`: over a text's ids, it adds up to the text's length in UTF-8."""

import pytest
from project import NO_HOLDOUT, prose
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

from tokenmill.loader import Corpus

WORDS = [*prose(30), "naïve café Привет мир 日本語 🙂 and"]
ANY_TEXT = [*WORDS, "two  spaces,\ttabs\n\nand <eos> or <0x41> spelled out \x00"]


def counts(project, texts, **vocab):
    """Each text's bytes by its exported ids, EOS included, less its real bytes."""
    project.source("text.jsonl", texts)
    project.build(vocab=vocab, window={"mode": "single", "context_length": 512}, split=NO_HOLDOUT)
    corpus = Corpus(project.export)
    assert corpus.token_bytes.shape == (corpus.vocab_size,)
    found = [corpus.token_bytes[row["input_ids"]].sum() for row in project.rows()]
    return {count - len(text.encode()) for count, text in zip(found, texts, strict=True)}


@pytest.mark.parametrize("kind", ["bpe", "unigram", "byte", "char"])
def test_a_fitted_tokenizer_that_loses_nothing(project, kind):
    assert counts(project, ANY_TEXT, type=kind, size=400, pad_to_multiple=64) == {0}


@pytest.mark.parametrize("kind", ["wordpiece", "word"])
def test_a_word_counts_with_the_space_before_it_and_so_does_the_first(project, kind):
    texts = [text.rstrip(".") for text in WORDS]
    assert counts(project, texts, type=kind, size=600) == {1}


@pytest.mark.parametrize(("scheme", "added"), [("never", 0), ("always", 1)])
def test_metaspace_with_byte_fallback(project, scheme, added):
    tokenizer = Tokenizer(models.BPE(byte_fallback=True))
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme=scheme)
    fallback = [f"<0x{byte:02X}>" for byte in range(256)]
    trainer = trainers.BpeTrainer(vocab_size=400, special_tokens=fallback, show_progress=False)
    tokenizer.train_from_iterator([*prose(30), "café мир"], trainer)
    pieces = Tokenizer(tokenizer.model)  # in which the bytes are ordinary tokens
    pieces.pre_tokenizer = tokenizer.pre_tokenizer
    pieces.decoder = decoders.Sequence([decoders.ByteFallback(), decoders.Metaspace()])
    pieces.add_tokens(["日本"] * (scheme == "never"))
    pieces.save(str(project.root / "data/tokenizers/pieces.json"))
    vocab = {"type": "pretrained", "name": "pieces.json", "special": {"eos": "</s>"}}
    assert counts(project, ANY_TEXT, **vocab) == {added}
