"""What changes for a large corpus: the work is divided, and little is held or stored per record."""

import contextlib
import multiprocessing
import random
import shutil
import tracemalloc
from collections import Counter

import pytest
from clean.outputs import assigned, examples, tally
from project import NO_HOLDOUT, prose

from stages import assign
from tokenmill.params import load_params
from tokenmill.pipeline.assign import originals, overlap
from tokenmill.shards.folders import ASSIGNED


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(originals, "BATCH_RECORDS", 150)
    monkeypatch.setattr(overlap, "BATCH_HASHES", 50)


def stored(project):
    return {path: path.read_bytes() for path in (project.root / ASSIGNED).rglob("*.*")}


def test_the_first_copy_stays_whichever_batches_the_copies_are_in(project, small_batches):
    texts = random.Random(0).choices([*prose(300, words=3), *["Yes."] * 200], k=1000)
    project.source("a.jsonl", texts, shard_bytes=2000)
    found = assigned(project, clean={"dedup": "exact"}, split=NO_HOLDOUT, run={"workers": 2})
    assert found["a.train"] == list(dict.fromkeys(texts))
    for example in examples(project, ASSIGNED):
        first = texts.index(example["text"]) + 1
        assert example["detail"] == f"matches a.jsonl:{first} of source a"


@pytest.mark.parametrize("threshold", [0.8, 0.6])
def test_batches_do_not_change_which_near_copies_go(project, request, threshold):
    texts = prose(200, words=60)
    project.source("a.jsonl", texts, shard_bytes=20_000).source("b.jsonl", texts[:40])
    project.source(
        "c.jsonl", [f"{t} {'more ' * n}" for n in (1, 9) for t in texts], shard_bytes=20_000
    )
    clean = {"dedup": "near", "near_threshold": threshold, "overrides": {"b": {"dedup": "none"}}}
    split = {"by": "position", "valid": 0.2, "overrides": {"a": NO_HOLDOUT}}
    in_one_batch = stored(project.build("assign", clean=clean, split=split, run={"workers": 1}))
    assert tally(project, "c", "assign").dropped["near-duplicates"] > 200
    request.getfixturevalue("small_batches")
    assert stored(project.build("assign")) == in_one_batch


def test_overlap_is_counted_over_all_batches(project, small_batches):
    lines, rng = prose(600, words=2), random.Random(0)
    documents = ["\n".join(rng.choices(lines, k=4)) for _ in range(300)]
    project.source("a.jsonl", documents, shard_bytes=2000)
    found = assigned(project, clean={"unit": "line"}, split={"valid": 0.2, "test": 0.2})
    expected = Counter(
        f"in {held} whose text is also in {earlier}"
        for earlier, held in [("train", "valid"), ("train", "test"), ("valid", "test")]
        for text in found[f"a.{held}"]
        if text in found[f"a.{earlier}"]
    )
    notes = tally(project, "a", "assign").notes
    assert len(expected) == 3
    assert {note: count for note, count in notes.items() if "also" in note} == expected


def test_overlap_is_reported_between_sources_that_draw_other_splits(project):
    project.source("a.jsonl", prose(200)).source("b.jsonl", prose(200))
    found = assigned(project, split={"overrides": {"b": {"test": 0}}})
    notes = tally(project, "a", "assign").notes
    assert notes["in test whose text is also in train"] == len(found["a.test"])


def test_a_small_corpus_starts_no_workers(project, monkeypatch):
    project.source("a.jsonl", prose(300) * 2, shard_bytes=10_000)
    project.build("clean", clean={"dedup": "near"}, run={"workers": 4})
    monkeypatch.delattr(multiprocessing, "get_context")
    with contextlib.chdir(project.root):
        assert "dropped 300 duplicates" in assign.main(load_params())


@pytest.mark.parametrize(
    ("sections", "most_bytes"),
    [
        ({}, 1.5),
        ({"split": {"valid": 1000}}, 1.5),
        ({"clean": {"dedup": "exact"}}, 6),
    ],
)
def test_each_further_record_takes_few_bytes(project, monkeypatch, sections, most_bytes):
    def measure(records):
        project.source("a.txt", "\n".join(map(str, range(10**6, 10**6 + records))))
        project.params["sources"]["a"]["shard_bytes"] = 1 << 20
        project.set(clean={"unit": "line"}, run={"workers": 1}).build("assign", **sections)
        shutil.rmtree(project.root / ASSIGNED)
        with contextlib.chdir(project.root):
            params = load_params()
            tracemalloc.start()
            assign.main(params)
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
        return peak, sum(map(len, stored(project).values()))

    monkeypatch.setattr(originals, "BATCH_RECORDS", 1 << 15)
    (memory, disk), (more_memory, more_disk) = measure(200_000), measure(600_000)
    assert (more_memory - memory) / 400_000 < most_bytes
    assert (more_disk - disk) / 400_000 < 1.1
