"""The keys and columns of a chat that change what is trained on."""

import io
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from kinds.reference import reply, user

from tests.ingest.pasting import offered
from tokenmill.errors import InputError
from tokenmill.format import Role

TWO = [user("Tea?"), reply("Mud."), user("Again."), reply("Mint.")]
ONLY_LAST = ["user", "assistant", "unscored", "user", "assistant"]
BOTH = ["user", "assistant"] * 2


def roles(got, row=0):
    return [Role(role).name.lower() for role in got["roles"][row]]


def json_parts(got, wanted):
    parts = (zip(record["roles"], record["texts"], strict=True) for record in got.records)
    return [json.loads(text) for each in parts for role, text in each if role == wanted]


def parquet(table):
    table = pa.Table.from_pylist(table) if isinstance(table, list) else table
    pq.write_table(table, content := io.BytesIO())
    return content.getvalue()


def calling(name, **arguments):
    call = {"type": "function", "function": {"name": name, "arguments": arguments}}
    return reply("", tool_calls=[call])


def test_a_source_gives_its_system_prompt_to_the_chats_that_have_none(ingest):
    own = {"role": "system", "content": "Own."}
    rows = [
        {"messages": TWO[:2], "tools": [{"name": "brew"}]},
        {"messages": [own, *TWO[:2]]},
        {"messages": TWO[:2], "system": "Column."},
        {"prompt": "Tea?", "response": "Mud.", "system": ""},
    ]
    got = ingest({"a.jsonl": rows}, kind="chat", system="Ours.")
    assert [texts[-3] for texts in got["texts"]] == ["Ours.", "Own.", "Column.", "Ours."]
    assert [len(texts) for texts in got["texts"]] == [4, 3, 3, 3]
    with pytest.raises(InputError, match="system is for chats"):
        ingest(system="Ours.")


@pytest.mark.parametrize("mark", [{"weight": 0}, {"weight": 0.0}, {"loss_weight": 0}, {"train": False}])  # fmt: skip
def test_a_reply_of_weight_0_is_context(ingest, mark):
    messages = [TWO[0] | mark, TWO[1] | mark, TWO[2], TWO[3] | {"weight": 1.0}]
    got = ingest({"a.jsonl": [{"messages": messages}]}, kind="chat")
    assert roles(got) == ONLY_LAST
    assert "not read" not in got.said


@pytest.mark.parametrize("weight", [0.5, 2, -1, 10, "high"])
def test_any_other_weight_is_refused(ingest, weight):
    with pytest.raises(InputError, match=rf"a\.jsonl:1: a turn's 'weight' is {weight}, but"):
        ingest({"a.jsonl": [{"messages": [TWO[0], TWO[1] | {"weight": weight}]}]}, kind="chat")


@pytest.mark.parametrize("completion", [TWO[3:], TWO[3], "Mint."])
@pytest.mark.parametrize("field", [None, ["prompt", "completion"]])
def test_the_replies_inside_a_prompt_are_context(ingest, completion, field):
    row = {"prompt": TWO[:3], "completion": completion}
    assert roles(ingest({"a.jsonl": [row]}, kind="chat", field=field)) == ONLY_LAST


def test_functions_are_tools(ingest):
    row = {"messages": TWO, "functions": [{"name": "brew"}], "tools": [{"name": "pour"}]}
    (tools,) = json_parts(ingest({"a.jsonl": [row]}, kind="chat"), Role.TOOLS)
    assert tools == [{"type": "function", "function": {"name": n}} for n in ("pour", "brew")]


def test_a_call_from_parquet_has_only_its_own_arguments(ingest):
    schemas = [
        {"name": "brew", "parameters": {"properties": {"leaf": {"type": "string"}}}},
        {"name": "pour", "description": "Pours", "parameters": {"properties": {"cups": {"type": "integer"}}}},
    ]  # fmt: skip
    calls = [calling("brew", leaf="mint"), calling("pour", cups=[{"size": 1}, {"lid": True}])]
    rows = [{"messages": [TWO[0], c], "tools": [s]} for c, s in zip(calls, schemas, strict=True)]
    got = ingest({"a.parquet": parquet(rows)}, kind="chat")
    assert json_parts(got, Role.CALLS) == [call["tool_calls"] for call in calls]
    assert [tool["function"] for (tool,) in json_parts(got, Role.TOOLS)] == schemas


def test_json_columns_are_parsed_and_a_null_that_was_written_stays(ingest):
    messages = [TWO[0], calling("brew", leaf=None)]
    turns = pa.array(map(json.dumps, messages), pa.json_())
    files = {
        "a.jsonl": [{"messages": messages}],
        "b.parquet": parquet(pa.table({"messages": pa.ListArray.from_arrays([0, 2], turns)})),
        "c.parquet": parquet(pa.table({"messages": pa.array([json.dumps(messages)], pa.json_())})),
    }
    got = ingest(files, kind="chat")
    assert json_parts(got, Role.CALLS) == [messages[1]["tool_calls"]] * 3


def test_typed_pieces_give_what_the_keys_of_a_turn_give(ingest):
    call = calling("brew", leaf="mint")
    pieces = [
        {"type": "reasoning", "value": "Thirsty."},
        {"type": "text", "text": "One "},
        {"type": "output_text", "text": "cup."},
        {"type": "tool_call", "value": json.dumps(call["tool_calls"][0]["function"])},
    ]
    typed = [user([{"type": "text", "value": "Tea?"}]), reply(pieces)]
    keyed = [TWO[0], call | {"content": "One cup.", "reasoning_content": "Thirsty."}]
    got = ingest({"a.jsonl": [{"messages": typed}, {"messages": keyed}]}, kind="chat")
    assert got["texts"][0] == got["texts"][1]
    assert roles(got) == ["user", "assistant", "calls", "details"]


@pytest.mark.parametrize("value", [{"leaf": "mint", "cups": 2}, [{"type": "HERB", "text": "mint"}]])
def test_an_object_as_a_reply_or_a_result_is_its_json(ingest, value):
    result = {"role": "tool", "content": value}
    rows = [{"prompt": "Tea?", "output": value}, {"messages": [calling("brew"), result]}]
    got = ingest({"a.jsonl": rows}, kind="chat")
    assert [json.loads(texts[-1]) for texts in got["texts"]] == [value, value]
    assert "1 cell of 'output' read as JSON text" in got.said


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"messages": [user([{"type": "image_url", "image_url": {"url": "a.png"}}]), TWO[1]]}, "type 'image_url' holds an image"),
        ({"messages": [user([{"type": "text", "text": "Hear."}, {"type": "input_audio"}]), TWO[1]]}, "type 'input_audio' holds sound"),
        ({"messages": [TWO[0] | {"images": ["a.png"]}, TWO[1]]}, "a turn's 'images' holds an image"),
        ({"messages": TWO, "audios": ["a.wav"]}, r"the column 'audios' holds sound.*ignore: \[audios\]"),
        ({"messages": [TWO[0], reply([{"type": "tool_use", "name": "brew"}])]}, "'tool_use'.* is no piece of type"),
    ],
)  # fmt: skip
def test_what_is_not_text_is_refused_by_name(ingest, row, message):
    with pytest.raises(InputError, match=message):
        ingest({"a.jsonl": [row]}, kind="chat")


def test_images_are_seen_in_a_parquet_column_that_is_not_read(ingest):
    rows = [{"log": TWO, "images": images} for images in ([], [{"bytes": b"PNG"}])]
    got = ingest({"a.parquet": parquet(rows)}, kind="chat", field="log", on_error="skip")
    assert (got["line"], got.tally.dropped) == ([1], {"with an image": 1})
    assert ingest(kind="chat", field="log", ignore=["images"])["line"] == [1, 2]


@pytest.mark.parametrize("labels", [(True, False), (1, 0), ("True", "False")])
@pytest.mark.parametrize("name", ["a.jsonl", "a.parquet"])
def test_a_false_label_stops_until_it_is_filtered_kept_or_ignored(ingest, name, labels):
    rows = [{"messages": TWO, "label": label} for label in labels]
    settings = {"kind": "chat", "field": "messages"}
    with pytest.raises(InputError, match=rf"{name}:2: 'label' is") as error:
        ingest({name: rows if name == "a.jsonl" else parquet(rows)}, on_error="skip", **settings)
    (where,), (keep,), (ignore,) = (offered(error, key) for key in ("where", "keep", "ignore"))
    assert ingest(**settings, **where)["line"] == [1]
    assert roles(ingest(**settings, **ignore), 1) == BOTH
    # A number may be a class, so only true and false are taken to judge the last reply.
    assert roles(ingest(**settings, **keep), 1) == (BOTH if type(labels[0]) is int else ONLY_LAST)


def test_the_advice_on_a_label_keeps_the_filters_and_columns_that_were_set(ingest):
    rows = [{"messages": TWO, "label": False, "stars": 4, "id": "a"}]
    with pytest.raises(InputError) as error:
        ingest({"a.jsonl": rows}, kind="chat", where={"stars": {"min": 3}}, keep={"id": "text"})
    assert offered(error, "where") == [{"where": {"stars": {"min": 3}, "label": True}}]
    assert offered(error, "keep") == [{"keep": {"id": "text", "label": "auto"}}]


@pytest.mark.parametrize("kind", ["text", "chat"])
@pytest.mark.parametrize("prompt", [{"prompt": "Name a bird."}, {"messages": TWO}])
def test_preferences_under_another_kind_are_never_advised_to_be_read_as_chats(ingest, kind, prompt):
    row = prompt | {"chosen": "A grey heron.", "rejected": "A ripe plum."}
    with pytest.raises(InputError, match="set `kind: preference`") as error:
        ingest({"a.jsonl": [row]}, kind=kind)
    assert "ignore" not in str(error.value)


def test_another_label_is_only_named(ingest):
    got = ingest({"a.jsonl": [{"messages": TWO, "label": "drinks"}]}, kind="chat")
    assert "1 column not read ('label')" in got.said


def test_a_rows_own_template_arguments_stop_the_build(ingest):
    row = {"messages": TWO, "chat_template_kwargs": {"enable_thinking": False}}
    with pytest.raises(InputError, match=r"Put them in tokenize\.template_args") as error:
        ingest({"a.jsonl": [row]}, kind="chat")
    assert roles(ingest(kind="chat", **offered(error, "ignore")[0])) == BOTH
