from collections import Counter

import pyarrow as pa
import pytest
from clean.outputs import chat, examples, tally, texts
from hypothesis import given
from hypothesis import strategies as st
from project import prose

from tokenmill.errors import InputError
from tokenmill.params import CleanParams
from tokenmill.pipeline.clean.gopher import measure

GOOD = "The end of " + prose(1, words=80)[0]
WORDS = GOOD.split()


def with_filters(project, code):
    (project.root / "stages/hooks.py").write_text(f"FILTERS = {code}\n")
    return project


def test_length_limits_count_characters_and_include_their_ends(project):
    project.source("a.jsonl", ["é", "éé", "ééé", "éééé"])
    assert texts(project, min_chars=2, max_chars=3) == ["éé", "ééé"]
    assert examples(project) == [
        {"source": "a", "reason": "under min_chars", "file": "a.jsonl", "line": 1, "text": "é", "detail": "measured 1; the limit is 2"},
        {"source": "a", "reason": "over max_chars", "file": "a.jsonl", "line": 4, "text": "éééé", "detail": "measured 4; the limit is 3"},
    ]  # fmt: skip


def test_a_record_is_counted_for_the_first_filter_that_drops_it(project):
    project.source("a.jsonl", ["cat", "Spam cat", "spam", "dog", "cat!"])
    with_filters(project, "{'calm': lambda text: '!' not in text}")
    kept = texts(project, drop_matching=["(?i)spam"], keep_matching=["cat"], filters=["calm"])
    assert kept == ["cat"]
    dropped = {
        "matching a pattern in `drop_matching`": 2,
        "by filter calm": 1,
        "matching no pattern in `keep_matching`": 1,
    }
    assert tally(project, "a").dropped == dropped


def test_a_chat_is_judged_and_dropped_as_a_whole(project):
    project.source("a.jsonl", [chat("hi", "As an AI"), chat("hi", "hello")], kind="chat")
    assert texts(project, drop_matching=["As an AI"], min_chars=7) == ["hi|hello"]


def test_filters_leave_ready_made_held_out_splits_whole(project):
    files = {split: f"{split}.jsonl" for split in ("train", "test")}
    for split, name in files.items():
        project.write(f"a/{name}", [f"Long {split}", "Short"])
    project.set(sources={"a": {"path": "data/raw/a", "files": files}})
    assert texts(project, min_chars=6, lowercase=True) == ["long train", "long test", "short"]


def test_only_the_first_examples_are_listed(project):
    project.source("a.jsonl", ["long enough", *map(str, range(100))], shard_bytes=64)
    texts(project, min_chars=5)
    assert [example["text"] for example in examples(project)] == list(map(str, range(20)))
    assert tally(project, "a").dropped == {"under min_chars": 100}


@pytest.mark.parametrize(
    ("clean", "stays"),
    [
        ({"drop_matching": ["needle"]}, False),
        ({"max_chars": 500}, False),
        ({"keep_matching": ["needle|small"]}, True),
        ({"keep_matching": ["small"]}, False),
        ({"drop_matching": ["^ ", "[a-k,m-z]$"]}, True),
        ({"drop_matching": ["^The"]}, False),
        ({"drop_matching": [r"\.$"]}, False),
        ({"keep_matching": ["^ ", r"\w$"]}, False),
    ],
)
def test_a_sliced_document_is_kept_or_dropped_whole(project, clean, stays):
    huge = f"{GOOD} needle {GOOD}"
    project.write("a/1.txt", huge)
    project.write("a/2.txt", "small")
    project.set(sources={"a": {"path": "data/raw/a", "shard_bytes": 128}})
    assert texts(project, **clean) == [huge] * stays + ["small"]


def test_an_unknown_or_failing_filter_gives_a_message(project):
    with_filters(project.source("a.jsonl", ["1", "x"]), "{'positive': lambda text: int(text) > 0}")
    with pytest.raises(InputError, match=r"'positiv' is not in FILTERS.*did you mean 'positive'"):
        texts(project, filters=["positiv"])
    with pytest.raises(InputError, match=r"a.jsonl:2: stages/hooks.py:1 raised ValueError"):
        texts(project, filters=["positive"])


def test_each_of_gophers_rules_drops_its_kind_of_text(project):
    bad = {
        "under min_words": "the end of it",
        "under min_word_length": "to be " + " ".join(word[:2] for word in WORDS),
        "over max_word_length": "to be " + " ".join(word * 4 for word in WORDS),
        "over max_hashes": GOOD + " #a" * 10,
        "over max_ellipses": GOOD + " a... b…" * 6,
        "over max_bullet_lines": "\n".join(f"• {word}{word} {word}" for word in WORDS),
        "over max_ellipsis_lines": GOOD + "...\nand more",
        "under min_alphabetic_words": GOOD + " 1234" * 30,
        "under min_stop_words": "the the "
        + " ".join(WORDS[3:]).replace(" be ", " ").replace(" to ", " "),
        "over max_repeated_paragraphs": GOOD + "\n\nHome" * 3,
        "over max_repeated_lines": GOOD + "\nHome" * 3,
        "over max_top_2grams": GOOD + " click here" * 12,
        "over max_repeated_5grams": f"{GOOD} {' '.join(WORDS[:25])}",
    }
    project.source("a.jsonl", [GOOD, *bad.values()])
    assert texts(project, quality=True, repetition=True) == [GOOD]
    assert {e["reason"]: e["line"] for e in examples(project)} == {
        reason: line for line, reason in enumerate(bad, 2)
    }


def test_limits_can_be_moved_or_turned_off(project):
    project.source("a.jsonl", ["der Hund und die Katze", "der Hund", "aaa bbb ccc ddd"])
    limits = {"min_words": 3, "min_word_length": None}
    kept = texts(project, quality=True, limits=limits, stop_words=["Der", "und"])
    assert kept == ["der Hund und die Katze"]


def plain_measures(text):
    words = text.lower().split()
    chars = max(len("".join(words)), 1)
    lines = [tuple(line.split()) for line in text.lower().split("\n") if line.split()]
    again = [line for n, line in enumerate(lines) if line in lines[:n]]
    found = {
        "words": len(words),
        "alphabetic_words": sum(any(map(str.isalpha, w)) for w in words) / max(len(words), 1),
        "stop_words": len({"the", "of"} & set(words)),
        "repeated_lines": len(again) / max(len(lines), 1),
        "repeated_line_chars": sum(len("".join(line)) for line in again) / chars,
    }
    for n in range(2, 11):
        grams = [tuple(words[i : i + n]) for i in range(len(words) - n + 1)]
        if n <= 4:
            counts = [(k, len("".join(gram))) for gram, k in Counter(grams).items() if k > 1]
            times, length = max(counts, default=(0, 0))
            found[f"top_{n}grams"] = times * length / chars
        else:
            covered = {i + k for i, g in enumerate(grams) if g in grams[:i] for k in range(n)}
            found[f"repeated_{n}grams"] = sum(len(words[i]) for i in covered) / chars
    return found


PIECES = st.sampled_from(["The ", "of\n", "é1 ", "22\xa0", "\n\n", "a b c d e f ", "x"])


@given(st.lists(st.lists(PIECES, max_size=30).map("".join), min_size=1, max_size=4))
def test_measures_equal_those_of_plain_loops(documents):
    measured = measure(pa.array(documents), CleanParams(quality=True, repetition=True))
    for row, text in enumerate(documents):
        expected = plain_measures(text)
        assert {name: measured[name][row] for name in expected} == pytest.approx(expected)
