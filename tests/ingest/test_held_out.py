"""Names that mark data as held out, and names that only look so."""

import pytest

from tests.ingest.pasting import offered
from tokenmill.errors import InputError

CODE = "print('a line of code')\n"


@pytest.fixture
def split_of(project):
    """The split of a source `s`, in a project that has another one to train on."""
    project.source("books.txt", "a")

    def run(path, **settings):
        project.build("ingest", sources={"s": {"path": str(path), **settings}})
        index = (project.root / "data/ingested/s/index.json").read_text()
        return next(s for s in ("train", "valid", "test") if f'"{s}"' in index)

    return run


@pytest.mark.parametrize(
    ("file", "path", "split"),
    [
        ("test.txt", "test.txt", "test"),
        ("eval.txt", "eval.txt", "valid"),
        ("Holdout.txt", "Holdout.txt", "test"),
        ("held-out.txt", "held-out.txt", "test"),
        ("wiki.dev.txt", "wiki.dev.txt", "valid"),
        ("training/test_set.txt", "training/test_set.txt", "test"),
        ("train/val_1.txt", "train/val_1.txt", "valid"),
        ("heldout/a.txt", "heldout", "test"),
        ("imdb/test/pos/1.txt", "imdb/test/pos", "test"),
        ("test/train.txt", "test", "train"),  # the names inside a folder come first
        ("latest.txt", "latest.txt", "train"),
        ("train_1.txt", "train_1.txt", "train"),
        ("repo/tests/test_a.py", "repo/tests", "train"),
        ("repo/test/test_a.py", "repo/test", "train"),
        ("test_a.py", "test_a.py", "train"),
    ],
)
def test_a_path_that_is_named_for_a_split_is_that_split(project, split_of, file, path, split):
    project.write(file, CODE)
    assert split_of(f"data/raw/{path}") == split
    assert ("by its path" in project.said[1]) == (split != "train")


def test_only_a_star_or_a_split_in_files_overrides_the_path(project, split_of):
    project.write("test/a.txt", "a")
    assert split_of("data/raw/test", files="*.txt") == "test"
    assert split_of("data/raw/test", files="*") == "train"
    assert split_of("data/raw/test", files={"valid": "*"}) == "valid"
    assert split_of("data/raw/test", benchmark=True) == "train"


@pytest.mark.parametrize("name", ["blood_test.txt", "imdb_test_1k.txt", "test/train.txt"])
def test_an_ambiguous_path_asks_and_both_answers_work(project, split_of, name):
    path = project.write(name, "a")
    with pytest.raises(InputError, match="may be held out") as error:
        split_of(path)
    assert [split_of(path, **line) for line in offered(error, "files")] == ["test", "train"]


def test_folders_above_a_source_outside_the_project_count_only_beside_train(split_of, tmp_path):
    for name in (
        "home/dev/corpus.txt",
        "runs/test_x0/a.txt",
        "imdb/test/a.txt",
        "imdb/train/a.txt",
    ):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text("a")
    for name in ("home/dev/corpus.txt", "runs/test_x0/a.txt", "runs/test_x0", "imdb/train/a.txt"):
        assert split_of(tmp_path / name) == "train"
    assert split_of(tmp_path / "imdb/test") == "test"
    with pytest.raises(InputError, match="may be held out"):
        split_of(tmp_path / "imdb/test/a.txt")


def test_a_project_of_only_a_test_file_gets_the_line_that_pools_it(project):
    project.source("test.jsonl", ["a"]).set(split={"valid": 0, "test": 0}, vocab={"type": "byte"})
    with pytest.raises(InputError, match=r"sources\.test .* no other to train on") as error:
        project.build()
    for line, split in zip(offered(error, "files"), ["test", "train"], strict=True):
        project.source("test.jsonl", ["a"], **line).build()
        assert list(project.manifest["sources"]["test"]["splits"]) == [split]


def test_removing_the_last_source_for_train_stops_the_build(project):
    project.source("test.jsonl", ["a"]).source("books.jsonl", ["b"])
    project.repro(split={"valid": 0, "test": 0}, vocab={"type": "byte"})
    del project.params["sources"]["books"]
    assert "no other to train on" in project.set().run("dvc", "repro", check=False).stderr


@pytest.mark.parametrize(
    "splits",
    [
        {"training/a.txt": "train", "training/test_set.txt": "test"},
        {"train/1.txt": "train", "train/val_1.txt": "valid", "test/1.txt": "test"},
        {"train.txt": "train", "eval.txt": "valid", "hold_out.txt": "test"},
        {"train.txt": "train", "dev.txt": "valid", "eval.txt": "test"},
        {"train/a.py": "train", "test/a.py": "test"},
        dict.fromkeys(["train.py", "eval.py", "a.md"], "train"),
        dict.fromkeys(["a.c", "test/a.c", "test/in.txt", "test-requirements.txt", "b.c"], "train"),
        dict.fromkeys(["the-test-of-time.txt", "moss.txt"], "train"),
    ],
)
def test_names_inside_a_folder(ingest, splits):
    got = ingest(dict.fromkeys(splits, CODE))
    assert dict(zip(got["file"], got["split"], strict=True)) == splits


@pytest.mark.parametrize(
    ("others", "doubtful"),
    [
        ([f"training/{n}.jsonl" for n in range(6)], "training/imdb_test.jsonl"),
        (["imdb.jsonl"], "imdb_test_small.jsonl"),
    ],
)
def test_an_ambiguous_name_inside_a_folder_asks(ingest, others, doubtful):
    with pytest.raises(InputError, match=f"{doubtful} may be held out") as error:
        ingest({name: ["a"] for name in [*others, doubtful]})
    apart, pooled = (ingest(**line) for line in offered(error, "files"))
    assert (apart["file"][-1], apart["split"]) == (doubtful, ["train"] * len(others) + ["test"])
    assert set(pooled["split"]) == {"train"}


@pytest.mark.parametrize("name", ["test.txt", "holdout/a.py"])
def test_held_out_data_among_code_is_not_pooled(ingest, name):
    with pytest.raises(InputError, match="named like a ready-made split"):
        ingest({"a.py": CODE, "b.py": CODE, "corpus.txt": "a", name: "b"})


def test_rows_that_all_name_a_held_out_split_are_not_trained_on(ingest):
    with pytest.raises(InputError, match="has 'test', which would be pooled"):
        ingest({"a.csv": "text,split\na,test\n"})
    assert ingest(files={"test": "*"})["split"] == ["test"]
    assert ingest(ignore=["split"])["split"] == ["train"]


def test_a_plain_pattern_does_not_pool_a_held_out_file(ingest):
    files = {"train.txt": "a", "test.txt": "b", "notes.md": "c"}
    with pytest.raises(InputError, match=r"test\.txt, which by its name is held out") as error:
        ingest(files, files="*.txt")
    apart, pooled = (ingest(**line) for line in offered(error, "files"))
    assert (apart.texts, apart["split"]) == (["a", "b"], ["train", "test"])
    assert (pooled.texts, pooled["split"]) == (["b", "a"], ["train", "train"])
    assert ingest(files="train.*").texts == ["a"]


def test_the_offered_patterns_keep_a_pairs_direction(ingest):
    files = {"train.en": "one\n", "train.de": "eins\n", "test.en": "two\n", "test.de": "zwei\n"}
    with pytest.raises(InputError, match="held out") as error:
        ingest(files, kind="pair", files=["*.en", "*.de"])
    apart = ingest(kind="pair", **offered(error, "files")[0])
    assert apart["texts"] == [["one", "eins"], ["two", "zwei"]]
    assert apart["split"] == ["train", "test"]
