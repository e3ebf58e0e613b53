import pytest
from clean.outputs import assigned, chat, examples, tally
from project import NO_HOLDOUT, prose

from tokenmill.errors import InputError
from tokenmill.pipeline.ingest.slices import slices
from tokenmill.shards.folders import ASSIGNED

EXACT, NEAR = {"dedup": "exact"}, {"dedup": "near"}


@pytest.fixture
def project(project):
    return project.set(split=NO_HOLDOUT)


def altered(text, every):
    """With one word in `every` changed, 5-grams have a Jaccard of (every - 5) / (every + 5)."""
    words = text.split()
    words[every // 2 :: every] = ["other"] * len(words[every // 2 :: every])
    return " ".join(words)


def ready_made(project, name, **splits):
    for split, rows in splits.items():
        project.write(f"{name}/{split}.jsonl", rows)
    files = {split: f"{split}.jsonl" for split in splits}
    return project.set(sources={name: {"path": f"data/raw/{name}", "files": files}})


def test_duplicates_stay_by_default(project):
    assert assigned(project.source("a.jsonl", ["x", "x"])) == {"a.train": ["x", "x"]}


def test_the_first_copy_stays_across_sources_after_cleaning(project):
    project.source("b.jsonl", ["cafe\u0301", "z", "X"]).source("a.jsonl", ["x", "café", "x"])
    assert assigned(project, clean=EXACT) == {"a.train": ["x", "café"], "b.train": ["z", "X"]}
    counted = tally(project, "a", "assign")
    assert (counted.came, counted.kept, counted.dropped) == (3, 2, {"duplicates": 1})
    assert [(e["source"], e["line"], e["text"]) for e in examples(project, ASSIGNED)] == [
        ("a", 3, "x"),
        ("b", 1, "café"),
    ]


@pytest.mark.parametrize("clean", [EXACT, NEAR])
def test_ready_made_splits_are_never_altered_and_their_copies_stay(project, clean):
    ready_made(
        project,
        "a",
        train=["t", "v", "p", "x"],
        valid=["v", "v", "t"],
        test=["t"],
        predict=["p", "p"],
    )
    assert assigned(project, clean=clean) == {
        "a.train": ["p", "x"],
        "a.valid": ["v", "v", "t"],
        "a.test": ["t"],
        "a.predict": ["p", "p"],
    }


def test_a_copy_that_was_held_out_stays_rather_than_an_earlier_one(project):
    project.source("a.txt", "x\ny\nz\nx\nx\ny\ny\n")
    split = {"by": "position", "valid": 3, "test": 1}
    found = assigned(project, clean=EXACT | {"unit": "line"}, split=split)
    assert found == {"a.train": ["z"], "a.valid": ["x"], "a.test": ["y"]}


def test_a_source_without_dedup_loses_nothing(project):
    project.source("a.jsonl", ["x", "y"]).source("b.jsonl", ["x", "x"])
    found = assigned(project, clean=NEAR | {"overrides": {"b": {"dedup": "none"}}})
    assert found == {"a.train": ["y"], "b.train": ["x", "x"]}


def test_a_sliced_document_goes_whole_or_not_at_all(project):
    huge, ending = prose(2, words=200)
    for name, text in {"1": huge, "2": huge, "3": huge + ending}.items():
        project.write(f"a/{name}.txt", text)
    project.set(sources={"a": {"path": "data/raw/a", "shard_bytes": 200}})
    assert "".join(assigned(project, clean=EXACT)["a.train"]) == huge + huge + ending


def test_a_record_that_holds_a_border_stays(project):
    project.source("a.jsonl", ["one two three", "four", "one two three"])
    found = assigned(project, clean=EXACT, split={"by": "position", "valid": 0.1})
    assert found == {"a.train": ["four", "one two three"]}


def test_near_copies_go_and_texts_that_only_overlap_stay(project):
    originals = prose(200, words=200)
    copies = [altered(text, 100).upper().replace(" ", ", ") for text in originals]
    cousins = [altered(text, 15) for text in originals]
    project.source("a.jsonl", originals + cousins, shard_bytes=100_000).source(
        "b.jsonl", [*copies, "new"]
    )
    found = assigned(project, clean=NEAR)
    assert found["a.train"] == originals + cousins
    assert tally(project, "b", "assign").dropped["near-duplicates"] >= 198
    assert assigned(project, run={"workers": 1}) == found


def test_a_lower_threshold_finds_looser_copies(project):
    originals = prose(50, words=300)
    project.source("a.jsonl", originals + [altered(text, 25) for text in originals])
    assert len(assigned(project, clean=NEAR)["a.train"]) == 100
    assert assigned(project, clean={"near_threshold": 0.5})["a.train"] == originals


def test_near_copies_are_found_in_scripts_without_spaces(project):
    text = "".join(chr(0x4E00 + n * 7) for n in range(400))
    project.source("a.jsonl", [text, text[:200] + "。乙" + text[201:], text[::-1]])
    assert assigned(project, clean=NEAR)["a.train"] == [text, text[::-1]]


def test_short_and_wordless_records_are_not_taken_for_each_other(project):
    lines = ["!", "?", "🙂", "a b", "b a", *map(str, range(3000))]
    project.source("a.txt", "\n".join(lines))
    assert assigned(project, clean=NEAR | {"unit": "line"})["a.train"] == lines


def test_a_shared_system_prompt_does_not_make_chats_alike(project):
    [system] = prose(1, words=500)
    project.source("a.jsonl", [chat(q, "yes", system=system) for q in "aba"], kind="chat")
    assert assigned(project, clean=NEAR)["a.train"] == [f"{system}|{q}|yes" for q in "ab"]


def test_texts_that_differ_in_a_symbol_are_not_copies(project):
    lines = [f"Solve 7 {sign} 3." for sign in ("+", "-", "*", "/", "<", ">", "=", "!=", "%", "×")]
    lines += ["x is 1.5", "x is 1:5", "(a + b) * c", "a + (b * c)"]
    project.source("a.jsonl", [*lines, "“solve 7+3!”"])
    assert assigned(project, clean=NEAR)["a.train"] == lines


@pytest.mark.parametrize("kind", ["chat", "pair"])
def test_a_shared_instruction_does_not_make_examples_alike(project, kind):
    (instruction, long_reply), replies = prose(2, words=600), prose(10, words=40, seed=1)
    examples = [(f"{instruction} Case {n}. {instruction}", ["yes", "no"][n % 2]) for n in range(10)]
    examples += [(f"{instruction} Item {n}", reply) for n, reply in enumerate(replies)]
    examples += [(instruction, "yes"), (instruction, "no"), (instruction, long_reply)]
    copies = [(instruction.upper(), "Yes!"), (altered(instruction, 200), altered(long_reply, 200))]
    rows = [{"q": q, "a": a} for q, a in examples + copies]
    project.source("a.jsonl", rows, kind=kind, field=["q", "a"])
    assert assigned(project, clean=NEAR)["a.train"] == list(map("|".join, examples))


def test_chats_with_a_short_reply_may_differ_in_their_system_prompt_alone(project):
    chats = [chat("Is it true?", "yes", system=passage) for passage in prose(3)]
    assert len(assigned(project.source("a.jsonl", chats, kind="chat"), clean=NEAR)["a.train"]) == 3


@pytest.mark.parametrize("clean", [EXACT, NEAR])
def test_a_record_is_compared_with_whole_records_and_never_with_slices(project, clean):
    [huge] = prose(1, words=300)
    pieces = list(slices([huge], 200))
    project.source("a.txt", huge, shard_bytes=800).source("b.jsonl", pieces)
    project.source("c.jsonl", ["".join(pieces[:3])], shard_bytes=800)
    project.source("d.jsonl", [huge, "other"]).source("e.jsonl", [huge, "more"], shard_bytes=300)
    found = assigned(project, clean=clean)
    assert (found["b.train"], found["c.train"]) == (pieces, pieces[:3])
    assert (found["d.train"], found["e.train"]) == (["other"], ["more"])


def test_a_near_copy_of_a_sliced_record_is_found_wherever_it_is_sliced(project):
    [huge] = prose(1, words=1000)
    copies = [f"A new start. {altered(huge, 200)}", "other"]
    project.source("a.txt", huge, shard_bytes=2000).source("b.jsonl", copies, shard_bytes=3000)
    assert assigned(project, clean=NEAR)["b.train"] == ["other"]


def test_the_end_of_a_cut_record_is_enough_for_a_split_to_stay(project):
    [book] = prose(1, words=100)
    project.source("a.jsonl", [book, "x"]).source("exam.jsonl", ["x"])
    split = {"overrides": {"a": {"valid": 0.1}}}
    project.set(sources={"exam": {"path": "data/raw/exam.jsonl", "files": {"test": "*"}}})
    assert assigned(project, clean=EXACT, split=split)["a.train"] == [book]
    assert tally(project, "a", "assign").notes == {"in train": 1, "in valid": 1}


def test_the_export_has_what_stayed_though_whole_shards_went(project):
    project.source("a.jsonl", ["one two", *["x"] * 30, *["One, two"] * 9, "three"], shard_bytes=16)
    project.build(clean=NEAR | {"min_chars": 2}, vocab={"type": "char"}, tokenize={"eos": False})
    assert project.text() == "one twothree"


def test_a_source_of_nothing_but_copies_is_an_error(project):
    project.source("a.jsonl", ["x"]).source("b.jsonl", ["x"])
    with pytest.raises(InputError, match=r"source b has nothing left in train.*1 duplicate\)"):
        assigned(project, clean=EXACT)


def test_a_dropped_duplicate_names_the_record_that_it_matched(project):
    texts = prose(300, words=100)
    project.source("a.jsonl", texts, shard_bytes=40_000)
    project.source("b.jsonl", ["new", texts[250], texts[7] + " more"])
    assigned(project, clean={"dedup": "near"})
    assert [(e["reason"], e["line"], e["detail"]) for e in examples(project, ASSIGNED)] == [
        ("duplicates", 2, "matches a.jsonl:251 of source a"),
        ("near-duplicates", 3, "matches a.jsonl:8 of source a"),
    ]
