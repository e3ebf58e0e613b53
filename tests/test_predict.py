"""Each row of predict becomes one example, in order, or the build stops at a row and says why."""

import csv
import io
import itertools
import re

import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st
from project import NO_HOLDOUT, Project, chat

from tokenmill.errors import InputError
from tokenmill.loader import Corpus, OptionError

LONG, BAD, TWO_LINES = "long" * 20, "bad", "a\n\nb"
CONTEXT = 24
# It refuses one chat.
TEMPLATE = (
    "{% for m in messages %}{% if m.content == 'bad' %}{{ raise_exception('no') }}{% endif %}"
    "{{ m.content }}{{ eos_token }}{% endfor %}"
)


def write_file(project, path, form, texts):
    """Return the texts that the file has, as not every form can hold each."""
    if form == "lines":
        texts = [text for text in texts if text != TWO_LINES] or ["x"]
        project.write(f"{path}.txt", "".join(f"{text}\n" for text in texts))
    elif form in ("one column", "table"):
        rows = [[text] * (1 + (form == "table")) for text in texts]
        header = ["text", "other"][: len(rows[0])]
        csv.writer(table := io.StringIO()).writerows([header, *rows])
        project.write(f"{path}.csv", table.getvalue())
    elif form == "chat":
        project.write(f"{path}.jsonl", [chat(text, "ok") for text in texts])
    else:
        rows = [{"text": [text] if text == BAD else text, "other": "ok"} for text in texts]
        project.write(f"{path}.jsonl", rows)
    return texts


def build(project, form, files, window=None, clean=None):
    """Return the texts of all the files, in order."""
    project.write("a/train.jsonl", [chat("q", "a") | {"text": "some text", "other": "more text"}])
    texts = [write_file(project, f"a/predict/{n}", form, own) for n, own in enumerate(files)]
    source = {
        "chat": {"kind": "chat", "ignore": ["text", "other"]},
        "pair": {"kind": "pair", "field": ["text", "other"]},
    }.get(form, {})
    (project.root / "data/tokenizers/chat.jinja").write_text(TEMPLATE)
    project.build(
        sources={"a": source | {"path": "data/raw/a", "on_error": "skip", "shard_bytes": 400}},
        clean={"unit": "line" if form == "lines" else "document"} | (clean or {}),
        vocab={"type": "byte"},
        tokenize={"template": "chat.jinja"},
        window={"context_length": CONTEXT} | (window or {}),
        split=NO_HOLDOUT | {"limit": 1},
        run={"workers": 1},
    )
    return list(itertools.chain(*texts))


def predicted(corpus, ranks=1, **options):
    """The text of each row of each step, rank after rank, without the filler."""
    loaders = [
        corpus.loader("predict", 2, index=True, rank=rank, world_size=ranks, **options)
        for rank in range(ranks)
    ]
    batches = [batch for step in zip(*loaders, strict=True) for batch in step]
    rows = [row.tolist() for batch in batches for row in batch["input_ids"][batch["index"] >= 0]]
    return corpus.tokenizer.decode_batch(rows)


@st.composite
def builds(draw):
    form = draw(st.sampled_from(["lines", "one column", "table", "json", "pair", "chat"]))
    troubles = draw(st.lists(st.sampled_from([LONG, BAD, TWO_LINES]), max_size=1))
    texts = st.sampled_from(["", " ", "x", "same", "same", "some text", *troubles])
    files = draw(st.lists(st.lists(texts, min_size=1, max_size=6), min_size=1, max_size=3))
    modes = ["single", "pack"] + ["concat", "slide"] * (form not in ("pair", "chat"))
    window = {
        "mode": (mode := draw(st.sampled_from(modes))),
        "too_long": draw(st.sampled_from(["fail", "drop", "keep_start"])),
        "examples": draw(st.sampled_from(["conversation", "turn"])),
        "min_length": 4 * (mode == "single"),
        "lead_in": mode == "slide",
    }
    clean = {"min_chars": 2, "dedup": draw(st.sampled_from(["none", "exact", "near"]))}
    if form != "lines":
        clean["unit"] = draw(st.sampled_from(["document", "line", "paragraph"]))
    return form, files, window, clean


@settings(max_examples=60)
@example(("json", [["x", LONG]], {"too_long": "drop"}, {}), 1, False)
@example(("json", [["x", BAD]], {}, {}), 1, False)
@example(("json", [[TWO_LINES]], {}, {"unit": "paragraph"}), 1, False)
@example(("chat", [["x", BAD]], {}, {}), 1, False)
@given(builds(), st.integers(1, 3), st.booleans())
def test_every_row_is_kept_in_order_or_the_build_stops(tmp_path_factory, case, ranks, streaming):
    (form, files, window, clean), project = case, Project(tmp_path_factory.mktemp("project"))
    present = set(itertools.chain(*files))
    is_cut = form in ("one column", "table", "json") and clean.get("unit", "document") != "document"
    reasons = {
        "too long": LONG in present and (window["too_long"] != "keep_start" or form == "chat"),
        "cannot skip it": BAD in present and form in ("json", "pair"),
        "would be dropped": BAD in present and form == "chat",
        "cut into several records": TWO_LINES in present and is_cut,
    }
    if expected := [reason for reason, applies in reasons.items() if applies]:
        with pytest.raises(InputError, match="|".join(expected)):
            build(project, *case)
        return
    texts = build(project, *case)
    found = predicted(Corpus(project.export), ranks, streaming=streaming)
    assert [text[:16].strip() for text in found] == [text[:16].strip() for text in texts]


def test_only_where_and_map_leave_rows_out(project):
    rows = [{"text": text, "use": text != "b"} for text in "abc"]
    project.source("train.jsonl", ["text"]).source("predict.jsonl", rows, where={"use": True})
    corpus = Corpus(project.build(vocab={"type": "byte"}, split=NO_HOLDOUT).export)
    assert predicted(corpus) == predicted(corpus, weights={"train": 1}) == ["a", "c"]
    assert corpus.to_pandas("predict")["line"].tolist() == [1, 3]
    with pytest.raises(InputError, match="cannot cap predict"):
        project.build(split={"limit": {"predict": 1}})


def test_a_row_that_gives_no_token_stops_the_build(project):
    project.source("train.jsonl", ["text"]).source("predict.jsonl", ["a", ""])
    with pytest.raises(InputError, match=re.escape("predict.jsonl:2 would be dropped (too short")):
        project.build(vocab={"type": "byte"}, tokenize={"eos": False}, split=NO_HOLDOUT)


def test_blank_lines_around_a_table_are_no_rows(project):
    project.source("train.jsonl", ["text"])
    project.source("predict.csv", "\n,\nid,text\n1,a\n\n,\n3,c\n\n")
    corpus = Corpus(project.build(vocab={"type": "byte"}, split=NO_HOLDOUT).export)
    assert predicted(corpus) == ["a", "", "c"]


def test_batches_by_length_need_the_index_that_restores_the_order(project):
    texts = build(project, "json", [["some text", "x", "same", ""]])
    corpus = Corpus(project.export)
    with pytest.raises(OptionError, match="add index=True"):
        corpus.loader("predict", 2, by_length=True)
    batches = corpus.loader("predict", 2, by_length=True, index=True)
    order = torch.cat([batch["index"] for batch in batches]).tolist()
    assert predicted(corpus, by_length=True) == [texts[n] for n in order] != texts


def test_the_examples_of_predict_are_not_added_to_the_tokens_of_train(project):
    build(project, "json", [["x", LONG]], {"too_long": "keep_start"})
    tally = project.manifest["ledger"]["window"]["a"]
    assert (tally["unit"], tally["came"], tally["kept"]) == ("tokens", 10, 10)  # "some text<eos>"
    assert (tally["notes"]["examples in predict"], tally["notes"]["examples cut short"]) == (2, 1)
    with pytest.raises(InputError, match="1 of 2 examples are too long"):
        project.build(window={"too_long": "fail"})
