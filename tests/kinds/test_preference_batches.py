"""The view `preference`, and the commands that look at an export of preferences."""

import json
import shutil
from itertools import islice

import pytest
from project import NO_HOLDOUT, Project, chat
from torch.utils.data import DataLoader

from tests.loader.runs import flat, ranks, steps
from tokenmill import inspect
from tokenmill.loader import IGNORE, Corpus, OptionError

ROWS = [
    {"prompt": f"q{n}", "chosen": "y" * (1 + n % 7), "rejected": "n" * (n * 3 % 11), "margin": n / 2}
    for n in range(21)
]  # fmt: skip
ONLY = {"source": "pairs"}


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("project")).set(run={"workers": 1})
    project.source("pairs.jsonl", ROWS, kind="preference", keep=["margin"], shard_bytes=100)
    project.source("talk.jsonl", [chat("Hi", "Hello")], kind="chat")
    settings = {"tokenize": {"template": "plain"}, "window": {"context_length": 16}}
    return Corpus(project.build(vocab={"type": "byte"}, split=NO_HOLDOUT, **settings).export)


def texts(corpus, rows, wanted):
    return [corpus.tokenizer.decode(row[mask].tolist(), False) for row, mask in zip(rows, wanted, strict=True)]  # fmt: skip


@pytest.mark.parametrize("options", [{}, {"pad_side": "left"}, {"pad": "context", "streaming": True}, {"by_length": True}, {"num_workers": 1}])  # fmt: skip
def test_a_batch_has_the_chosen_rows_and_then_the_rejected(corpus, options):
    loader, seen = corpus.loader("train", 4, index=True, lengths=True, **ONLY, **options), []
    for batch in loader:
        rows, labels, real = [ROWS[n] for n in batch["index"]], batch["labels"], batch["attention_mask"] == 1  # fmt: skip
        replies = [f"{row[side]}<eos>" for side in ("chosen", "rejected") for row in rows]
        whole = [f"{row['prompt']}<sep>{text}" for row, text in zip(rows * 2, replies, strict=True)]
        assert texts(corpus, batch["input_ids"], real) == whole
        assert texts(corpus, labels, labels != IGNORE) == replies
        assert (labels == batch["input_ids"])[labels != IGNORE].all()
        assert real[:, -1 if "pad_side" in options else 0].all()
        assert batch["lengths"].tolist() == real.sum(1).tolist()
        assert batch["margin"].tolist() == [row["margin"] for row in rows]
        assert loader.step_targets == (labels != IGNORE).sum()
        seen += batch["index"].tolist()
    assert sorted(seen) == list(range(len(ROWS)))


def test_a_plain_data_loader_gives_the_same_batch(corpus):
    theirs = next(iter(DataLoader(corpus.dataset("train", **ONLY), 3)))
    ours = next(iter(corpus.loader("train", 3, shuffle=False, **ONLY)))
    assert {k: v.tolist() for k, v in theirs.items()} == {k: v.tolist() for k, v in ours.items()}


def test_max_tokens_counts_both_rows(corpus):
    sizes = [batch["input_ids"].numel() for batch in corpus.loader("train", max_tokens=64, **ONLY)]
    assert 32 < max(sizes) <= 64


@pytest.mark.parametrize("options", [{"batch_size": 4}, {"batch_size": 4, "streaming": True}, {"max_tokens": 128}])  # fmt: skip
def test_the_steps_are_the_same_on_any_ranks_and_after_a_resume(corpus, options):
    unbroken = steps(ranks(corpus, **ONLY, **options), 9)
    two = ranks(corpus, 2, **ONLY, **options)
    before = steps(two, 2)
    after = steps(ranks(corpus, 4, two[0].state_dict(), **ONLY, **options), 7)
    assert list(map(sorted, before + after)) == list(map(sorted, unbroken))
    assert sorted(flat(unbroken)[:21]) == list(range(21))


def test_a_filler_pair_has_no_target(corpus):
    (last,) = islice(corpus.loader("train", 2, index=True, rank=1, world_size=2, **ONLY), 5, None)
    assert last["index"].tolist() == [-1]
    assert len(last["labels"]) == 2 and (last["labels"] == IGNORE).all()


@pytest.mark.parametrize("options", [{}, ONLY | {"view": "causal"}, ONLY | {"view": "shifted"}])
def test_no_other_view_trains_on_a_rejected_reply(corpus, options):
    with pytest.raises(OptionError, match="has a chosen and a rejected sequence"):
        corpus.loader("train", **options)
    with pytest.raises(OptionError, match="the view needs preferences"):
        corpus.loader("train", view="preference")


def test_show_and_trace_name_the_branches(corpus):
    (window,) = inspect.windows(corpus, "train", [1], **ONLY)
    assert [passage.place for passage in window.passages] == ["pairs.jsonl:2 (chosen)", "pairs.jsonl:2 (rejected)"]  # fmt: skip
    assert "".join(token.text for token in window.tokens if token.target) == "yy<eos>nnn<eos>"
    loader = corpus.loader("train", 2, index=True, **ONLY)
    traced = inspect.step_windows(corpus, json.loads(json.dumps(loader.state_dict())))
    assert [window.index for window in traced] == next(iter(loader))["index"].tolist()


def test_the_report_measures_a_pair_by_its_longer_branch(corpus, tmp_path):
    longest = max(len(row["prompt"]) + 2 + max(len(row["chosen"]), len(row["rejected"])) for row in ROWS)  # fmt: skip
    for export in (corpus.export.url, shutil.copytree(corpus.export.url, tmp_path / "alone")):
        page = inspect.report(export, tmp_path / "report.html").read_text("utf-8")
        card = page.split('id="lengths-pairs"')[1].split('id="lengths-talk"')[0]
        assert "21 preferences, by the longer reply" in card and f"longest {longest}\n" in card
        assert "padding, pack" not in card and "(rejected)" in page
