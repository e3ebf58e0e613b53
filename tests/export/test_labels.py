"""Kept texts and lists of labels, from the files to the batch."""

import io
import math

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from project import NO_HOLDOUT, chat, prose
from torch.utils.data import DataLoader

from tokenmill.errors import InputError
from tokenmill.loader import Corpus, OptionError
from tokenmill.pipeline.export import shard


def build(project, **sections):
    usual = {"vocab": {"type": "byte"}, "split": NO_HOLDOUT, "run": {"workers": 1}}
    return Corpus(project.build(**usual | sections).export)


def with_cells(project, cells, form="auto"):
    rows = [{"text": f"row {n}", "y": cell} for n, cell in enumerate(cells)]
    return build(project.source("a.jsonl", rows, keep={"y": form}))


def whole(corpus, **options):
    (batch,) = corpus.loader("train", 1000, shuffle=False, **options)
    return batch


@pytest.mark.parametrize(
    ("cells", "form"),
    [
        ([["very sad", "joy"], ["joy"], []], "auto"),
        ([["very sad", "joy"], "joy", []], "auto"),
        (["very sad, joy", " joy", ""], "multi_label"),
        (["very sad|joy", "joy;", " "], "multi_label"),
        (['["very sad", "j\\u006fy"]', "['joy']", "[]"], "multi_label"),
        (["['very sad' 'joy']", "[joy]", "[]"], "multi_label"),
    ],
)
def test_a_list_of_labels_becomes_a_multi_hot_vector(project, cells, form):
    corpus = with_cells(project, cells, form)
    assert corpus.manifest.kept["y"].labels == ["joy", "very sad"]
    labels = whole(corpus, labels="y")["labels"]
    assert (labels.tolist(), labels.dtype) == ([[1, 1], [1, 0], [0, 0]], torch.float32)
    assert corpus.to_pandas()["y"].tolist() == [["joy", "very sad"], ["joy"], []]
    assert project.said[-1].endswith("'y' has 2 labels")


def test_a_label_that_is_a_number_is_that_place_of_the_vector_in_any_format(project):
    pq.write_table(pa.table({"text": ["c", "d"], "y": [[10, 3], [2]]}), data := io.BytesIO())
    keep = {"keep": {"y": "multi_label"}}
    project.source("a.tsv", "a\t3,10\nb\t2\n", columns=["text", "y"], **keep)
    project.source("b.parquet", data.getvalue(), **keep)
    project.source("c.csv", "text,y\ne,[ 3 10]\nf,[2]\n", **keep)
    vectors = whole(build(project))["y"]
    assert [row.nonzero().ravel().tolist() for row in vectors] == [[3, 10], [2]] * 3
    assert vectors.shape == (6, 11)


def test_a_form_turns_numbers_into_classes_floats_or_text(project):
    table = "text,a,b,c\nx,10,10,10\ny,9,9,09.50\n"
    corpus = build(project.source("a.csv", table, keep={"c": "text", "b": "float", "a": "class"}))
    batch = whole(corpus)
    assert (batch["a"].tolist(), corpus.manifest.kept["a"].labels) == ([1, 0], ["9", "10"])
    assert (batch["b"].tolist(), batch["b"].dtype) == ([10, 9], torch.float32)
    assert batch["c"] == ["10", "09.50"]


def test_the_order_of_the_keys_of_keep_changes_nothing(project):
    project.source("a.csv", "text,a,b\nx,1,2\n", keep={"a": "text", "b": "float"})
    before = build(project).manifest.fingerprint
    project.source("a.csv", "text,a,b\nx,1,2\n", keep={"b": "float", "a": "text"})
    assert build(project).manifest.fingerprint == before


@pytest.mark.parametrize(
    ("cells", "likely"),
    [
        (prose(21, words=2), "text"),
        (["It is so, because " * 6, "no"], "text"),
        (["3,10,26", "3", "4,27"], "multi_label"),
        (["joy|anger", "joy"], "multi_label"),
    ],
)
def test_words_that_may_be_no_classes_stop_the_build_until_a_form_is_given(project, cells, likely):
    with pytest.raises(InputError, match=f"write `keep: {{y: {likely}}}`"):
        with_cells(project, cells)
    assert len(with_cells(project, cells, "class").manifest.kept["y"].labels) == len(cells)


def test_classes_may_be_many_and_have_commas(project):
    names = [f"Law, part {n}" for n in range(30)]
    assert with_cells(project, names * 2).manifest.kept["y"].labels == sorted(names)


@pytest.mark.parametrize(
    ("cells", "form", "reason"),
    [
        ([[0, 1, 0]], "multi_label", "a.jsonl:1: .* names each one once"),
        ([[0, 1], [1, 0]], "auto", "one-hot"),
        ([[0.5, 0.25]], "auto", "a word or a whole number"),
        ([["a"]], "class", "no number or label"),
        (["1", "many"], "float", "'many' is none that can be read"),
        (["a", None], "text", "a.jsonl:2: 'y' is empty"),
        (["a"], "txet", "did you mean 'text'"),
    ],
)
def test_what_a_form_cannot_hold_is_refused(project, cells, form, reason):
    with pytest.raises(InputError, match=reason):
        with_cells(project, cells, form)


def test_the_labels_of_a_list_can_be_stratified(project):
    rows = [{"text": str(n), "y": "common,rare" if n < 10 else "common"} for n in range(100)]
    project.source("a.jsonl", rows, keep={"y": "multi_label", "text": "text"})
    corpus = build(project, split={"valid": 0.2, "test": 0, "stratify": "y"})
    assert corpus.to_pandas("valid")["y"].explode().value_counts().tolist() == [20, 2]


def test_sources_must_agree_on_a_columns_form(project):
    project.source("b.csv", "text,y\nx,1\n", keep=["y"])
    with pytest.raises(InputError, match=r"b.keep has 'y' as auto, but sources.a.keep has it"):
        with_cells(project, ["a"], "text")


def test_text_stays_as_it_was_written_and_is_no_label(project):
    corpus = with_cells(project, [" e\u0301\n\0", "", 7, {"in": [1, None]}, "N/A"], "text")
    expected = [" e\u0301\n\0", "", "7", '{"in":[1,null]}', "N/A"]
    assert whole(corpus)["y"] == corpus.to_pandas()["y"].tolist() == expected
    with pytest.raises(OptionError, match="'y' is text"):
        whole(corpus, labels="y")


def test_kept_text_counts_towards_a_shards_size(project):
    rows = [{"text": str(n), "y": "long " * 100} for n in range(10)]
    project.source("a.jsonl", rows, keep={"y": "text"}, shard_bytes=1100)
    assert len(build(project).manifest.files) == 5


@pytest.fixture
def numbered(project, monkeypatch):
    """A row's kept values follow from its text. One source lacks them, and all have many files."""
    monkeypatch.setattr(shard, "ROW_GROUP_TOKENS", 40)
    for name, numbers in {"a": range(60), "c": range(60, 90)}.items():
        rows = [{"text": str(n), "note": note_of(n), "tags": tags_of(n)} for n in numbers]
        keep = {"note": "text", "tags": "multi_label"}
        project.source(f"{name}.jsonl", rows, keep=keep, shard_bytes=20_000)
    return build(project.source("b.jsonl", ["-1"]), window={"mode": "single"})


def note_of(number):
    return f"é{number}" * (number % 5 * 150)


def tags_of(number):
    return [tag for tag in range(4) if number >> tag & 1]


def checked_numbers(corpus, batches):
    seen = []
    for batch in batches:
        texts = corpus.tokenizer.decode_batch(batch["input_ids"].tolist())
        for text, note, tags in zip(texts, batch["note"], batch["labels"], strict=True):
            if text in ("", "-1"):  # filler, or the source that keeps nothing
                assert note == "" and all(map(math.isnan, tags))
            else:
                assert note == note_of(int(text))
                assert tags.nonzero().ravel().tolist() == tags_of(int(text))
            seen += [int(text)] if text else []
    return sorted(seen)


@pytest.mark.parametrize("streaming", [False, True])
def test_each_row_has_its_own_values_on_any_ranks_and_workers(numbered, streaming):
    batches, counted = [], 0
    for rank, workers in enumerate([0, 2, 0]):
        how = {"rank": rank, "world_size": 3, "num_workers": workers, "streaming": streaming}
        for batch in (loader := numbered.loader("train", 4, labels="tags", by_length=True, **how)):
            batches.append(batch)
            counted += loader.step_targets
    assert checked_numbers(numbered, batches) == list(range(-1, 90))
    assert counted == 3 * 90 * 4


def test_a_dataset_has_them_too(numbered):
    dataset = numbered.dataset("train", labels="tags", pad=4)
    assert dataset[1]["note"] == note_of(1)
    for batches in (DataLoader(dataset, 7), DataLoader(list(dataset), 7)):
        assert checked_numbers(numbered, batches) == list(range(-1, 90))
    converted = numbered.to_datasets("train", labels="tags")
    assert (converted[3]["note"], converted[3]["labels"]) == (note_of(3), [1, 1, 0, 0])
    assert numbered.to_pandas()["tags"].isna().tolist() == [n == 60 for n in range(91)]


def test_a_damaged_text_in_the_cache_is_decoded_again(numbered):
    path = numbered.dataset("train").batcher.store.path
    path.write_bytes(path.read_bytes().replace("é77".encode(), b"oops"))
    with pytest.warns(UserWarning, match="damaged"):
        assert len(checked_numbers(numbered, numbered.loader("train", 8, labels="tags"))) == 91


def test_a_prompt_of_any_split_is_that_of_predict_and_has_its_answer_beside_it(project):
    chats = [chat("Why?", "So."), chat("One", "1", "And two?", "2", system="Count.")]
    rows = [each | {"answer": answer} for each, answer in zip(chats, ["so", "2"], strict=True)]
    for split in ("train", "predict"):
        project.write(f"a/{split}.jsonl", rows)
    project.set(sources={"a": {"path": "data/raw/a", "kind": "chat", "keep": {"answer": "text"}}})
    corpus = build(project)
    batch = whole(corpus, view="prompt")
    assert batch.pop("answer") == ["so", "2"] and list(batch) == ["input_ids", "attention_mask"]
    short, long = corpus.tokenizer.decode_batch(batch["input_ids"].tolist(), False)
    assert short.startswith("<pad>") and "And two?" in long and "2" not in long
    for view in (None, "prompt"):
        (stored,) = corpus.loader("predict", 2, view)
        assert all(stored[name].equal(batch[name]) for name in batch)
