import random
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
from clean.outputs import assigned, chat, tally

from tokenmill.errors import InputError
from tokenmill.format import TEST, TRAIN, VALID
from tokenmill.pipeline.assign.by_label import read_labels, split_by_label
from tokenmill.shards.folders import CLEANED
from tokenmill.shards.outputs import Shard
from tokenmill.shards.tables import write_table

SPLITS = ("train", "valid", "test")


def labelled(**counts):
    return [
        {"text": f"{label} {n}", "label": label} for label in counts for n in range(counts[label])
    ]


def counted(project, rows, keep=("label",), **split):
    project.source("a.jsonl", rows, keep=list(keep), shard_bytes=20_000)
    found = assigned(project, split={"stratify": "label", **split})
    return [Counter(text.split()[0] for text in found.get(f"a.{s}", [])) for s in SPLITS]


def test_each_label_gets_its_share_and_a_rare_one_a_record(project):
    train, valid, test = counted(project, labelled(a=1000, b=200, c=10, d=3, e=1), valid=0.1)
    assert valid == {"a": 100, "b": 20, "c": 1, "d": 1}
    assert test == {"a": 50, "b": 10, "c": 1, "d": 1}
    assert train == {"a": 850, "b": 170, "c": 8, "d": 1, "e": 1}
    assert "1 label with no record in valid, 1 label with no record in test" in project.said[-1]


def test_many_rare_labels_enlarge_a_share_by_a_tenth_at_most(project):
    _, valid, _ = counted(project, labelled(a=400, **{f"r{n}": 3 for n in range(200)}))
    assert (valid["a"], valid.total()) == (20, 55)
    assert tally(project, "a", "assign").notes["labels with no record in valid"] == 165


def test_a_whole_number_is_exact(project):
    rows = [{"id": 1, **row} for row in labelled(a=333, b=333, c=329, d=5)]
    _, valid, test = counted(project, rows, keep=["id", "label"], valid=100, test=7)
    assert valid == {"a": 33, "b": 33, "c": 33, "d": 1}
    assert (test.total(), len(test)) == (7, 4)


def test_the_seed_changes_the_records_and_the_order_of_the_file_does_not(project):
    def valid(rows, seed):
        project.source("a.jsonl", rows, keep=["label"])
        return set(assigned(project, split={"stratify": "label", "seed": seed})["a.valid"])

    rows = labelled(a=110, b=110, c=110)
    assert valid(rows, 0) == valid(rows[::-1], 0) != valid(rows, 1)


@pytest.mark.parametrize("together", ["copies", "group", "prompt"])
def test_what_belongs_together_shares_a_split_even_with_different_labels(project, together):
    make = {
        "copies": lambda group, n: {"text": f"{group} text"},
        "group": lambda group, n: {"text": f"{group} {n}", "author": group},
        "prompt": lambda group, n: chat(f"{group} asks", f"reply {n}"),
    }[together]
    rows = [make(n // 2, n) | {"label": n % 3 == 0} for n in range(1200)]
    settings = {"group": {"group": "author"}, "prompt": {"kind": "chat"}}.get(together, {})
    project.source("a.jsonl", rows, keep=["label"], **settings)
    found = assigned(project, split={"stratify": "label"})
    groups = [{int(text.split()[0]) for text in found[f"a.{s}"]} for s in SPLITS]
    assert sum(map(len, groups)) == 600
    for held in groups[1:]:
        assert Counter(r["label"] for n, r in enumerate(rows) if n // 2 in held) == {
            True: 20,
            False: 40,
        }


def test_a_few_large_groups_leave_each_label_in_each_split(project):
    rows = [{"text": f"{n % 3} {n}", "label": n % 3, "author": n % 12} for n in range(600)]
    project.source("a.jsonl", rows, keep=["label"], group="author")
    found = assigned(project, split={"stratify": "label"})
    assert [{text[0] for text in found[f"a.{s}"]} for s in SPLITS] == [set("012")] * 3


def test_a_list_counts_for_each_of_its_labels(tmp_path, monkeypatch):
    rng, shard = random.Random(0), Shard("a", "0")
    cells = [[n for n in range(12) if rng.random() < 0.4 / (n + 1) ** 1.5] for _ in range(4000)]
    monkeypatch.chdir(tmp_path)
    write_table(shard.under(CLEANED), pa.table({"kept": [[str(cell)] for cell in cells]}))
    split = split_by_label(np.arange(4000), read_labels([shard], 0), {VALID: 0.1, TEST: 0.2}, 0)
    totals = Counter(label for cell in cells for label in cell or ["none"])
    for held, share in ((VALID, 0.1), (TEST, 0.2)):
        found = Counter(
            label for n in np.flatnonzero(split == held) for label in cells[n] or ["none"]
        )
        assert max(abs(found[label] - share * totals[label]) for label in totals) < 1
    assert set(split) == {TRAIN, VALID, TEST}


def test_a_source_without_the_column_is_split_as_usual(project):
    before = assigned(project.source("b.jsonl", [str(n) for n in range(300)]))
    project.source("a.jsonl", labelled(a=100), keep=["label"])
    assert assigned(project, split={"stratify": "label"}).items() >= before.items()


@pytest.mark.parametrize(
    ("split", "message"),
    [
        ({"stratify": "topic"}, "'topic', which is no kept column; add it to sources.a.keep"),
        ({"stratify": "label", "by": "position"}, "cannot go with by: position"),
        ({"stratify": "label"}, "too few records of each label for valid"),
    ],
)
def test_what_cannot_be_stratified_is_refused(project, split, message):
    rows = [{"text": str(n), "label": n / 7} for n in range(200)]
    with pytest.raises(InputError, match=message):
        assigned(project.source("a.jsonl", rows, keep=["label"]), split=split)
