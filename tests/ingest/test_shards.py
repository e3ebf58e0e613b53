import tracemalloc
import unicodedata
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st
from project import prose

from tokenmill.pipeline.ingest.slices import slices


@pytest.mark.parametrize(
    ("text", "first"),
    [
        ("one two three  four, five", "one two"),
        ("anna\nbert\ncarl\ndora\n", "anna\nbert"),
        ("天下大势分久必合，合久必分周末七国", "天下大势分久必合"),
        ("0123456789ab\u0301cdefghij", "0123456789a"),
    ],
)
def test_a_slice_ends_at_the_safest_place(text, first):
    assert next(slices([text], 12)) == first


@given(
    st.lists(st.sampled_from(["ab", "c", " d", "\r\ne", "  f", "e\u0301", "."])), st.integers(1, 9)
)
def test_slices_lose_nothing_and_ignore_how_the_text_was_read(words, step):
    text = "".join(words * 4)
    cut = list(slices([text], 10))
    assert cut == list(slices([text[i : i + step] for i in range(0, len(text), step)], 10))
    assert "".join(cut) == text
    assert max(map(len, cut)) <= 11
    for before, after in pairwise(cut):
        assert not unicodedata.combining(after[0])
        assert not (before[-1] + after[0]).isspace()


@pytest.mark.parametrize("name", ["b.txt", "b.jsonl"])
def test_a_long_document_lies_in_consecutive_shards(ingest, name):
    text = "\n".join(prose(20, words=5))
    long = text if name == "b.txt" else [text]
    got = ingest({"a.txt": "first", name: long, "c.txt": "last"}, shard_bytes=800)
    cut = got.records[1:-1]
    assert len(cut) > 2
    assert "".join(got.texts[1:-1]) == text
    assert len({record["document"] for record in cut}) == got.tally.kept - 2 == 1
    assert [record["starts"] for record in cut] == [True] + [False] * (len(cut) - 1)
    assert [record["ends"] for record in cut] == [False] * (len(cut) - 1) + [True]
    assert all(record["ends"] for shard in got.shards for record in shard[:-1])
    for record in cut:
        assert text.startswith(record["texts"][0], record["offset"])
        assert record["line"] == 1 + record["verbatim"] * text.count("\n", 0, record["offset"])


@pytest.fixture
def few_lines(monkeypatch):
    for module in ("slices", "writer"):
        monkeypatch.setattr(f"tokenmill.pipeline.ingest.{module}.MAX_LINES", 10)


@pytest.mark.parametrize("documents", [["a\n" * 95], ["a\n" * 3] * 30, ["b", "\n" * 45 + "a", "c"]])
def test_a_shard_holds_a_limited_number_of_lines(ingest, few_lines, request, documents):
    got = ingest({"a.jsonl": documents})
    assert "".join(got.texts) == "".join(documents)
    assert max(sum(r["texts"][0].count("\n") for r in shard) for shard in got.shards) in (9, 10)
    request.getfixturevalue("tiny_reads")
    assert ingest().files == got.files


@pytest.mark.parametrize("step", [1, 7, 50])
def test_slices_of_many_lines_ignore_how_the_text_was_read(few_lines, step):
    text = ("a\n" * 25 + "some longer words " * 4) * 3
    pieces = [text[i : i + step] for i in range(0, len(text), step)]
    assert list(slices(pieces, 40)) == list(slices([text], 40))


def test_a_labelled_document_is_never_sliced(ingest):
    got = ingest({"a.jsonl": [{"text": "word " * 100, "y": 1}]}, keep=["y"], shard_bytes=100)
    assert got.texts == ["word " * 100]


def test_a_long_text_that_breaks_off_still_ends(ingest, tiny_reads):
    got = ingest({"a.txt": b"word " * 100 + b"\xff"}, shard_bytes=400, on_error="skip")
    assert (got["ends"][-2:], got.tally.dropped) == ([False, True], {"rests of files": 1})


def test_one_large_json_lines_file_is_shared_between_jobs(ingest):
    texts = prose(300)
    got = ingest({"a.jsonl": texts}, shard_bytes=2000, workers=2)
    assert len({name.partition("-")[0] for name in got.files if name.endswith(".arrow")}) > 4
    assert (got.texts, got["line"]) == (texts, list(range(1, 301)))
    assert got["document"] == ingest()["document"]
    assert max(sum(len(record["texts"][0]) for record in shard) for shard in got.shards) <= 2000


def test_the_bytes_depend_on_neither_workers_nor_folder_nor_read_size(ingest, project, request):
    files = {f"{n}.jsonl": prose(30, seed=n) for n in range(6)}
    first = ingest(files, shard_bytes=4000, workers=2).files
    request.getfixturevalue("tiny_reads")
    moved = (project.root / "data/raw").rename(project.root.parent / "elsewhere")
    named = {"folder.json": f'"{moved}"\n'.encode()}
    assert ingest(path=str(moved), shard_bytes=4000).files == first | named


def test_adding_and_deleting_files_changes_few_shards(ingest):
    files = {f"{n:03}.txt": text for n, text in enumerate(prose(200))}
    before = ingest(files, shard_bytes=20_000).files
    del files["000.txt"]
    after = ingest(files | {"100b.txt": "new"}, shard_bytes=20_000).files
    changed = [name for name in after if after[name] != before.get(name) and name != "index.json"]
    assert 10 < len(after) < 50
    assert 1 <= len(changed) <= 3


@pytest.mark.parametrize(
    ("name", "start", "row", "end"),
    [
        ("a.txt", "", "%s\n", ""),
        ("a.json", "[", '"%s",\n', '"x"]'),
        ("a.csv", "text\n", "%s\n", ""),
    ],
)
def test_a_large_file_streams(ingest, project, monkeypatch, name, start, row, end):
    ingest({name: start + row % "word" + end})  # so that no import is counted
    monkeypatch.setattr(
        "tokenmill.shards.outputs.Output.write", lambda *_: 1 / 0
    )  # stop before reading
    project.write(name, start + row % ("word " * 200) * 20_000 + end)
    tracemalloc.start()
    with pytest.raises(ZeroDivisionError):
        ingest(shard_bytes=1 << 20)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8_000_000
