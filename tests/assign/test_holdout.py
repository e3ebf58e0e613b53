import pytest
from project import prose

from tokenmill.errors import InputError

BYTES = {"type": "byte"}


def texts(project, split):
    return [text for text in project.text(split).split("<eos>") if text]


def held_out(project):
    return {split: set(texts(project, split)) for split in ("valid", "test")}


def test_every_document_is_in_one_split_and_shares_are_near_those_asked(project):
    documents = prose(2000, words=3)
    project.source("a.jsonl", documents).build(vocab=BYTES, split={"valid": 0.1})
    train, valid, test = (texts(project, split) for split in ("train", "valid", "test"))
    assert sorted(train + valid + test) == sorted(documents)
    assert 160 < len(valid) < 240
    assert 70 < len(test) < 130
    assert project.manifest["sources"]["a"]["split_by"] == "document"


def test_held_out_text_stays_put_as_the_corpus_grows_and_other_params_change(project):
    documents = prose(400)
    before = held_out(project.source("a.jsonl", documents[:200]).build(vocab=BYTES))
    project.source("a.jsonl", documents[::-1])
    after = held_out(project.build(vocab={"type": "bpe"}, window={"context_length": 7}))
    assert {split: held & set(documents[:200]) for split, held in after.items()} == before
    assert held_out(project.build(split={"seed": 1})) != after


def test_identical_documents_share_a_split_across_sources_with_other_shares(project):
    documents = prose(300)
    project.source("a.jsonl", documents).source("b.jsonl", documents[::-1])
    project.build(vocab=BYTES, split={"overrides": {"b": {"valid": 0.3, "test": 2}}})
    train, valid, test = (set(texts(project, split)) for split in ("train", "valid", "test"))
    assert not train & valid and not train & test and not valid & test
    assert len(valid) > 60


def test_a_document_gets_one_split_whatever_its_unit(project):
    documents = [text.replace(" ", "\n", 1) for text in prose(300)]
    project.source("a.jsonl", documents).source("b.jsonl", documents)
    project.build(vocab=BYTES, clean={"overrides": {"b": {"unit": "line"}}})
    held = texts(project, "test")
    whole = [text for text in held if "\n" in text]
    assert whole and held == whole + "\n".join(whole).split("\n")


def test_another_sources_share_never_adds_to_a_ready_made_split(project):
    project.source("a.jsonl", prose(300)).write("b/train.jsonl", prose(200))
    project.write("b/test.jsonl", ["given"])
    manifest = project.build(sources={"b": {"path": "data/raw/b"}}, vocab=BYTES).manifest
    assert manifest["sources"]["b"]["splits"]["test"]["documents"] == 1
    assert "in test whose text is also in train" in project.said[3]


@pytest.mark.parametrize("authors", [10, 150])
def test_a_group_is_never_divided(project, authors):
    rows = [{"text": f"{n % authors} {n}", "author": n % authors} for n in range(600)]
    project.source("a.jsonl", rows, group="author").build(vocab=BYTES)
    found = [{t.split()[0] for t in texts(project, split)} for split in ("train", "valid", "test")]
    assert all(found)
    assert sum(map(len, found)) == authors


def test_a_whole_number_counts_documents(project):
    project.source("a.jsonl", prose(20)).build(vocab=BYTES, split={"valid": 3, "test": 2})
    assert [len(texts(project, split)) for split in ("train", "valid", "test")] == [15, 3, 2]


def test_one_file_of_lines_is_split_by_unit(project):
    project.source("a.txt", "\n".join(prose(300))).build(vocab=BYTES, clean={"unit": "line"})
    assert project.manifest["sources"]["a"]["split_by"] == "unit"
    assert "split by unit" in project.said[2]


@pytest.mark.parametrize("shard_bytes", [1 << 24, 512])
def test_position_takes_the_last_characters(project, shard_bytes):
    text = " ".join(prose(40))[:1000].replace("a", "é")
    project.source("a.txt", text, shard_bytes=shard_bytes).build(vocab={"type": "char"})
    assert project.text("train") == text[:900]
    assert project.text("valid") == text[900:950]
    assert project.text("test") == text[950:] + "<eos>"


def test_a_border_inside_a_document_changes_no_id(project):
    text = " ".join(prose(60))
    project.source("a.txt", text).build(vocab={"size": 600})
    ids = project.ids("train") + project.ids("valid") + project.ids("test")
    assert ids[:-1] == project.tokenizer.encode(text).ids


@pytest.mark.parametrize("shard_bytes", [1 << 24, 512])
@pytest.mark.parametrize("copied", [0, 1])
def test_a_copy_of_a_file_is_cut_as_the_file_is(project, shard_bytes, copied):
    books = [" ".join(prose(20, seed=seed))[:2000] for seed in range(2)]
    for name, text in zip("abc", [*books, books[copied]], strict=True):
        project.write(f"books/{name}.txt", text)
    source = {"path": "data/raw/books", "shard_bytes": shard_bytes}
    project.build(sources={"books": source}, vocab=BYTES, tokenize={"eos": False})
    train = [books[0], books[1][:1600]]
    assert project.text("train") == "".join([*train, train[copied]])
    assert project.text("valid") == books[1][1600:1800] * (1 + copied)
    assert project.text("test") == books[1][1800:] * (1 + copied)
    assert "also in" not in project.said[2]
    project.build(clean={"dedup": "exact"})
    assert len("".join(project.text(split) for split in ("train", "valid", "test"))) == 4000


@pytest.mark.parametrize("shard_bytes", [1 << 24, 512])
def test_overlap_is_reported_where_a_border_lies_inside_the_copy(project, shard_bytes):
    def overlaps(**settings):
        notes = project.build(split={"overrides": {"b": settings}}).manifest["ledger"]["assign"]
        return [(name, note) for name in "ab" for note in notes[name]["notes"] if "also" in note]

    [book] = prose(1, words=500)
    project.source("a.jsonl", [book], shard_bytes=shard_bytes).source("b.jsonl", [book])
    project.set(vocab=BYTES)
    assert overlaps(valid=0, test=0) == [
        ("a", "in valid whose text is also in train"),
        ("a", "in test whose text is also in train"),
    ]
    assert overlaps(valid=0.2, test=0) == [
        ("a", "in test whose text is also in valid"),
        ("b", "in valid whose text is also in train"),
    ]


def test_position_cuts_no_line_and_leaves_no_split_empty(project):
    project.source("a.txt", "one\ntwo\nthree\nfour\n").build(vocab=BYTES, clean={"unit": "line"})
    found = [texts(project, split) for split in ("train", "valid", "test")]
    assert found == [["one", "two"], ["three"], ["four"]]


def test_ready_made_splits_stay_a_missing_one_is_drawn_and_overlap_is_reported(project):
    documents = prose(200)
    project.write("a/train.jsonl", documents)
    project.write("a/test.jsonl", ["new", *documents[:3]])
    source = {"path": "data/raw/a", "files": {"train": "train.*", "test": "test.*"}}
    project.build(sources={"a": source}, vocab=BYTES)
    assert texts(project, "test") == ["new", *documents[:3]]
    assert sorted(texts(project, "train") + texts(project, "valid")) == sorted(documents)
    notes = project.manifest["ledger"]["assign"]["a"]["notes"]
    assert sum(count for note, count in notes.items() if "also in" in note) == 3


@pytest.mark.parametrize(
    ("split", "message"),
    [
        (
            {"valid": 0.00001},
            "split.valid is 1e-05, and by document that leaves the valid split empty",
        ),
        ({"valid": 500, "by": "document"}, "leave nothing to train on"),
    ],
)
def test_an_empty_split_is_an_error(project, split, message):
    with pytest.raises(InputError, match=message):
        project.source("a.jsonl", prose(150)).build(vocab=BYTES, split=split)


@pytest.mark.parametrize("by", ["auto", "document"])
def test_train_files_that_cleaning_has_emptied_are_an_error(project, by):
    project.write("a/train.jsonl", [" "])
    project.write("a/test.jsonl", ["given"])
    with pytest.raises(InputError, match="cleaning has dropped every record of its train files"):
        project.build(sources={"a": {"path": "data/raw/a"}}, split={"valid": 1, "by": by})
