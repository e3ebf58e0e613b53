"""Preferences, from their rows to the export."""

import itertools

import pytest
from kinds.reference import (
    STOCK,
    TOOLS,
    TYPED_CONTENT,
    Ours,
    call,
    parts_of,
    reply,
    stock,
    their_text,
    user,
)
from project import NO_HOLDOUT, chat, scored

from tokenmill.errors import InputError
from tokenmill.kinds.preference import KIND

SYSTEM = {"role": "system", "content": "s"}
HISTORY = [user("a"), reply("b"), user("q")]
PAIR = {"prompt": "q", "chosen": "good", "rejected": "bad"}


def build(project, rows, until="export", source=None, **sections):
    project.source("pairs.jsonl", rows, kind="preference", **source or {})
    defaults = {"vocab": {"type": "byte"}, "tokenize": {"template": "plain"}, "split": NO_HOLDOUT}
    return project.build(until, **defaults | sections)


def branches(project, split="train"):
    """The text of each branch of each row."""
    found = []
    for row in project.rows(split):
        borders = itertools.accumulate(row["segment_length"], initial=0)
        _, middle = itertools.compress(borders, row["segment_opens"])
        halves = [row["input_ids"][:middle], row["input_ids"][middle:]]
        found.append(project.tokenizer.decode_batch(halves, False))
    return found


def test_the_usual_forms_give_the_same_pair(project):
    good, bad = reply("good"), reply("bad")
    whole = {"chosen": [*HISTORY, good], "rejected": [*HISTORY, bad]}
    said = [{"from": "human" if t["role"] == "user" else "gpt", "value": t["content"]} for t in [*HISTORY, good, bad]]  # fmt: skip
    transcript = "\n\nHuman: a\n\nAssistant: b\n\nHuman: q\n\nAssistant: "
    rows = [
        {"prompt": HISTORY, "chosen": [good], "rejected": [bad]},
        {"prompt": HISTORY, "chosen": "good", "rejected": "bad", "score": 2},
        {"conversations": said[:3], "chosen": said[3], "rejected": said[4]},
        {"Instruction": "q", "history": [["a", "b"]], "chosen_response": "good", "rejected_response": "bad"},
        whole,
        whole | {"prompt": "a", "messages": whole["chosen"]},
        whole | {"prompt": None},
        {"chosen": f"{transcript}good", "rejected": f"{transcript}bad"},
    ]  # fmt: skip
    build(project, rows)
    prompt = "a<sep>b<eos>q<sep>"
    assert branches(project) == [[f"{prompt}good<eos>", f"{prompt}bad<eos>"]] * len(rows)
    assert scored(project) == [["good<eos>", "bad<eos>"]] * len(rows)


def test_other_columns_are_named_in_field_and_a_system_prompt_goes_to_both(project):
    field = {"user": "{topic}?", "chosen": "won", "rejected": "lost"}
    rows = [{"topic": "q", "won": "good", "lost": ""}]
    with pytest.raises(
        InputError, match=r"no known form of preference.*'topic', 'won', 'lost'.*`map`"
    ):
        build(project, rows)
    build(project, rows, source={"field": field, "system": "s"})
    assert branches(project) == [["s\nq?<sep>good<eos>", "s\nq?<sep><eos>"]]


def test_openais_form_is_read_with_its_tools(project):
    row = {"input": {"messages": HISTORY, "tools": TOOLS}, "preferred_output": [reply("good")], "non_preferred_output": [reply("bad")]}  # fmt: skip
    field = {"user": "input.messages", "tools": "input.tools", "chosen": "preferred_output", "rejected": "non_preferred_output"}  # fmt: skip
    build(project, [row], source={"field": field})
    assert scored(project) == [["good<eos>", "bad<eos>"]]
    assert all('"description":"Tides"' in text for text in branches(project)[0])


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (PAIR | {"rejected": None}, "'rejected' is empty"),
        (PAIR | {"chosen": " "}, "has no reply"),
        (PAIR | {"chosen": ["good", "fine"]}, r"pick one in `field`, as in `chosen\.0`"),
        (PAIR | {"prompt": HISTORY[:2]}, "the prompt ends with a reply"),
        (PAIR | {"passage": "It is a long story."}, r"'passage' is not read(.|\n)*chosen: chosen"),
        (PAIR | {"chosen": [reply("good", weight=0)]}, "has weight 0"),
        ({"chosen": "The sky is blue.", "rejected": "The sky is green."}, "have no prompt"),
        ({"chosen": HISTORY[:2], "rejected": [user("other"), reply("c")]}, "first differ in turn 1"),
        ({"prompt": "other", "chosen": HISTORY[:2], "rejected": [user("a"), reply("c")]}, "lack the prompt 'other'"),
    ],
)  # fmt: skip
def test_a_row_that_is_no_clear_pair_is_refused(project, row, message):
    with pytest.raises(InputError, match=rf"pairs\.jsonl:1: .*{message}"):
        build(project, [row], "ingest")


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"window": {"mode": "pack"}}, "each preference of pairs needs a row of its own"),
        ({"source": {"field": "chosen"}}, "as in {user: COLUMN, chosen: COLUMN, rejected: COLUMN}"),
        ({"source": {"field": {"chosen": "a"}}}, "field.rejected is missing"),
    ],
)
def test_params_that_do_not_go_with_preferences_are_refused(project, sections, message):
    with pytest.raises(InputError, match=message):
        build(project, [PAIR], "ingest", **sections)


def test_conversations_that_part_early_score_all_later_replies_and_no_result(project):
    chosen = [*HISTORY, *call(1), reply("good")]
    rows = [{"chosen": chosen, "rejected": [*HISTORY, reply("bad")], "tools": TOOLS}]
    build(project, rows, window={"context_length": 1024})
    calling = '{"name": "tide", "arguments": {"port": "Port 1"}}<eos>'
    assert scored(project) == [[calling, "good<eos>", "bad<eos>"]]
    assert all('"description":"Tides"' in text for text in branches(project)[0])


def test_a_side_that_the_template_would_divide_is_refused_with_its_partner(project):
    (project.root / "data/tokenizers/own.jinja").write_text(stock("qwen3"), "utf-8")
    divided = [reply("b", reasoning="hm"), user("q"), reply("good")]
    rows = [PAIR, PAIR | {"chosen": divided}]
    with pytest.raises(InputError, match=r"pairs\.jsonl:2: .* has several replies"):
        build(project, rows, tokenize={"template": "own.jinja"})
    build(project, rows, source={"on_error": "skip"}, tokenize={"template": "own.jinja"})
    assert len(branches(project)) == 1


def test_with_every_template_both_replies_follow_the_prompt_of_inference():
    history = [user("Name a bird."), reply("A heron."), user("Why?")]
    parts = parts_of({"prompt": history, "chosen": "It is patient.", "rejected": "No."}, kind="preference")  # fmt: skip
    for name in STOCK:
        ours = Ours(stock(name))
        chosen, rejected = map(ours.spelled, KIND.render(ours.renderer, parts, False))
        assert chosen[:-2] == rejected[:-2], name
        assert "It is patient." in chosen[-2] and "No." in rejected[-2], name
        if name not in TYPED_CONTENT:
            assert "".join(chosen[:-2]) == their_text(stock(name), {"messages": history}, prompt=True), name  # fmt: skip


LONG = {
    "prompt": [SYSTEM, user("one"), reply("1"), user("two"), reply("2"), user("q")],
    "chosen": "y",
    "rejected": "nnnnnnnn",
}  # the prompt has 16 tokens with its separator, and the branches 18 and 25


@pytest.mark.parametrize(
    ("rule", "length", "expected"),
    [
        ("drop", 24, None),
        ("keep_start", 19, ["s\none<sep>1<eos>two<sep>2<eos>q<sep>y<eos>", "s\none<sep>1<eos>two<sep>2<eos>q<sep>nnn"]),
        ("keep_start", 16, None),
        ("keep_end", 24, ["s\ntwo<sep>2<eos>q<sep>y<eos>", "s\ntwo<sep>2<eos>q<sep>nnnnnnnn<eos>"]),
        ("keep_end", 13, ["s\nq<sep>y<eos>", "s\nq<sep>nnnnnnnn<eos>"]),
        ("keep_end", 12, None),
    ],
)  # fmt: skip
def test_both_replies_are_cut_or_dropped_together(project, rule, length, expected):
    build(project, [LONG, PAIR], window={"context_length": length, "too_long": rule})
    short = ["q<sep>good<eos>", "q<sep>bad<eos>"]
    assert branches(project) == ([expected, short] if expected else [short])
    dropped = project.manifest["ledger"]["window"]["pairs"]["dropped"]
    assert dropped == ({} if expected else {"too long": 1})


def test_the_context_must_hold_the_longer_branch_and_not_both(project):
    with pytest.raises(InputError, match=r"1 of 1 examples .* to 25 or more"):
        build(project, [LONG], window={"context_length": 24})
    assert len(branches(build(project, [LONG], window={"context_length": 25}))) == 1


def test_a_pair_that_shows_no_preference_is_dropped_and_counted(project):
    same, same_start = PAIR | {"rejected": "good"}, PAIR | {"chosen": "aaaaaaX", "rejected": "aaaaaaY"}  # fmt: skip
    build(project, [same, PAIR, same_start, PAIR | {"rejected": "evil"}], window={"context_length": 8, "too_long": "keep_start"})  # fmt: skip
    assert [rejected for _, rejected in scored(project)] == ["bad<eos>", "evil<eos>"]
    assert "dropped 2 whose two replies are the same" in project.said[-3]


def test_pairs_and_chats_with_one_prompt_share_a_split(project):
    prompts = [f"Question {n}?" for n in range(200)]
    project.source("chats.jsonl", [chat(prompt, "An answer.") for prompt in prompts], kind="chat")
    rows = [PAIR | {"prompt": prompt, "rejected": bad} for prompt in prompts for bad in "xy"]
    build(project, rows, split={"valid": 0.3, "test": 0})
    train, valid = ([t.split("<sep>")[0] for t in project.row_texts(s)] for s in ("train", "valid"))
    assert valid and len(valid) == 3 * len(set(valid))
    assert not set(train) & set(valid)


def test_in_predict_both_replies_stay_for_a_model_to_score(project):
    files = {"train": "pairs.jsonl", "predict": "new.jsonl"}
    project.write("new.jsonl", [PAIR | {"prompt": "new"}])
    build(project, [PAIR], source={"path": "data/raw", "files": files})
    assert branches(project, "predict") == [["new<sep>good<eos>", "new<sep>bad<eos>"]]
