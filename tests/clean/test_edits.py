import json
import re
import unicodedata

import pytest
from clean.outputs import records, tally, texts
from hypothesis import given
from hypothesis import strategies as st
from project import prose

from tokenmill.errors import InputError

MESSY = " CafÃ©  ﬁ\x00\tA\nb "


@pytest.mark.parametrize(
    ("clean", "before", "after"),
    [
        ({}, MESSY, MESSY),
        ({}, "cafe\u0301\r\nx\r", "café\nx\r"),
        ({"normalize": "none"}, "cafe\u0301\r\n", "cafe\u0301\n"),
        ({"normalize": "NFKC"}, "ﬁ ２", "fi 2"),
        ({"fix_unicode": True}, "cafÃ© isnâ€™t\n“naïve” &amp; ﬁ", "café isn’t\n“naïve” &amp; ﬁ"),
        ({"remove_control": True}, "a\x00b\x1b[1;31mc\x0cd\te\r\n👩‍💻", "abc d\te\n👩‍💻"),
        ({"collapse_spaces": True}, " a \t b\xa0c \n \n\n\n  d\n", "a b c\n\nd"),
        ({"unwrap": True}, "a \r\nb\n c\n\nd:\n- e\n2. f\ng\n", "a b c\n\nd:\n- e\n2. f g\n"),
        ({"lowercase": True}, "École ΟΔΟΣ", "école οδος"),
        ({"replace": [[r"(\w+)@\S+", r"\1@x"], ["x", "y"]]}, "to a@b.org", "to a@y"),
        ({"replace": [["-", ""]]}, "e-\u0301", "é"),
    ],
)
def test_each_edit_does_its_own_job_and_no_other(project, clean, before, after):
    project.source("a.jsonl", ["1", before, "2"])
    assert texts(project, **clean) == ["1", after, "2"]
    assert tally(project, "a").notes.get("edited", 0) == (before != after)


@given(
    st.lists(st.text("ae\u0301\u0323é\u1100\u1161\u11a8ﬁ’ ", max_size=5), min_size=1, max_size=4),
    st.sampled_from(["NFC", "NFD", "NFKC", "NFKD"]),
)
def test_normal_forms_are_those_of_unicodedata(project, documents, form):
    documents = [f"{text}x{text}" for text in documents]
    project.source("a.jsonl", documents)
    assert texts(project, normalize=form) == [unicodedata.normalize(form, d) for d in documents]


def test_one_decomposed_accent_among_much_text_is_found(project):
    documents = prose(600, words=200)
    project.source("a.jsonl", [*documents[:300], "e\u0301", *documents[300:]])
    assert texts(project) == [*documents[:300], "é", *documents[300:]]


def test_collapsing_spaces_does_not_join_the_words_at_a_slice(project):
    project.source("a.txt", " word" * 100 + "\n", shard_bytes=64)
    assert texts(project, collapse_spaces=True) == [" ".join(["word"] * 100)]


def test_a_record_that_edits_leave_blank_is_dropped(project):
    project.source("a.txt", "Page 1\ntext")
    assert texts(project, unit="line", replace=[[r"^Page \d+$", ""]]) == ["text"]


def test_tool_calls_are_not_edited_and_their_reply_may_be_empty(project):
    call = {"type": "function", "function": {"name": "Find", "arguments": {"Q": "A  B"}}}
    messages = [
        {"role": "user", "content": "LOOK  UP"},
        {"role": "assistant", "content": "", "tool_calls": [call]},
    ]
    project.source("a.jsonl", [{"messages": messages}], kind="chat")
    project.build("clean", clean={"lowercase": True, "collapse_spaces": True})
    asked, reply, calls = records(project)[0]["texts"]
    assert (asked, reply) == ("look up", "")
    assert json.loads(calls)[0]["function"] == call["function"]


@pytest.mark.parametrize(
    ("clean", "message"),
    [
        ({"replace": [["(a", ""]]}, r"clean.replace cannot have '\(a': missing \)"),
        ({"replace": [["a", r"\1"]]}, "clean.replace .* invalid group reference"),
        ({"overrides": {"a": {"drop_matching": ["*"]}}}, "clean.overrides.a.drop_matching"),
        ({"unwrap": True, "unit": "line"}, "clean.unwrap has no lines to join"),
        ({"limits": {"min_word": 3}}, "did you mean 'min_words'"),
        ({"min_chars": 9, "max_chars": 8}, "clean.min_chars is above max_chars"),
        ({"overrides": {"a": {"ngram_words": 5}}}, "set clean.ngram_words, for all sources"),
    ],
)
def test_wrong_params_are_refused_by_name(project, clean, message):
    with pytest.raises(InputError, match=message):
        texts(project.source("a.txt", "text"), **clean)


@pytest.mark.parametrize(
    "pattern",
    ["^", "$", r"\A\s*\w+", r"\w+\Z", "(?m)^a", r"[^$a-z ]|\$$", r"(?#$)[]^]", r"(?<=^)."],
)
def test_a_pattern_replaces_in_a_sliced_document_what_it_does_in_the_whole(project, pattern):
    document = "a cost of 5$ ^ and\n" * 20 + "a last 7$"
    project.source("a.txt", document, shard_bytes=100)
    assert texts(project, replace=[[pattern, "#"]]) == [re.sub(pattern, "#", document)]


def test_a_combining_mark_is_found_at_any_byte(project):
    for before in range(17):  # across two borders of the 8-byte words that are searched
        text = "x" * before + "e\u0301" + "y" * 20
        project.source("s.jsonl", [text])
        assert texts(project) == [unicodedata.normalize("NFC", text)]
