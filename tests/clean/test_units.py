import re

import pytest
from clean.outputs import chat, examples, records, tally, texts
from hypothesis import given
from hypothesis import strategies as st
from project import prose

from tokenmill.errors import InputError
from tokenmill.shards.folders import CLEANED
from tokenmill.shards.outputs import Sharded
from tokenmill.shards.tables import read_table


def plain_split(document, unit):
    """Each unit with its line and offset, by the plainest means."""
    units, offset, open_paragraph = [], 0, False
    for number, line in enumerate(document.replace("\r\n", "\0\n").split("\n"), 1):
        text = line.removesuffix("\0")
        if text.strip() and open_paragraph:
            units[-1][0] += "\n" + text
        elif text.strip():
            units.append([text, number, offset])
        open_paragraph = unit == "paragraph" and bool(text.strip())
        offset += len(line) + 1
    return units


def found_units(project, unit):
    units, goes_on = [], False
    for record in records(project.build("clean", clean={"unit": unit})):
        assert record["starts"] != goes_on
        assert record["chars"] == len(record["texts"][0])
        if goes_on:
            units[-1][0] += record["texts"][0]
        else:
            units.append([record["texts"][0], record["line"], record["offset"]])
        goes_on = not record["ends"]
    assert not goes_on
    return units


def test_a_document_keeps_its_whitespace_and_only_blank_ones_are_dropped(project):
    project.source("a.jsonl", ["  one\n\n", "", "two\rthree", " \n\u3000"])
    assert texts(project) == ["  one\n\n", "two\rthree"]
    counted = tally(project, "a")
    assert (counted.came, counted.kept, counted.dropped) == (4, 2, {"empty": 2})
    assert counted.notes == {"characters in": 19, "characters out": 16}
    assert [(e["file"], e["line"]) for e in examples(project)] == [("a.jsonl", 2), ("a.jsonl", 4)]


def test_only_a_line_feed_ends_a_line(project):
    project.source("a.txt", "one\u2028more\ntwo\rmore\r\n\nthree\n")
    assert found_units(project, "line") == [
        ["one\u2028more", 1, 0],
        ["two\rmore", 2, 9],
        ["three", 4, 20],
    ]
    assert tally(project, "a").dropped == {"empty": 1}


@pytest.mark.parametrize(("line_end", "blank"), [("\n", ""), ("\r\n", ""), ("\r\n", " \t")])
def test_paragraphs_are_the_same_however_the_blank_lines_were_saved(project, line_end, blank):
    project.source("a.txt", line_end.join([blank, "A:", "Speak.", blank, blank, "  B: No. ", ""]))
    assert texts(project, unit="paragraph") == ["A:\nSpeak.", "  B: No. "]
    assert tally(project, "a").dropped == {}


def test_units_stay_inside_their_documents_and_keep_their_rows(project):
    project.source("a.jsonl", ["a\nb", "c\n\né d", "\n\n", "e"])
    assert found_units(project, "paragraph") == [
        ["a\nb", 1, 0],
        ["c", 2, 0],
        ["é d", 2, 3],
        ["e", 4, 0],
    ]
    assert tally(project, "a").dropped == {"empty": 1}


@given(
    st.lists(
        st.tuples(
            st.sampled_from(["a", "bé", "漢字", "d e f g h i j k l m n o p q r s t u v w"]),
            st.sampled_from([" ", " ", "\n", "\r\n", "\n\n", "\n \n", "\r\n\r\n", "\n\n\n  "]),
        ),
        min_size=10,
        max_size=40,
    ),
    st.integers(96, 360),
    st.sampled_from(["line", "paragraph"]),
)
def test_slices_give_the_units_of_the_whole_document(project, pieces, shard_bytes, unit):
    document = "".join(word + gap for word, gap in pieces)
    project.source("a.txt", document, shard_bytes=shard_bytes).set(run={"workers": 1})
    assert found_units(project, unit) == plain_split(document, unit)
    lines = document.removesuffix("\n").split("\n")
    blank_lines = sum(not line.strip() for line in lines) if unit == "line" else 0
    assert tally(project, "a").dropped.get("empty", 0) == blank_lines


def test_a_line_stays_sliced_only_if_it_is_longer_than_a_slice(project):
    lines = [*prose(20, words=3), *prose(1, words=200), "end"]
    project.source("a.txt", "\n".join(lines), shard_bytes=200)
    assert texts(project, unit="line") == lines
    entire = [r["texts"][0] for r in records(project) if r["starts"] and r["ends"]]
    assert entire == [*lines[:20], "end"]


def test_a_blank_slice_of_a_document_is_kept(project):
    document = "one" + "\n" * 500 + "two"
    project.source("a.txt", document, shard_bytes=100)
    assert texts(project, min_chars=200) == [document]
    assert any(record["texts"][0].isspace() for record in records(project))


def test_chats_and_pairs_are_never_cut(project):
    project.source("chats.jsonl", [chat("a\n\nb", "c\nd")], kind="chat")
    project.source("pairs.jsonl", [{"x": "e\nf", "y": "g"}], kind="pair", field=["x", "y"])
    assert texts(project, unit="line") == ["a\n\nb|c\nd", "e\nf|g"]


def test_a_pair_with_an_empty_side_is_one_counted_drop(project):
    project.write("p/train.en", "a\n\nc\n")
    project.write("p/train.de", "A\nB\nC\n")
    project.set(sources={"p": {"path": "data/raw/p", "kind": "pair", "field": ["en", "de"]}})
    assert texts(project) == ["a|A", "c|C"]
    assert tally(project, "p").dropped == {"with an empty side": 1}


def test_equal_records_have_equal_hashes_and_no_others_do(project):
    distinct = [*("x" * n for n in range(1, 80)), *("x" * n + "\0" for n in range(1, 80))]
    project.source("a.jsonl", distinct + distinct[::-1])
    pairs = [{"x": x, "y": y} for x, y in [("x", "xx"), ("xx", "x"), ("x", "xx")]]
    project.source("b.jsonl", pairs, kind="pair", field=["x", "y"])
    found = [(tuple(r["texts"]), r["hash"]) for r in records(project.build("clean"))]
    assert len(set(found)) == len({hashed for _, hashed in found}) == len(distinct) + 2


def test_text_is_stored_again_only_where_it_changed(project):
    project.source("a.jsonl", ["same", "", "cafe\u0301", "same too"]).build("clean")
    [shard] = Sharded.read(project.root / CLEANED).shards
    stored = read_table(shard.under(project.root / CLEANED))["texts"].to_pylist()
    assert stored == [None, ["café"], None]


def test_overrides_hold_for_one_source(project):
    project.source("a.txt", "A\nB").source("b.txt", "C\nD")
    overrides = {"b": {"unit": "line", "lowercase": True}}
    assert texts(project, replace=[["[Bd]", "x"]], overrides=overrides) == ["A\nx", "c", "x"]


def test_a_source_with_nothing_left_is_an_error(project):
    project.source("a.txt", "short")
    with pytest.raises(InputError, match=re.escape("source a has nothing left") + ".*1 under min"):
        texts(project, min_chars=6)
