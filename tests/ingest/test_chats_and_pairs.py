import gzip
import json

import pytest

from tokenmill.errors import InputError
from tokenmill.format import Role

SYSTEM, USER, ASSISTANT, TOOL = Role.SYSTEM, Role.USER, Role.ASSISTANT, Role.TOOL
PLAIN = [(SYSTEM, "s"), (USER, "q"), (ASSISTANT, "a")]


def turns(*pairs, keys=("role", "content")):
    return [dict(zip(keys, pair, strict=True)) for pair in pairs]


def parts(got):
    return [list(zip(record["roles"], record["texts"], strict=True)) for record in got.records]


@pytest.mark.parametrize(
    "row",
    [
        {"messages": turns(("system", "s"), ("user", "q"), ("assistant", "a")), "prompt": "q"},
        {
            "system": "s",
            "conversations": turns(("human", "q"), ("gpt", "a"), keys=("from", "value")),
        },
        {"system": "s", "messages": turns(("User", [{"type": "text", "text": "q"}]), ("bot", "a"))},
        {"system": "s", "prompt": "q", "completion": "a"},
        {"prompt": turns(("system", "s"), ("user", "q")), "completion": turns(("assistant", "a"))},
        {"system": "s", "instruction": "q", "input": "", "output": "a"},
        {"System": "s", "Question": "q", "Answer": "a"},
        {"system": "s", "dialog": ["q", "a"]},
    ],
)
def test_the_usual_forms_give_the_same_chat(ingest, row):
    assert parts(ingest({"a.jsonl": [row]}, kind="chat")) == [PLAIN]


def test_alpaca_joins_its_input_and_keeps_its_history(ingest):
    row = {"instruction": "Add", "input": "1, 2", "output": 3, "history": [["Hi", "Hello"]]}
    assert ingest({"a.jsonl": [row]}, kind="chat").texts == ["Hi", "Hello", "Add\n\n1, 2", "3"]


def test_other_columns_map_by_a_template_for_each_role(ingest):
    with pytest.raises(InputError, match=r"no known form of chat.* 'x', 'y', 'z'"):
        ingest({"a.csv": "x,y,z\ns,q,a\n"}, kind="chat")
    field = {"assistant": "z", "user": "{y}?", "system": "x"}
    assert parts(ingest(kind="chat", field=field)) == [[PLAIN[0], (USER, "q?"), PLAIN[2]]]
    assert parts(ingest(kind="chat", field=["y", "z"])) == [PLAIN[1:]]


def test_other_role_names_map_by_a_table(ingest):
    with pytest.raises(InputError, match=r"a\.jsonl:1: unknown role 'caller'; add `roles"):
        ingest({"a.jsonl": [{"log": turns(("caller", "q"), (1, "a"))}]}, kind="chat", field="log")
    got = ingest(kind="chat", field="log", roles={"caller": "user", "1": "assistant"})
    assert parts(got) == [PLAIN[1:]]


def test_tool_calls_are_the_same_from_sharegpt_and_from_messages(ingest):
    schema, call = {"name": "add"}, {"name": "add", "arguments": {"x": 1.5}}
    said = ("human", "q"), ("function_call", json.dumps(call)), ("observation", "3"), ("gpt", "a")
    sharegpt = {
        "conversations": turns(*said, keys=("from", "value")),
        "tools": json.dumps([schema]),
    }
    messages = turns(("user", "q"), ("assistant", None), ("tool", "3"), ("assistant", "a"))
    messages[1]["tool_calls"] = [{"id": "c1", "function": call | {"arguments": '{"x": 1.5}'}}]
    messages[3]["rating"] = 0
    tools = [{"type": "function", "function": schema}]
    got = ingest({"a.jsonl": [sharegpt, {"messages": messages, "tools": tools}]}, kind="chat")
    assert got["roles"] == [[Role.TOOLS, USER, ASSISTANT, Role.CALLS, TOOL, ASSISTANT]] * 2
    for texts, more in zip(got["texts"], [{}, {"id": "c1"}], strict=True):
        assert json.loads(texts[0]) == tools
        assert json.loads(texts[3]) == [{"type": "function", "function": call} | more]
        assert (texts[1:3], texts[4:]) == (["q", ""], ["3", "a"])
    assert "1 turn whose rating was not read" in got.said


@pytest.mark.parametrize(
    "messages",
    [[], None, 1.5, "hello", [7], [{"role": "user"}], turns(("user", "q")),
     turns(("user", [{"type": "image"}]), ("assistant", "a")), turns(("function_call", "{"))],
)  # fmt: skip
def test_a_broken_chat_is_a_bad_record(ingest, messages):
    rows = [{"messages": ["q", "a"]}, {"messages": messages}]
    assert ingest({"a.jsonl": rows}, kind="chat", on_error="skip").places == [("a.jsonl", 2)]


def test_only_predict_may_lack_replies(ingest):
    files = {"train.csv": "prompt,completion\nq,a\n", "predict.csv": "prompt\np\n"}
    for field in (None, ["prompt", "completion"]):
        assert parts(ingest(files, kind="chat", field=field)) == [PLAIN[1:], [(USER, "p")]]


def test_babi_look_ups_are_tool_turns(ingest):
    text = (
        "1 hi\thello\n2 inn R_phone 12\n3 inn R_price low\n4 <SILENCE>\tthe inn\n\n1 a\tb\n1 c\td"
    )
    got = ingest({"a.txt": text}, kind="chat", format="babi")
    assert got["roles"][0] == [USER, ASSISTANT, TOOL, TOOL, USER, ASSISTANT]
    assert got["texts"][0][2:] == ["inn R_phone 12", "inn R_price low", "<SILENCE>", "the inn"]
    assert got["line"] == [1, 6, 7]


def test_aligned_files_pair_by_suffix_and_only_lf_ends_a_line(ingest, tiny_reads):
    source = "one\u2028more\n\ntwo\rmore\tx\n"
    files = {
        "a.de-en.en.gz": gzip.compress(source.encode()),
        "a.de-en.de": "A\r\nB\r\nC",
        "a.fr": "",
    }
    got = ingest(files, kind="pair", field=["en", "de"])
    assert got["texts"] == [["one\u2028more", "A"], ["", "B"], ["two\rmore\tx", "C"]]
    assert (got["roles"][0], got["line"]) == ([Role.SOURCE, Role.TARGET], [1, 2, 3])
    assert got.places == [("a.fr", 0)]


@pytest.mark.parametrize("counts", [(3, 4), (4, 3), (0, 2)])
def test_files_of_unequal_length_are_an_error_even_when_skipping(ingest, counts):
    files = {"a.en": "x\n" * counts[0], "a.de": "y\n" * counts[1]}
    with pytest.raises(InputError, match=rf"a.en has {counts[0]} lines but a.de has {counts[1]}"):
        ingest(files, kind="pair", field=["en", "de"], on_error="skip")


def test_a_bad_line_or_blank_last_lines_shift_no_pair(ingest):
    files = {"a.en": "a\nb\nc\n\n\n", "a.de": b"A\n\xff\nC\n"}
    got = ingest(files, kind="pair", field=["en", "de"], on_error="skip")
    assert (got["texts"], got.places) == ([["a", "A"], ["c", "C"]], [("a.de", 2)])


def test_pair_files_can_be_named_one_by_one_and_predict_may_have_one(ingest):
    contents = {"z.txt": "a\n", "b.txt": "A\n", "new.txt": "b\n"}
    got = ingest(contents, kind="pair", files={"train": ["z.txt", "b.txt"], "predict": "new.txt"})
    assert (got["texts"], got["split"]) == ([["a", "A"], ["b"]], ["train", "predict"])


def test_a_side_with_no_partner_is_an_error_outside_predict(ingest):
    files = {"train.en": "a", "train.de": "A", "test.en": "b"}
    with pytest.raises(InputError, match=r"test\.en has no target side"):
        ingest(files, kind="pair", field=["en", "de"])
    got = ingest(kind="pair", field=["en", "de"], files={"train": "train.*", "predict": "test.*"})
    assert got["texts"] == [["a", "A"], ["b"]]


def test_pairs_come_from_two_columns_or_a_translation(ingest):
    files = {
        "a.tsv": "DE\tEN\nHund\tdog\n",
        "b.jsonl": [{"translation": {"de": "Ei", "en": "egg"}}],
    }
    got = ingest(files, kind="pair", field=["en", "de"])
    assert got["texts"] == [["dog", "Hund"], ["egg", "Ei"]]
    assert ingest({"a.jsonl": [{"tgt": "b", "src": "a"}]}, kind="pair").texts == ["a", "b"]


def test_a_tab_separated_text_file_holds_pairs_once_its_columns_are_named(ingest):
    settings = {"format": "tsv", "columns": ["source", "target"]}
    assert ingest({"a.txt": "Go.\tVa !\n"}, kind="pair", **settings).texts == ["Go.", "Va !"]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"instruction": "Answer.", "question": "2+2?", "answer": "4"}, "'instruction' and 'question'"),
        ({"question": "Capital?", "answer": ["Paris", "paris"]}, "is a list; pick one"),
        ({"messages": turns(("user", "q"), ("assistant", " "))}, "has no reply"),
        ({"messages": turns(*[("user", "q"), ("assistant", "")], ("assistant", "a"))}, "a reply is empty"),
        ({"prompt": "", "completion": "a"}, "the prompt is empty"),
    ],
)  # fmt: skip
def test_a_chat_that_would_lose_or_invent_text_is_refused(ingest, row, message):
    with pytest.raises(InputError, match=message):
        ingest({"a.jsonl": [row]}, kind="chat")


@pytest.mark.parametrize(
    "row",
    [
        {"messages": turns(("user", "p"), ("assistant", "r"), ("user", "q")), "response": "a"},
        {"Instruction": None, "Prompt": "q", "Output": "a", "History": [["p", "r"]]},
    ],
)
def test_no_column_of_a_chat_is_passed_over(ingest, row):
    assert ingest({"a.jsonl": [row]}, kind="chat").texts == ["p", "r", "q", "a"]


def test_the_likeliest_fix_for_a_missing_reply_comes_first(ingest):
    files = {"a.jsonl": [{"instruction": "q", "input": "", "output": ""}]}
    with pytest.raises(InputError, match=r"no reply\. `on_error: skip` .* If no chat has a reply"):
        ingest(files, kind="chat")
    with pytest.raises(InputError, match=r"no document; a.jsonl:1: .* reply\. If no chat has a"):
        ingest(files, kind="chat", on_error="skip")


def test_blank_lines_at_the_end_do_not_hide_a_missing_line(ingest):
    with pytest.raises(InputError, match=r"a\.en has 3 lines.*a\.de has 2.*`exclude`"):
        ingest({"a.en": "a\nb\nc\n", "a.de": "A\nC\n\n"}, kind="pair", field=["en", "de"])


def test_a_side_may_stand_anywhere_in_a_name(ingest):
    files = {
        f"{side}-{split}.txt": f"{side} {split}"
        for side in ("src", "tgt")
        for split in ("train", "val")
    }
    got = ingest(files, kind="pair", field=["src", "tgt"])
    assert got["texts"] == [["src train", "tgt train"], ["src val", "tgt val"]]
    assert got["split"] == ["train", "valid"]
    files = dict.fromkeys(["a.de-en.de", "a.de-en.en", "a.de-en.ids"], "x")
    assert ingest(files, kind="pair", field=["en", "de"]).places == [("a.de-en.ids", 0)]
