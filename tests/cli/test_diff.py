"""`tokenmill diff` goes by the text alone. These tests know each document by its line instead."""

import itertools
import shutil
from collections import Counter, defaultdict
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from project import NO_HOLDOUT, ROOT, Project, chat, prose

from tokenmill.inspect import diff
from tokenmill.loader import Corpus

SMALL = {"vocab": {"size": 400}}
RELEASED = sorted((ROOT / "tests/released").glob("*/*export"))


@pytest.fixture
def build(project, tmp_path):
    """Build with these rows and params, and return a copy of the export."""
    numbers = itertools.count()
    project.set(**SMALL)

    def run(rows=None, **sections):
        if rows is not None:
            project.source("a.jsonl", rows, **sections.pop("source", {}))
        return shutil.copytree(project.build(**sections).export, tmp_path / f"{next(numbers)}")

    return run


def splits_by_line(export):
    found = defaultdict(set)
    for file in Path(export).glob("*/*.parquet"):
        for line in itertools.chain(*pq.read_table(file)["segment_line"].to_pylist()):
            found[line].add(file.parent.name)
    return found


def naive_moves(old, new):
    """How many lines went from each split to each other one. A border may cut a line in two."""
    before, after = splits_by_line(old), splits_by_line(new)
    return Counter(
        (was, now) for line in before for was in before[line] for now in after[line] - {was}
    )


def moves_of(found):
    return {(move.old_split, move.new_split): move.amount.records for move in found.moves}


def counts_of(amounts):
    return {key: amount.records for key, amount in amounts.items()}


def total(amounts):
    return sum(counts_of(amounts).values())


def test_turning_on_lowercase_moves_held_out_documents_into_train(build, cli):
    texts = [text.title() for text in prose(800)]
    old, new = build(texts), build(clean={"lowercase": True})
    before, after = splits_by_line(old), splits_by_line(new)
    held_out = [line for line in before if before[line] != {"train"}]
    moved = [line for line in held_out if after[line] == {"train"}]
    assert len(moved) > 60

    def letters(lines):
        return sum(len(texts[line - 1].replace(" ", "")) for line in lines)

    found = diff(old, new)
    amount = found.held_out_to_train
    assert (amount.records, amount.of, amount.estimated) == (len(moved), len(held_out), False)
    assert amount.share == pytest.approx(letters(moved) / letters(held_out))
    assert int(amount.example.removeprefix("a.jsonl:")) in moved
    assert moves_of(found) == naive_moves(old, new)
    assert found.train_to_held_out.records == sum(
        count for (was, _), count in naive_moves(old, new).items() if was == "train"
    )
    assert (found.removed, found.added, found.edited, found.unknown) == ({}, {}, {}, [])
    assert found.params == {"clean.lowercase": (False, True)}

    said = cli("diff", old, new)
    assert f"Held out before, and in train now: {len(moved)} of {len(held_out)} documents" in said
    assert "clean.lowercase: false -> true" in said
    assert "cannot read the new one" in said
    train = [sum(splits == {"train"} for splits in each.values()) for each in (before, after)]
    assert f"a       train  {train[0]} -> {train[1]}" in said


def test_growing_from_99_to_100_documents_moves_held_out_documents_into_train(build):
    texts = prose(100, words=100)
    old, new = build(texts[:99]), build(texts)
    found, expected = diff(old, new), naive_moves(old, new)
    assert found.held_out_to_train.records == expected["valid", "train"] + expected["test", "train"]
    assert found.held_out_to_train.records >= 6
    assert moves_of(found) == expected
    assert [amount.example for amount in found.added.values()] == ["a.jsonl:100"]
    assert (total(found.added), found.removed, found.params) == (1, {}, {})


@pytest.mark.parametrize(
    "sections",
    [
        {"vocab": {"type": "char"}, "window": {"context_length": 50, "stride": 20}},
        {"vocab": {"type": "wordpiece"}, "window": {"mode": "pack", "context_length": 32}},
        {"vocab": {"type": "unigram"}, "window": {"mode": "slide", "context_length": 16, "stride": 4, "lead_in": True}},
        {"vocab": {"type": "byte"}, "clean": {"normalize": "NFKD"}},
    ],
)  # fmt: skip
def test_the_tokenizer_and_the_windows_do_not_hide_a_document(build, sections):
    old = build([f"Ça {text} été" for text in prose(150)])
    new = build(split={"seed": 1}, **sections)
    found = diff(old, new)
    assert moves_of(found) == naive_moves(old, new) != {}
    assert (found.removed, found.added, found.edited) == ({}, {}, {})


TEXTS = prose(600, words=12)
THREES = list(zip(TEXTS[::3], TEXTS[1::3], TEXTS[2::3], strict=True))


@pytest.mark.parametrize(
    "kind, rows, window",
    [
        ("chat", [chat(a, b, c, a) for a, b, c in THREES], {"examples": "turn", "mode": "pack"}),
        ("pair", [{"source": a, "target": b} for a, b, _ in THREES], {"mode": "pack"}),
        ("preference", [{"prompt": a, "chosen": b, "rejected": c} for a, b, c in THREES], {}),
    ],
)
def test_each_kind_of_document_is_followed(build, kind, rows, window):
    old = build(rows, source={"kind": kind}, window={"context_length": 512})
    new = build(split={"seed": 1}, vocab={"type": "char"}, window=window)
    found = diff(old, new)
    assert moves_of(found) == naive_moves(old, new) != {}
    assert (found.removed, found.added, found.edited) == ({}, {}, {})


def test_an_edited_document_is_followed(build):
    old = build([f"{text} Read more" for text in prose(150, words=80)])
    new = build(clean={"replace": [["Read more", ""], [r"\bba\b", "XY"]]})
    found = diff(old, new)
    assert moves_of(found) == naive_moves(old, new) != {}
    assert (total(found.edited), found.removed, found.added) == (150, {}, {})
    assert found.held_out_to_train.estimated


def test_a_border_that_moves_inside_a_document_is_measured(build):
    old = build(["\n".join(prose(500))], split={"valid": 0.1, "test": 0.1})
    found = diff(old, build(split={"valid": 0.05, "test": 0.05}))
    assert found.held_out_to_train.share == pytest.approx(0.5, abs=0.02)
    assert found.train_to_held_out.records == 0


def test_short_texts_that_were_edited_are_said_to_be_in_doubt(build):
    old = build([f"a{n}" for n in range(200)])
    new = build(clean={"replace": [["a", "b"]]})
    found, expected = diff(old, new), naive_moves(old, new)
    assert (found.moves, total(found.removed), total(found.added)) == ([], 200, 200)
    into_train = expected["valid", "train"] + expected["test", "train"]
    assert f"Going by file and line instead, {into_train} into train" in found.unknown[0]


def test_new_names_and_a_new_order_move_nothing(build, project):
    texts = prose(203)
    old = build(texts[:200])
    project.params["sources"] = {}
    project.source("b.jsonl", texts[:4:-1])
    found = diff(old, build())
    assert (found.moves, total(found.removed), total(found.added)) == ([], 5, 3)
    assert found.params == {
        "sources.a": ({"path": "data/raw/a.jsonl"}, None),
        "sources.b": (None, {"path": "data/raw/b.jsonl"}),
    }


def test_a_copy_in_train_of_a_text_that_is_still_held_out_counts_as_moved(build, project):
    project.write("a/train.jsonl", ["one", "two"])
    project.write("a/test.jsonl", ["three", "four"])
    old = build(sources={"a": {"path": "data/raw/a"}}, split=NO_HOLDOUT)
    project.write("a/train.jsonl", ["one", "two", "Four"])
    found = diff(old, build())
    assert moves_of(found) == {("test", "train"): 1}
    assert found.held_out_to_train.example == "test.jsonl:2"
    assert counts_of(found.added) == {("a", "train"): 1}


def test_text_of_the_corpus_cannot_control_the_terminal(build, project):
    project.write("a/\x1b[2J.jsonl", ["one"])
    old = build(sources={"a": {"path": "data/raw/a"}}, split=NO_HOLDOUT)
    project.write("a/\x1b[2J.jsonl", ["one", "two"])
    assert "\\x1b[2J.jsonl:2" in str(diff(old, build()))


def test_one_corpus_is_the_same_in_every_format_version():
    for old, new in itertools.combinations([e for e in RELEASED if e.name == "export"], 2):
        found = diff(old, Corpus(new))
        assert not found.same
        assert (found.moves, found.removed, found.added, found.edited) == ([], {}, {}, {})
        assert (found.params, found.counts) == ({}, {})  # though later releases have more keys


@pytest.mark.parametrize("export", RELEASED, ids=lambda path: f"{path.parent.name}-{path.name}")
def test_every_released_export_is_compared_with_a_new_one(build, export):
    assert "They are the same export." in str(diff(export, export))
    found = diff(export, build(["Something else"], split=NO_HOLDOUT))
    documents = {
        (name, split): counts.documents
        for name, source in Corpus(export).manifest.sources.items()
        for split, counts in source.splits.items()
    }
    assert counts_of(found.removed) == documents
    assert counts_of(found.added) == {("a", "train"): 1}


def test_revisions_are_read_from_dvcs_cache_or_its_remote(cli, tmp_path, monkeypatch):
    project = Project(tmp_path / "repository/corpus")  # which is not at the top of its repository
    project.source("a.jsonl", prose(150)).set(**SMALL).with_dvc()
    (project.root / ".git").rename(project.root.parent / ".git")
    monkeypatch.chdir(project.root / "data")

    def commit():
        project.run("git", "add", "--all")
        project.run("git", "commit", "--quiet", "--message", "A change")

    def refusal(*words):
        with pytest.raises(SystemExit) as error:
            cli("diff", *words)
        return str(error.value)

    commit()
    project.run("dvc", "repro")
    assert "the revision HEAD has no dvc.lock" in refusal()
    commit()
    old = shutil.copytree(project.export, tmp_path / "old")
    assert "They are the same export." in cli("diff")
    project.run("dvc", "exp", "run", "--name", "reseeded", "--set-param", "split.seed=1")
    expected = naive_moves(old, project.export)
    assert moves_of(diff()) == expected != {}
    assert moves_of(diff("HEAD", "reseeded")) == expected
    commit()
    assert moves_of(diff("HEAD~1", "HEAD")) == moves_of(diff(old, project.root)) == expected
    assert "nope is neither a folder with a manifest.json nor a revision" in refusal("nope")

    project.run("dvc", "remote", "add", "--default", "--local", "store", tmp_path / "remote")
    project.run("dvc", "push")
    shutil.rmtree(project.root / ".dvc/cache")
    assert moves_of(diff(old, "HEAD")) == expected
    assert "of the revision HEAD~1 cannot be read" in refusal("HEAD~1")
    assert not project.run("git", "status", "--porcelain").stdout

    monkeypatch.chdir(tmp_path)
    assert "is not inside a project" in refusal("old", "new")
