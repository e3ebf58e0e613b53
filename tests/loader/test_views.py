"""What a batch holds. Exports are in bytes, so ids read as characters: `_` pads, `.` is ignored."""

import math
from functools import partial

import pytest
import torch
from project import NO_HOLDOUT
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import ConcatDataset, DataLoader, Subset

from tokenmill.loader import IGNORE, Corpus, OptionError
from tokenmill.loader.lightning import CorpusDataModule

BYTES = {"type": "byte"}
NO_FRAME = {"bos": False, "eos": False}


def read(corpus, rows):
    special = corpus.manifest.vocabulary.special
    names = {special["bos"]: "^", special["eos"]: "$", corpus.pad_id: "_", IGNORE: "."}
    names |= {special["sep"]: "|"} if "sep" in special else {}
    return [
        "".join(names.get(i) or corpus.tokenizer.decode([i]) for i in row) for row in rows.tolist()
    ]


@pytest.fixture(params=[False, True], ids=["cached", "streaming"])
def whole(request):
    """A split as one batch, in order."""

    def batch(corpus, view=None, split="train", **options):
        loader = corpus.loader(split, 999, view, shuffle=False, streaming=request.param, **options)
        (found,) = loader
        return found

    return batch


def texts(project, rows, tokenize=NO_FRAME, split="train", **window):
    project.write(f"text/{split}.jsonl", rows)
    project.write("text/train.jsonl", rows)
    files = {name: f"{name}.jsonl" for name in ("train", split)}
    project.set(sources={"text": {"path": "data/raw/text", "files": files}})
    project.build(vocab=BYTES, tokenize=tokenize, window=window, split=NO_HOLDOUT)
    return Corpus(project.export)


def test_shifted_makes_every_token_but_the_first_a_target(project, whole):
    corpus = texts(project, ["abcdefghij"], context_length=4)
    x, y = whole(corpus, "shifted")
    assert read(corpus, x) == ["abcd", "efgh", "i___"]
    assert read(corpus, y) == ["bcde", "fghi", "j..."]
    assert x.dtype == y.dtype == torch.int64 and x.is_contiguous() and y.is_contiguous()
    x.zero_()
    assert read(corpus, y)[0] == "bcde"


def test_causal_is_the_default_for_text(project, whole):
    corpus = texts(project, ["abcdefghij"], context_length=4)
    batch = whole(corpus)
    assert list(batch) == ["input_ids", "attention_mask", "labels"]
    assert read(corpus, batch["input_ids"]) == ["abcd", "efgh", "ij__"]
    assert read(corpus, batch["labels"]) == ["abcd", "efgh", "ij.."]
    assert batch["attention_mask"].tolist() == [[1] * 4, [1] * 4, [1, 1, 0, 0]]


def test_overlapping_windows_score_all_in_train_and_what_is_new_in_valid(project, whole):
    corpus = texts(project, ["abcdefghi"], split="valid", context_length=4, stride=2)
    assert read(corpus, whole(corpus, "shifted")[1]) == ["bcde", "defg", "fghi"]
    assert read(corpus, whole(corpus, "shifted", "valid")[1]) == ["bcde", "..fg", "..hi"]
    causal = whole(corpus, "causal", "valid")
    assert read(corpus, causal["input_ids"]) == ["abcd", "cdef", "efgh", "ghi_"]
    assert read(corpus, causal["labels"]) == ["abcd", "..ef", "..gh", "..i."]


@pytest.mark.parametrize(
    "window",
    [
        {"context_length": 8},
        {"context_length": 8, "stride": 1},
        {"context_length": 8, "stride": 7},
        {"context_length": 5, "stride": 3, "mode": "slide"},
        {"context_length": 5, "stride": 2, "mode": "slide", "lead_in": True},
        {"context_length": 5, "stride": 1, "mode": "slide", "lead_in": True},
    ],
)
def test_valid_scores_each_token_once_across_rows_of_many_windows(project, window):
    documents = ["".join(chr(97 + n * n % 23) for n in range(size)) for size in (9001, 1, 2, 6, 7)]
    corpus = texts(project, documents, split="valid", **window)
    streams = documents if "mode" in window else ["".join(documents)]
    expected = "".join(stream[0 if "lead_in" in window else 1 :] for stream in streams)
    views = ["shifted"] + ["causal"] * ("stride" in window and "lead_in" not in window)
    for view, streaming in ((view, streaming) for view in views for streaming in (False, True)):
        loader, scored = corpus.loader("valid", 500, view, streaming=streaming), []
        for batch in loader:
            targets = batch[1] if view == "shifted" else batch["labels"][:, 1:]
            scored += targets[targets != IGNORE].tolist()
            assert loader.step_targets == (targets != IGNORE).sum()
        assert corpus.tokenizer.decode(scored) == expected


def test_next_token_starts_from_padding_with_a_lead_in(project, whole):
    window = {"context_length": 3, "stride": 1, "mode": "slide", "lead_in": True}
    corpus = texts(project, ["emma", "a"], {"bos": False, "eos": True}, **window)
    context, target = whole(corpus, "next_token")
    assert read(corpus, context) == ["___", "__e", "_em", "emm", "mma", "___", "__a"]
    assert read(corpus, target[None]) == ["emma$a$"]
    with pytest.raises(OptionError, match="lead_in"):
        corpus.loader("train", view="causal")


def test_next_token_pads_a_short_record_on_the_left(project, whole):
    corpus = texts(project, ["abcde", "xy", "z"], context_length=3, stride=1, mode="slide")
    context, target = whole(corpus, "next_token")
    assert read(corpus, context) == ["abc", "bcd", "__x"]
    assert read(corpus, target[None]) == ["dey"]


@pytest.mark.parametrize(
    ("options", "ids", "labels"),
    [
        ({}, ["ab$", "c$_"], ["ab$", "c$."]),
        ({"pad": "context"}, ["ab$___", "c$____"], ["ab$...", "c$...."]),
        ({"pad": 4}, ["ab$_", "c$__"], ["ab$.", "c$.."]),
        ({"pad": 8}, ["ab$___", "c$____"], ["ab$...", "c$...."]),
        ({"pad": 4, "pad_side": "left"}, ["_ab$", "__c$"], ["..b$", "...$"]),
    ],
)
def test_padding(lines, whole, options, ids, labels):
    corpus = lines(context_length=6, text=["ab", "c"])
    batch = whole(corpus, lengths=True, index=True, **options)
    assert (read(corpus, batch["input_ids"]), read(corpus, batch["labels"])) == (ids, labels)
    assert batch["attention_mask"].tolist() == [[c != "_" for c in row] for row in ids]
    assert (batch["lengths"].tolist(), batch["index"].tolist()) == ([3, 2], [0, 1])
    if "pad_side" in options:
        assert batch["position_ids"].tolist() == [[0, 0, 1, 2], [0, 0, 0, 1]]


def test_an_end_token_that_also_pads_is_still_a_target(project, whole):
    from tokenizers import Tokenizer, models, pre_tokenizers

    words = ["<eos>", *"123456789"]
    tokenizer = Tokenizer(models.WordLevel({word: n for n, word in enumerate(words)}, "1"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.add_special_tokens(["<eos>"])
    tokenizer.save(str(project.root / "data/tokenizers/digits.json"))
    name, special = "data/tokenizers/digits.json", {"eos": "<eos>"}
    project.source("text.jsonl", ["7 8", "9"]).build(
        vocab={"type": "pretrained", "name": name, "special": special},
        window={"mode": "single"},
        split=NO_HOLDOUT,
    )
    batch = whole(Corpus(project.export))
    assert batch["input_ids"].tolist() == [[7, 8, 0], [9, 0, 0]]
    assert batch["labels"].tolist() == [[7, 8, 0], [9, 0, IGNORE]]


def test_packed_documents_restart_and_have_no_target_across_a_border(project, whole):
    corpus = texts(project, ["abcd", "ef", "ghijk"], context_length=6, mode="pack")
    batch = whole(corpus, cu_seqlens=True)
    assert read(corpus, batch["input_ids"]) == ["abcdef", "ghijk_"]
    assert read(corpus, batch["labels"]) == [".bcd.f", ".hijk."]
    assert batch["position_ids"].tolist() == [[0, 1, 2, 3, 0, 1], [0, 1, 2, 3, 4, 0]]
    assert batch["cu_seq_lens_q"].tolist() == [0, 4, 6, 11, 12] and batch["max_length_k"] == 5
    assert "attention_mask" not in batch and not batch["use_cache"]
    assert read(corpus, whole(corpus, "shifted")[1]) == ["bcd.f.", "hijk.."]
    left = whole(corpus, pad_side="left")
    assert left["position_ids"].tolist() == [[0, 1, 2, 3, 0, 1], [0, 0, 1, 2, 3, 4]]


def test_concatenated_documents_are_kept_apart_on_request(project, whole):
    corpus = texts(project, ["abc", "def", "gh"], context_length=4)
    batch = whole(corpus, keep_apart=True)
    assert read(corpus, batch["labels"]) == [".bc.", "ef.h"]
    assert batch["position_ids"].tolist() == [[0, 1, 2, 0], [0, 1, 0, 1]]
    _, y, more = whole(corpus, "shifted", keep_apart=True, cu_seqlens=True)
    assert read(corpus, y) == ["bc.e", "f.h."]
    assert more["cu_seq_lens_q"].tolist() == [0, 3, 4, 6, 7, 8]


def chat(*turns):
    roles = ["user", "assistant"] * len(turns)
    return {"messages": [{"role": r, "content": t} for r, t in zip(roles, turns, strict=False)]}


def test_a_chat_scores_its_replies_and_predict_gives_prompts_on_the_left(project, whole):
    project.write("chats/train.jsonl", [chat("a", "b", "c", "dd"), chat("e", "f")])
    project.write("chats/predict.jsonl", [chat("long"), chat("x")])
    files = {"train": "train.jsonl", "predict": "predict.jsonl"}
    project.set(sources={"chats": {"path": "data/raw/chats", "kind": "chat", "files": files}})
    project.build(vocab=BYTES, tokenize={"template": "plain"}, split=NO_HOLDOUT)
    corpus = Corpus(project.export)
    batch = whole(corpus, token_type_ids=True)
    ids, labels = read(corpus, batch["input_ids"]), read(corpus, batch["labels"])
    assert [row.replace(".", "") for row in labels] == ["b$dd$", "f$"]
    for row, types in zip(ids, batch["token_type_ids"].tolist(), strict=True):
        assert types == [row.rindex("|") <= n and c != "_" for n, c in enumerate(row)]

    prompts = whole(corpus, split="predict")
    assert list(prompts) == ["input_ids", "attention_mask"]
    long, short = read(corpus, prompts["input_ids"])
    assert long.endswith("|") and short == "___" + long.replace("long", "x")
    assert prompts["attention_mask"][1].tolist() == [c != "_" for c in short]


@pytest.fixture(scope="module")
def pairs(new_project):
    project, rows = new_project(), [{"q": "abc", "a": "X"}, {"q": "d", "a": "YZ"}]
    for split in ("train", "predict"):
        project.write(f"pairs/{split}.jsonl", rows)
    files = {"train": "train.jsonl", "predict": "predict.jsonl"}
    source = {"path": "data/raw/pairs", "kind": "pair", "field": ["q", "a"], "files": files}
    project.build(sources={"pairs": source}, vocab=BYTES, split=NO_HOLDOUT)
    return Corpus(project.export)


def test_seq2seq_pads_each_side_by_itself(pairs, whole):
    batch = whole(pairs, lengths=True)
    assert read(pairs, batch["input_ids"]) == ["^abc$", "^d$__"]
    assert read(pairs, batch["labels"]) == ["^X$.", "^YZ$"]
    assert batch["attention_mask"].tolist() == [[1] * 5, [1, 1, 1, 0, 0]]
    assert (batch["lengths"].tolist(), batch["label_lengths"].tolist()) == ([5, 3], [3, 4])
    assert list(whole(pairs, split="predict")) == ["input_ids", "attention_mask"]


def test_a_pair_in_the_causal_view_scores_its_target_and_never_shows_it_in_a_prompt(pairs, whole):
    batch = whole(pairs, "causal")
    assert read(pairs, batch["input_ids"]) == ["^abc$^X$", "^d$^YZ$_"]
    assert read(pairs, batch["labels"]) == [".....^X$", "...^YZ$."]
    assert read(pairs, whole(pairs, "causal", "predict")["input_ids"]) == ["^abc$", "__^d$"]


def test_kept_columns_travel_to_the_batch(project, whole):
    rows = [{"text": "a", "mood": "up", "score": 0.5}, {"text": "b", "mood": "down", "score": 2}]
    project.source("rows.jsonl", rows, keep=["mood", "score"]).source("unlabelled.jsonl", ["c"])
    corpus = Corpus(project.build(vocab=BYTES, window={"mode": "single"}, split=NO_HOLDOUT).export)
    batch = whole(corpus)
    assert batch["mood"].tolist() == [1, 0, IGNORE]
    assert batch["score"][:2].tolist() == [0.5, 2] and math.isnan(batch["score"][2])
    loader = corpus.loader("train", 3, labels="mood", shuffle=False)
    assert next(iter(loader))["labels"].tolist() == [1, 0, IGNORE] and loader.step_targets == 2
    frame = corpus.to_pandas()
    assert frame["mood"].tolist()[:2] == ["up", "down"] and frame["line"].tolist() == [1, 2, 1]
    assert corpus.to_pandas(limit=1)["text"].str[0].tolist() == ["a"]


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"view": "seq2seq"}, "needs pairs"),
        ({"view": "next_token"}, "window.stride to 1"),
        ({"view": "bert"}, "choose from 'causal'"),
        ({"split": "dev"}, "choose from 'train', 'valid', 'test'"),
        ({"source": "web"}, "choose from 'text'"),
        ({"cu_seqlens": True}, "keep_apart=True"),
        ({"pad": 0}, "pad is 0"),
        ({"labels": "mood"}, "has none"),
        ({"batch_size": 0}, "batch_size is 0"),
        ({"batch_size": 2, "max_tokens": 64}, "not both"),
        ({"max_tokens": 8}, "may need 16"),
        ({"weights": {"text": -1}}, "0 or more"),
        ({"weights": {"text": 0}}, "no source has a weight"),
        ({"weights": {0: {"text": 1}, 9: {}}}, "above 0 at step 9"),
        ({"weights": {"text": {"text": 1}}}, "a step in weights is 'text'"),
        ({"weights": {0: {"text": 1}, 9: {"text": 2}}, "max_tokens": 64}, "set_weights"),
        ({"subset": 10}, "subset is 10"),
        ({"lanes": 48}, "power of 2"),
        ({"context_length": 0}, "context_length is 0"),
        ({"rank": 2, "world_size": 2}, "below world_size"),
        ({"world_size": 2}, "rank too"),
        ({"batch_size": 10**6, "drop_last": True}, "drop everything"),
        ({"sampler": [0]}, "its own order"),
    ],
)
def test_what_makes_no_sense_is_refused_with_the_reason(text, options, reason):
    with pytest.raises(OptionError, match=reason):
        text.loader(**{"split": "train"} | options)


def test_a_dataset_works_in_torchs_own_loaders(lines):
    corpus = lines(text=["ab", "c", "defg"])
    dataset = corpus.dataset("train")
    assert [read(corpus, example["labels"][None]) for example in dataset] == [
        ["ab$"],
        ["c$"],
        ["defg$"],
    ]
    assert dataset[-1]["input_ids"].equal(dataset[2]["input_ids"])
    (batch,) = DataLoader(Subset(dataset, [1, 0]), 2)
    assert read(corpus, batch["labels"]) == ["c$.", "ab$"]
    fixed = corpus.dataset("train", "shifted", pad="context")
    _, (x, y) = DataLoader(ConcatDataset([fixed, fixed]), 3)
    assert (read(corpus, x)[1], read(corpus, y)[1]) == ("c_______", "$.......")


@pytest.mark.parametrize("streaming", [False, True])
def test_filler_has_no_target_in_any_view(project, pairs, streaming):
    sliding = texts(project, ["abcde", "fgh"], context_length=3, stride=1)
    for corpus, view, options in [
        (sliding, "next_token", {}),
        (sliding, "shifted", {"keep_apart": True}),
        (sliding, "causal", {"keep_apart": True, "pad_side": "left"}),
        (pairs, "seq2seq", {"pad_side": "left"}),
        (pairs, "causal", {"token_type_ids": True}),
    ]:
        counts = []
        for rank in range(8):
            how = {"rank": rank, "world_size": 8, "streaming": streaming}
            loader = corpus.loader("train", 2, view, **how, **options)
            (batch,) = loader
            targets = batch[1] if isinstance(batch, tuple) else batch["labels"]
            counts.append(int((targets != IGNORE).sum()))
        assert counts[-1] == 0 and sum(counts) == loader.step_targets > 0


def test_a_column_named_labels_is_the_target_and_predict_may_lack_it(project, whole):
    project.write("rows/train.jsonl", [{"text": "ab", "labels": 3}, {"text": "c", "labels": 4}])
    project.write("rows/predict.jsonl", ["de", "f"])
    files = {"train": "train.jsonl", "predict": "predict.jsonl"}
    source = {"path": "data/raw/rows", "files": files, "keep": ["labels"]}
    corpus = Corpus(project.build(sources={"rows": source}, vocab=BYTES, split=NO_HOLDOUT).export)
    assert whole(corpus)["labels"].tolist() == [3, 4]
    batch = whole(corpus, split="predict")
    assert "labels" not in batch and read(corpus, batch["input_ids"]) == ["de$", "f$_"]


def test_the_users_own_collate_and_transform(lines):
    def lengths(examples):
        return [len(example["input_ids"]) for example in examples]

    corpus = lines(text=["ab", "c", "defg"])
    assert list(corpus.loader("train", 2, shuffle=False, collate_fn=lengths)) == [[3, 2], [5]]
    widths = corpus.loader("train", 2, shuffle=False, transform=lambda b: b["labels"].shape)
    assert list(widths) == [(2, 3), (1, 5)]


def hide_even_labels(batch):
    batch["labels"][batch["labels"] % 2 == 0] = IGNORE
    return batch


def pad_with(filling, examples):
    return {"labels": pad_sequence([e["labels"] for e in examples], True, filling)}


@pytest.mark.parametrize(
    ("options", "is_right"),
    [
        ({"transform": lambda batch: batch | {"input_ids": batch["input_ids"] * 0}}, True),
        ({"transform": lambda pair: {"x": pair[0], "labels": pair[1]}, "view": "shifted"}, True),
        ({"collate_fn": partial(pad_with, IGNORE), "num_workers": 1}, True),
        ({"collate_fn": partial(pad_with, 0)}, False),
        ({"transform": hide_even_labels}, False),
        ({"transform": hide_even_labels, "num_workers": 1}, False),
        ({"transform": lambda batch: {"y": batch["labels"]}}, False),
    ],
)
def test_step_targets_is_right_or_refuses_after_the_users_own_functions(mixed, options, is_right):
    loader = mixed.loader("train", 9, **options)
    batch = next(iter(loader))
    if is_right:
        first = 0 if "view" in options else 1  # transformers drops the first label
        assert loader.step_targets == (batch["labels"][:, first:] != IGNORE).sum()
    else:
        with pytest.raises(OptionError, match="all_reduce"):
            _ = loader.step_targets


@pytest.mark.parametrize(
    ("call", "nearest"),
    [
        (lambda c: c.loader("train", batchsize=2), "batch_size"),
        (lambda c: c.loader("train", num_worker=2), "num_workers"),
        (lambda c: c.loader("train", padside="left"), "pad_side"),
        (lambda c: c.dataset("train", sources="text"), "source"),
        (lambda c: c.dataset("train", "masked", mlm_prob=0.2), "mlm_probability"),
        (lambda c: c.locate("train", 0, context=8), "context_length"),
        (lambda c: c.to_pandas(limits=1), "limit"),
        (lambda c: Corpus(c.export.url, cachedir="x"), "cache_dir"),
        (lambda c: CorpusDataModule(c.export.url, cachedir="x"), "cache_dir"),
        (lambda c: CorpusDataModule(c.export.url, stream=True), "streaming"),
    ],
)
def test_an_unknown_option_is_refused_with_the_nearest_name(text, call, nearest):
    with pytest.raises(OptionError, match=f"has no option .*did you mean '{nearest}'"):
        call(text)


@pytest.mark.parametrize("pad", ["longest", 16])
def test_batches_that_are_gathered_together_equal_those_gathered_alone(mixed, pad):
    dataset = mixed.dataset("train", pad=pad, index=True)
    for batch in mixed.loader("train", 3, pad=pad, index=True):
        (alone,) = DataLoader(dataset, batch_sampler=[batch["index"].tolist()])
        assert {k: v.tolist() for k, v in batch.items()} == {
            k: v.tolist() for k, v in alone.items()
        }
