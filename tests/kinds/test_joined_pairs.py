"""A pair with a label is one input. transformers is the reference."""

import itertools

import pytest
import torch
import transformers
from project import NO_HOLDOUT

from tokenmill.errors import InputError
from tokenmill.loader import Corpus, OptionError

BERT, ROBERTA = "google-bert/bert-base-uncased", "FacebookAI/roberta-base"
SENTENCE = "one cat sits on the old red mat and looks at two dogs that run"
WORDS = SENTENCE.split()
ROWS = [
    {"a": " ".join(WORDS[:a]), "b": " ".join(WORDS[-b:]), "score": a / b}
    for a, b in itertools.product([1, 3, 4, 5, 6, 13, 15], repeat=2)
]


def build(project, rows=ROWS, tokenizer=None, keep=("score",), **sections):
    vocab = {"type": "pretrained", "name": tokenizer} if tokenizer else {"type": "byte"}
    project.source("a.jsonl", rows, kind="pair", field=["a", "b"], keep=list(keep))
    return Corpus(project.build(vocab=vocab, split=NO_HOLDOUT, **sections).export)


def whole(corpus, split="train", **options):
    (batch,) = corpus.loader(split, 100, shuffle=False, **options)
    return batch


@pytest.mark.parametrize("name", [BERT, ROBERTA])
@pytest.mark.parametrize(
    ("window", "truncation"),
    [
        ({"context_length": 40}, False),
        ({"context_length": 12, "too_long": "keep_start"}, "longest_first"),
        ({"max_length": 13, "too_long": "keep_end"}, "longest_first"),
        ({"context_length": 21, "too_long": "keep_start", "cut_side": "target"}, "only_second"),
    ],
)
def test_a_batch_is_that_of_transformers(hub, project, name, window, truncation):
    batch = whole(build(project, tokenizer=name, window=window), labels="score")
    side = "left" if window.get("too_long") == "keep_end" else "right"
    expected = transformers.AutoTokenizer.from_pretrained(name, truncation_side=side)(
        [row["a"] for row in ROWS],
        [row["b"] for row in ROWS],
        truncation=truncation,
        max_length=window.get("context_length", 13) if truncation else None,
        padding=True,
    )
    torch.testing.assert_close(batch.pop("labels"), torch.tensor([row["score"] for row in ROWS]))
    assert {key: value.tolist() for key, value in batch.items()} == dict(expected)


def test_roberta_never_gets_the_token_type_that_it_lacks(hub, project):
    assert not whole(build(project, tokenizer=ROBERTA), token_type_ids=True)["token_type_ids"].any()


def test_gpt2_gets_its_end_token_between_the_sides(hub, project):
    corpus = build(project, ROWS[:1], "openai-community/gpt2", tokenize={"pairs": "joined"})
    assert project.row_texts() == ["one<|endoftext|>run<|endoftext|>"]
    assert list(whole(corpus)) == ["input_ids", "attention_mask", "score"]


def test_a_fitted_tokenizer_has_a_separator_and_token_types(project):
    corpus = build(project, ROWS[:1], tokenize={"pairs": "joined"})
    assert project.row_texts() == ["<bos>one<sep>run<eos>"]
    assert whole(corpus)["token_type_ids"].tolist() == [[0] * 5 + [1] * 4]
    with pytest.raises(OptionError, match="built as one input"):
        whole(corpus, view="seq2seq")


def test_the_sides_share_the_context(project):
    with pytest.raises(InputError, match="context_length to 9 or more"):
        build(project, ROWS[:1], tokenize={"pairs": "joined"}, window={"context_length": 8})


def test_pairs_that_are_apart_are_not_classified_by_their_first_side(project):
    corpus = build(project)
    assert whole(corpus)["labels"].ndim == 2
    with pytest.raises(OptionError, match=r"leave out the second text; set tokenize.pairs to join"):
        whole(corpus, labels="score")


def test_predict_has_both_sides_or_stops(project):
    def with_predict(rows, pairs):
        project.source("predict.jsonl", rows, kind="pair", field=["a", "b"])
        own = {"predict": {"pairs": pairs}}
        return build(project, tokenize={"pairs": "joined", "overrides": own})

    corpus = with_predict([{"a": "x", "b": "yz"}, {"a": "x", "b": ""}], "joined")
    for view in (None, "causal"):
        ids = whole(corpus, "predict", view=view, pad_side="right")["input_ids"].tolist()
        texts = corpus.tokenizer.decode_batch(ids, False)
        assert texts == ["<bos>x<sep>yz<eos>", "<bos>x<sep><eos><pad><pad>"]
    with pytest.raises(OptionError, match="built as two inputs"):
        whole(with_predict([{"a": "x", "b": "y"}], "auto"), "predict")
    with pytest.raises(InputError, match=r"predict.jsonl:1 lacks the pair's second text"):
        with_predict([{"a": "x", "second": "y"}], "joined")


@pytest.mark.parametrize(("pairs", "targets"), [("joined", 0), ("apart", len("run") + 2)])
def test_the_manifest_counts_no_token_of_a_joined_pair_as_a_target(project, pairs, targets):
    corpus = build(project, ROWS[:1], tokenize={"pairs": pairs})
    assert corpus.manifest.sources["a"].splits["train"].targets == targets
