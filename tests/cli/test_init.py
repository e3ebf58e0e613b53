import json
import shutil
import subprocess

import pytest
from project import NO_HOLDOUT, ROOT, Project, prose
from ruamel.yaml import YAML

from tests.ingest.pasting import offered
from tests.ingest.writers import workbook
from tokenmill.cli import project as init
from tokenmill.errors import InputError

CHAT = [{"role": "user", "content": "Question"}, {"role": "assistant", "content": "Answer"}]
NAMES = [a + b + c for a in "BDKLM" for b in "aeiou" for c in ("na", "ra", "to", "vi", "lo")]


def jsonl(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def chats(count, words=5):
    return jsonl(
        {"messages": [CHAT[0], CHAT[1] | {"content": text}]} for text in prose(count, words)
    )


def lines(count, seed=0):
    return "\n".join(prose(count, 12, seed)) + "\n"


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode() if isinstance(text, str) else text)


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and ".git" not in path.parts)
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def git(folder, *words):
    return subprocess.check_output(["git", "-C", folder, *words], text=True)


def build(folder):
    """Run the stages under the params that init wrote."""
    project = Project(folder)
    project.params = YAML(typ="safe").load(folder / "params.yaml")
    return project.build()


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_new_project_has_this_layout_and_is_committed(cli, tmp_path):
    assert "next: cd new && dvc repro" in cli("init", "new")
    files = contents(tmp_path / "new")
    for name in ("dvc.yaml", "params.yaml", "stages/hooks.py", "src/tokenmill/format.py"):
        assert files[name] == (ROOT / name).read_bytes()
    assert set(git("new", "ls-files").split()) == set(files)
    assert git("new", "status", "--porcelain") == ""


def test_a_projects_ignore_rules_are_among_this_repositorys():
    for name, rules in init.RULES.items():
        assert set(rules) <= set((ROOT / name).read_text().splitlines()), name


FITS = {
    "a sentence": ({"a.txt": "Hello, world.\n"}, {"kind": "text"}, {"train": 1}),
    "a small text": ({"a.txt": lines(30)}, {"kind": "text"}, {"train": 1, "valid": 1, "test": 1}),
    "one chat": ({"a.jsonl": chats(1)}, {"kind": "chat"}, {"train": 1}),
    "copies of a chat": ({"a.jsonl": chats(1) * 10}, {"kind": "chat"}, {"train": 10}),
    "two columns of sentences": (
        {"a.tsv": "".join(f"{text}\t{text.upper()}!\n" for text in prose(20))},
        {"kind": "pair", "columns": ["column1", "column2"], "field": ["column1", "column2"]},
        {"train": 18, "valid": 1, "test": 1},
    ),
    "few long chats": (
        {"a.jsonl": chats(10, words=400)}, {"kind": "chat"}, {"train": 8, "valid": 1, "test": 1},
    ),
    "questions": (
        {"a.jsonl": jsonl({"question": text, "answer": "Yes."} for text in prose(40))},
        {"kind": "chat"}, {"train": 36, "valid": 2, "test": 2},
    ),
    "aligned files": (
        {"a/words.de": lines(20), "a/words.en": lines(20, 1)},
        {"kind": "pair", "field": ["en", "de"]}, {"train": 18, "valid": 1, "test": 1},
    ),
    "aligned ready-made splits": (
        {f"a/{split}.{side}": lines(count, seed) for split, count in (("train", 9), ("dev", 2))
         for seed, side in enumerate(("fr", "it"))},
        {"kind": "pair", "field": ["fr", "it"]}, {"train": 8, "valid": 2, "test": 1},
    ),
    "translation rows": (
        {"a.jsonl": jsonl({"translation": {"de": t, "en": t.upper()}} for t in prose(20))},
        {"kind": "pair", "field": ["en", "de"]}, {"train": 18, "valid": 1, "test": 1},
    ),
    "two books": (
        {"a/cat.txt": lines(30), "a/dog.txt": lines(31, 1)},
        {"kind": "text"}, {"train": 2, "valid": 1, "test": 1},
    ),
    "a table": (
        {"a.csv": "id,opinion,stars\n" + "".join(f"{n},{t},3\n" for n, t in enumerate(prose(120)))},
        {"kind": "text", "field": "opinion"}, {"train": 108, "valid": 6, "test": 6},
    ),
    "a table with no header": (
        {"a.csv": "".join(f"3,{text}\n" for text in prose(120))},
        {"kind": "text", "columns": ["column1", "column2"], "field": "column2"},
        {"train": 108, "valid": 6, "test": 6},
    ),
    "no header, and a short first text": (
        {"a.csv": "ham,Ok see you\n" + "".join(f"ham,{text}\n" for text in prose(119))},
        {"kind": "text", "columns": ["column1", "column2"], "field": "column2"},
        {"train": 108, "valid": 6, "test": 6},
    ),
    "no header, and a short first pair": (
        {"a.tsv": "Go.\tVa !\n" + "".join(f"{text}\t{text.upper()}\n" for text in prose(19))},
        {"kind": "pair", "columns": ["column1", "column2"], "field": ["column1", "column2"]},
        {"train": 18, "valid": 1, "test": 1},
    ),
    "a question for a header": (
        {"a.csv": "id,How was the course today?\n" + "".join(f"1,{t}\n" for t in prose(120, 5))},
        {"kind": "text", "field": "How was the course today?"},
        {"train": 108, "valid": 6, "test": 6},
    ),
    "columns named for roles": (
        {"a.csv": "User,Assistant\n" + "".join(f"Why?,{text}\n" for text in prose(20))},
        {"kind": "chat", "field": {"user": "User", "assistant": "Assistant"}},
        {"train": 18, "valid": 1, "test": 1},
    ),
    "a label that is its column's name": (
        {"a.csv": "comment,spam\n" + "".join(f"{text},spam\n" for text in prose(120))},
        {"kind": "text", "field": "comment"}, {"train": 108, "valid": 6, "test": 6},
    ),
    "an array with an odd first row": (
        {"a.json": json.dumps([{"gist": t, "by": ["Someone"]} for t in ["-", *prose(119)]])},
        {"kind": "text", "field": "gist"}, {"train": 108, "valid": 6, "test": 6},
    ),
    "lists for columns": (
        {"a.json": json.dumps({"title": ["A"] * 120, "text": prose(120)})},
        {"kind": "text", "records": "text"}, {"train": 108, "valid": 6, "test": 6},
    ),
    "nested lists": (
        {"a.json": json.dumps({"data": [{"name": "x", "pages": [{"gist": t}]} for t in prose(120)]})},
        {"kind": "text", "records": "data.pages", "field": "gist"}, {"train": 108, "valid": 6, "test": 6},
    ),
    "ids that are longer than the text": (
        {"a.jsonl": jsonl({"id": f"{n:0200}", "post": {"gist": t}} for n, t in enumerate(prose(120)))},
        {"kind": "text", "field": "post.gist"}, {"train": 108, "valid": 6, "test": 6},
    ),
    "a title and its text": (
        {"a.csv": "".join(f"3,{text[:20]},{text}\n" for text in prose(120))},
        {"kind": "text", "columns": ["column1", "column2", "column3"], "field": "{column2}\n\n{column3}"},
        {"train": 108, "valid": 6, "test": 6},
    ),
    "a sheet with no header": (
        {"a.xlsx": workbook(one=[[n % 2, text] for n, text in enumerate(prose(120))])},
        {"kind": "text", "columns": ["column1", "column2"], "field": "column2"},
        {"train": 108, "valid": 6, "test": 6},
    ),
    "single quotes": (
        {"a.csv": "n;text\n" + "".join(f"1;'{text};'\n" for text in prose(120))},
        {"kind": "text", "quote": "'"}, {"train": 108, "valid": 6, "test": 6},
    ),
    "commas in the second row of a TSV with no header": (
        {"a.tsv": "".join(f"{text.replace(' ', ', ', 4 * (n == 1))}\t7\n" for n, text in enumerate(prose(120)))},
        {"kind": "text", "columns": ["column1", "column2"], "field": "column1"},
        {"train": 108, "valid": 6, "test": 6},
    ),
    "pairs with a credit, in a text file": (
        {"a.txt": "".join(f"{t}\t{t.upper()}\tGiven by member {n}\n" for n, t in enumerate(prose(20)))},
        {"kind": "pair", "format": "tsv", "columns": ["column1", "column2", "column3"], "field": ["column1", "column2"]},
        {"train": 18, "valid": 1, "test": 1},
    ),
    "sides before a dash": (
        {f"a/{side}-{split}.txt": lines(count, seed) for split, count in (("train", 9), ("val", 2))
         for seed, side in enumerate(("src", "tgt"))},
        {"kind": "pair", "field": ["src", "tgt"]}, {"train": 8, "valid": 2, "test": 1},
    ),
    "Portuguese": (
        {"a/words.pt": lines(20), "a/words.en": lines(20, 1)},
        {"kind": "pair", "field": ["en", "pt"]}, {"train": 18, "valid": 1, "test": 1},
    ),
    "a repository": (
        {"a/config.json": '{"size": 3}', "a/docs/testing.rst": "Run it.", "a/demo.ipynb": "{}",
         **{f"a/tests/test_{n}.py": f"assert {n}" for n in range(9)}},
        {"kind": "text", "format": "text", "exclude": ["*.ipynb"]}, {"train": 11},
    ),
    "wrapped rows": (
        {"a.json": json.dumps({"version": "1", "data": [{"text": t} for t in prose(120)]})},
        {"kind": "text", "records": "data"}, {"train": 108, "valid": 6, "test": 6},
    ),
}  # fmt: skip


@pytest.mark.parametrize("files, settings, documents", FITS.values(), ids=FITS)
def test_the_params_fit_the_source_and_build(cli, tmp_path, files, settings, documents):
    write(tmp_path, files)
    path = next(iter(files)).split("/")[0]
    assert "to do" not in cli("init", "new", "--source", path)
    project = build(tmp_path / "new")
    assert project.params["sources"] == {"a": {"path": (tmp_path / path).as_posix(), **settings}}
    splits = project.manifest["sources"]["a"]["splits"]
    assert {split: counts["documents"] for split, counts in splits.items()} == documents
    assert not any(stage["a"]["dropped"] for stage in project.manifest["ledger"].values())


def test_fitted_params_spell_out_every_key_and_keep_the_comments(cli, tmp_path):
    write(tmp_path, {"names.txt": "\n".join(NAMES)})
    cli("init", "new", "--source", "names.txt")
    ours, theirs = (
        set((f / "params.yaml").read_text().split("\n")) for f in (ROOT, tmp_path / "new")
    )
    changed = {line.split(":")[0].strip() for line in ours - theirs}
    assert changed == {"stories", "path", "unit", "valid", "test"}
    assert build(tmp_path / "new").manifest["ledger"]["clean"]["names"]["kept"] == 125


def test_one_huge_text_counts_as_one_document(cli, tmp_path):
    write(tmp_path, {"a.txt": lines(2000) * 250})
    assert "source a: kind: text\n" in cli("init", "new", "--source", "a.txt")


def test_two_named_files_of_as_many_lines_are_pairs_in_that_order(cli, tmp_path):
    write(tmp_path, {"riddles.txt": "What is it?\nWho?\n", "answers.txt": "An egg.\nMe.\n"})
    cli("init", "new", "--source", "riddles.txt", "answers.txt")
    assert build(tmp_path / "new").text().startswith("<bos>What is it?<eos><bos>An egg.<eos>")


def test_each_of_several_sources_gets_its_own_settings(cli, tmp_path):
    write(tmp_path, {"имена.txt": "\n".join(NAMES), "2024.jsonl": chats(10), "b.txt": lines(30)})
    cli("init", "new", "--source", "имена.txt", "--source", "2024.jsonl", "--source", "b.txt")
    ledger = build(tmp_path / "new").manifest["ledger"]
    assert {k: v["kept"] for k, v in ledger["clean"].items()} == {
        "corpus": 125, "corpus_2": 10, "b": 1,
    }  # fmt: skip


def test_a_source_named_test_is_not_trained_on(cli, tmp_path):
    rows = [{"text": text} for text in prose(130)]
    write(tmp_path, {"train.jsonl": jsonl(rows[:120]), "test.jsonl": jsonl(rows[120:])})
    cli("init", "new", "--source", "train.jsonl", "--source", "test.jsonl")
    sources = build(tmp_path / "new").manifest["sources"]
    assert {name: list(source["splits"]) for name, source in sources.items()} == {
        "corpus": ["train", "valid"], "test": ["test"],
    }  # fmt: skip
    write(tmp_path, {"books.jsonl": jsonl(rows), "dev_blog.jsonl": jsonl(rows)})
    said = cli("init", "other", "--source", "books.jsonl", "--source", "dev_blog.jsonl")
    assert "sources.dev_blog in params.yaml: by its path, this source may be held out" in said
    assert "files" not in YAML().load(tmp_path / "other/params.yaml")["sources"]["dev_blog"]
    write(tmp_path, {"a_train.jsonl": jsonl(rows[:120]), "b_dev.jsonl": jsonl(rows[120:])})
    cli("init", "third", "--source", "a_train.jsonl", "--source", "b_dev.jsonl")
    assert list(build(tmp_path / "third").manifest["sources"]["b_dev"]["splits"]) == ["valid"]
    assert "no other to train on" in cli("init", "fourth", "--source", "test.jsonl")


def test_rows_that_name_their_splits_keep_their_kind(cli, tmp_path):
    write(tmp_path, {"a.jsonl": jsonl({"messages": CHAT, "split": s} for s in ("train", "test"))})
    said = cli("init", "new", "--source", "a.jsonl")
    assert "kind: chat" in said
    assert "would be pooled" in said


def test_a_bad_first_row_does_not_change_the_kind(cli, tmp_path):
    rows = [{"instruction": text, "input": "Now", "output": "Yes."} for text in prose(20)]
    write(tmp_path, {"a.jsonl": jsonl([rows[0] | {"output": ""}, *rows])})
    said = cli("init", "new", "--source", "a.jsonl")
    assert "kind: chat" in said
    assert "a.jsonl:1: the chat has no reply. `on_error: skip` would" in said


@pytest.mark.parametrize(
    "name, content, message",
    [
        ("a.csv", "English,French\n" + "Good day,Bonjour\nThanks,Merci\n", "set `field`"),
        ("a.json", json.dumps(dict(zip("abc", prose(3), strict=True))), "set `field`"),
        ("a.jsonl", jsonl({"a": t, "b": t, "tags": ["x"]} for t in prose(3)), "set `field`"),
        ("a.jsonl", jsonl([{"messages": [{"role": "Ann", "content": "Hi"}]}]), "unknown role"),
        ("a.csv", "text\nI liked it, truly\nNot bad, I think\n", "put quotes around"),
        ("a.csv", "messages\n" + f'"{CHAT}"\n' * 2, "must be JSON"),
        (
            "a.jsonl",
            jsonl({"sign": t, "question": "Why?", "answer": True} for t in prose(3)),
            "ignore: [sign]",
        ),
        (
            "a.jsonl",
            jsonl({"prompt": t, "chosen": CHAT, "rejected": CHAT * 9} for t in prose(3)),
            "the two conversations lack the prompt",
        ),
        ("a.json", json.dumps({"text": {"0": "a", "1": "b"}}), 'orient="records"'),
    ],
    ids=[
        "two texts",
        "texts by id",
        "texts and tags",
        "odd roles",
        "unquoted commas",
        "turns in Python",
        "a passage",
        "preferences",
        "pandas' columns",
    ],
)
def test_no_guess_is_made_that_would_lose_text(cli, tmp_path, name, content, message):
    write(tmp_path, {name: content})
    assert message in cli("init", "new", "--source", name)
    with pytest.raises(InputError):
        build(tmp_path / "new")


@pytest.mark.parametrize(
    "name, content, messages",
    [
        ("a.json", json.dumps({"test": prose(9), "train": prose(5)}), ["records: train", "not read: 'test'"]),
        ("a.csv", "\n".join(NAMES), ["'Bana' is taken as the header"]),
        ("a.csv", "id,opinion\n1,It was good\n", ["field: opinion", "not read: 'id'"]),
    ],
    ids=["two lists", "a list of names", "other columns"],
)  # fmt: skip
def test_a_guess_says_what_it_leaves_out(cli, tmp_path, name, content, messages):
    write(tmp_path, {name: content})
    said = cli("init", "new", "--source", name)
    assert [message for message in messages if message in said] == messages


def test_the_first_example_is_shown_with_its_targets(cli, tmp_path):
    write(
        tmp_path,
        {"a.jsonl": jsonl([{"id": 1, "instruction": "Add", "input": "1, 2", "output": "3\x1b"}])},
    )
    assert (
        "  not read: 'id'\n"
        "  the first example, from a.jsonl:1:\n"
        "    context user      │Add\\n\\n1, 2\n"
        "    target  assistant │3\\x1b\n"
    ) in cli("init", "new", "--source", "a.jsonl")


def test_of_two_text_columns_the_longer_is_not_picked_and_each_offered_line_builds(cli, tmp_path):
    write(
        tmp_path,
        {"a.jsonl": jsonl({"ask": f"Why is it {n}?", "tell": t} for n, t in enumerate(prose(9)))},
    )
    said = cli("init", "new", "--source", "a.jsonl")
    with pytest.raises(InputError, match="set `field`"):
        build(tmp_path / "new")
    project, firsts = Project(tmp_path / "other"), []
    for line in offered(said, "a"):
        text = project.build(sources=line, split=NO_HOLDOUT).text()
        firsts.append((line["a"].get("kind"), "Why is it 0?" in text, prose(9)[0] in text))
    assert firsts == [
        (None, True, False), (None, False, True), (None, True, True),
        ("pair", True, True), ("chat", True, True),
    ]  # fmt: skip


def test_a_file_that_ingest_will_refuse_is_named_at_once(cli, tmp_path):
    (tmp_path / "old.txt").write_bytes("first\ncafé\n".encode("cp1252"))
    said = cli("init", "new", "--source", "old.txt")
    assert "old.txt:2: byte 0xE9 is not utf-8; set `encoding`" in said


@pytest.mark.parametrize(
    "files, words, message",
    [
        ({"dvc.yaml": "stages: {}\n"}, [], "dvc.yaml is in the way"),
        ({"params.yaml": "rate: 1\n"}, [], "rate is not a known key"),
        ({"params.yaml": "rate: 1\n", "a.txt": "A"}, ["--source", "a.txt"], "would replace"),
        ({"data/split/mine.txt": "A"}, [], "`dvc repro` would replace data/split"),
        ({"src": "a file"}, [], "src is a file"),
        ({"a.txt": "A"}, ["--source", "."], "would hold the project's outputs"),
        ({}, ["--source", "absent.txt"], "no such file"),
        ({}, ["--upgrade"], "leave out --upgrade"),
    ],
)
def test_a_refusal_leaves_the_folder_as_it_was(cli, tmp_path, files, words, message):
    write(tmp_path, files)
    before = contents(tmp_path)
    with pytest.raises(SystemExit, match=message):
        cli("init", ".", *words)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("folder", [".", "corpus"])
def test_in_a_repository_the_users_files_index_and_history_stay(cli, tmp_path, folder):
    write(tmp_path, {".gitignore": "*.log", "src/mine.py": "1", f"{folder}/stages/hooks.py": "#"})
    git(".", "init", "-q")
    git(".", "add", ".")
    git(".", "commit", "-qm", "mine")
    cli("init", folder)
    assert (tmp_path / ".gitignore").read_text().splitlines()[0] == "*.log"
    assert git(".", "diff", "HEAD", "--name-only").split() == [".gitignore"] * (folder == ".")
    assert git(".", "log", "--format=%s") == "mine\n"
    assert not (tmp_path / "corpus/.git").exists()
    status = Project(tmp_path / folder).run("dvc", "stage", "list", "--name-only")
    assert "ingest@stories" in status.stdout


def test_a_folder_that_the_repository_ignores_gets_its_own(cli, tmp_path):
    write(tmp_path, {".gitignore": "scratch/\n"})
    git(".", "init", "-q")
    cli("init", "scratch/new")
    assert git("scratch/new", "log", "--format=%s") == "Start a tokenmill project\n"


def test_an_upgrade_replaces_old_code_and_keeps_all_that_is_the_users(cli, tmp_path, monkeypatch):
    folder, old = tmp_path / "new", tmp_path / "old"
    cli("init", "old")
    changed = dict.fromkeys(["dvc.yaml", "stages/vocab.py", "stages/gone.py", "stages/ours.py"])
    with monkeypatch.context() as patch:  # an older version, in which these files differ
        write(old, {name: "# old\n" + ("stages: {}" * (name == "dvc.yaml")) for name in changed})
        (old / "stages/split.py").unlink()
        patch.setattr(init, "TEMPLATE", old)
        cli("init", "new")
    edited = ["stages/vocab.py", "stages/ours.py", "src/tokenmill/format.py", "stages/hooks.py"]
    mine = dict.fromkeys([*edited, "stages/extra.py", "data/raw/names.txt"], "# mine\n")
    mine["params.yaml"] = (ROOT / "params.yaml").read_text().replace("8192", "500")
    write(folder, mine)
    with pytest.raises(SystemExit, match="a project already"):
        cli("init", "new")

    said = cli("init", "new", "--upgrade")
    files = contents(folder)
    assert {name: files[name].decode() for name in mine} == mine
    for name in ("dvc.yaml", "stages/split.py", "stages/vocab.py.new"):
        assert files[name] == (ROOT / name.removesuffix(".new")).read_bytes()
    assert "stages/gone.py" not in files
    assert "3 files changed" in said
    assert "merge stages/vocab.py.new" in said

    assert "merge stages/vocab.py.new" in cli("init", "new", "--upgrade")
    assert contents(folder) == files
    shutil.move(folder / "stages/vocab.py.new", folder / "stages/vocab.py")
    assert "vocab" not in cli("init", "new", "--upgrade")
