import json
import shutil
import subprocess
import sys
from itertools import islice

import pytest
import torch
from msgspec.structs import replace
from project import NO_HOLDOUT, prose

from tokenmill import inspect
from tokenmill.loader import IGNORE, Corpus
from tokenmill.loader.order.state import Change, dump, parse

CHARS = {"vocab": {"type": "char"}, "split": NO_HOLDOUT}
CHAT = {"messages": [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Yo"}]}
# Each line spells its own number.
NUMBERED = "".join(f"L{n} {'x' * (n % 7)}\n" for n in range(1, 301))


def test_borders_targets_documents_and_padding_are_told_apart(project, cli):
    project.source("a.jsonl", ["ab", "c\n"]).build(window={"context_length": 8}, **CHARS)
    assert cli("show", "-e", project.export).splitlines() == [
        "a train window 0 (causal): 6 tokens, 5 targets",
        "── a.jsonl:1",
        "  context           │a│",
        "  target            │b│<eos>│",
        "── a.jsonl:2",
        "  target            │c│\\n│<eos>│",
        "  padding           × 2",
        "",
    ]


def test_a_chat_shows_its_roles_and_only_the_reply_as_targets(project, cli):
    project.source("a.jsonl", [CHAT], kind="chat").build(**CHARS)
    lines = cli("show", "-e", project.export).splitlines()
    assert [line for line in lines if line.startswith("  target")] == [
        "  target  assistant │Y│o│<eos>│"
    ]
    assert "at most, as a batch pads to its longest" in lines[-2]
    assert any(line.startswith("  context user") and "│H│i│" in line for line in lines)


@pytest.mark.parametrize(
    "kind, window, views",
    [
        ("text", {"stride": 3}, ["causal", "shifted"]),
        ("text", {"mode": "pack"}, ["causal", "shifted"]),
        ("text", {"mode": "slide", "stride": 1, "lead_in": True}, ["shifted", "next_token"]),
        ("text", {"mode": "slide", "stride": 1}, ["next_token"]),
        ("chat", {"mode": "pack", "context_length": 64}, ["causal", "shifted"]),
        ("pair", {"context_length": 32}, ["seq2seq", "causal", "shifted"]),
    ],
)
def test_tokens_and_targets_are_the_loaders(project, tmp_path, kind, window, views):
    def row(text):
        return {"text": text, "source": text, "target": text[::-1], "question": text, "answer": "k"}

    project.write("a/train.jsonl", [row(text) for text in prose(4, 1)])
    project.write("a/valid.jsonl", [row(text) for text in prose(3, 1, seed=1)])
    sources = {"a": {"path": "data/raw/a", "kind": kind}}
    project.build(sources=sources, window={"context_length": 8} | window, **CHARS)
    corpus = Corpus(project.export, cache_dir=tmp_path / "cache")
    for split, view in [(split, view) for split in ("train", "valid") for view in views]:
        dataset = corpus.dataset(split, view, pad="context")
        for shown in inspect.windows(corpus, split, range(len(dataset)), view):
            item = dataset[shown.index]
            x, y = item if isinstance(item, tuple) else (item["input_ids"], item["labels"])
            y = y.reshape(-1)[view == "causal" :]
            assert [t.id for t in shown.tokens if t.target] == y[y != IGNORE].tolist()
            inputs = [t.id for t in shown.tokens if view != "seq2seq" or t.role == "source"]
            inputs = inputs[:-1] if isinstance(item, tuple) else inputs
            pad = [corpus.pad_id]
            assert pad * shown.pad_before + inputs + pad * shown.pad_after == x.tolist()


@pytest.mark.parametrize("type", ["byte", "bpe", "unigram"])
def test_the_tokens_texts_join_to_the_text_though_a_letter_takes_several(project, type):
    text = "Der Bär sah 東京 👩‍👧 again"
    project.source("a.txt", text).build(vocab={"type": type, "size": 300}, split=NO_HOLDOUT)
    (window,) = inspect.sample(Corpus(project.export))
    assert window.text == f"{text}<eos>"


@pytest.mark.parametrize("words", [["show"], ["show", "--color", "never"], ["trace", "0"]])
def test_terminal_codes_in_a_text_or_a_files_name_are_spelled_out(project, cli, words):
    project.write("a/\x1b[2J.txt", "red \x1b[31m \x9b2J \u202e \x07 \rend")
    project.build(sources={"a": {"path": "data/raw/a"}}, **CHARS)
    said = cli(*words, "-e", project.export)
    assert said.replace("\n", "").isprintable()
    assert all(code in said for code in (r"\x1b[2J.txt", r"\x9b", r"\u202e", r"\x07", r"\r"))


@pytest.mark.parametrize(
    "source, sections",
    [
        ({}, {}),
        ({"shard_bytes": 500}, {"window": {"context_length": 16, "stride": 5}}),
        ({}, {"window": {"context_length": 16, "mode": "pack"}}),
        ({}, {"clean": {"unit": "line"}}),
    ],
)
def test_trace_gives_the_true_lines_of_a_plain_text_file(project, source, sections):
    project.source("a.txt", NUMBERED.replace("\n", "\r\n"), **source)
    project.set(window={"context_length": 16}, vocab={"size": 300}).build(**sections)
    corpus, lines, checked = Corpus(project.export), NUMBERED.splitlines(keepends=True), 0
    for split in corpus.splits:
        for passage in (p for w in inspect.sample(corpus, split, 40) for p in w.passages):
            text = passage.text.removesuffix("<eos>")
            own = lines[passage.line - 1 : passage.last_line]
            assert passage.exact and text.count("\n", 0, -1) == len(own) - 1
            assert not text or text in "".join(own)
            checked += "L" in text
    assert checked > 40


def test_lines_inside_a_json_string_are_not_the_files(project):
    project.source("a.jsonl", ["x", NUMBERED]).build(window={"context_length": 16}, **CHARS)
    (last,) = inspect.windows(Corpus(project.export), "train", [-1])
    assert last.passages[0].place == "a.jsonl:2"


@pytest.mark.parametrize(
    "sections",
    [
        {"clean": {"unwrap": True}},
        {"vocab": {"type": "wordpiece"}},
        {"window": {"mode": "single", "too_long": "keep_end"}},
    ],
)
def test_a_line_that_cannot_be_counted_is_not_claimed(project, sections):
    project.source("a.txt", NUMBERED).set(**CHARS).build(**sections)
    (last,) = inspect.windows(Corpus(project.export), "train", [-1])
    assert last.passages[0].place == "a.txt:1 or later"


def test_a_step_is_traced_from_a_state_in_json_or_in_a_checkpoint(project, cli, tmp_path):
    texts = prose(40, 3)
    project.source("a.jsonl", texts).build(window={"mode": "single"}, **CHARS)
    corpus = Corpus(project.export, cache_dir=tmp_path / "cache")
    loader = corpus.loader("train", batch_size=2, seed=3, rank=1, world_size=2)
    batches = iter(loader)
    next(batches)
    state = loader.state_dict()
    (tmp_path / "state.json").write_text(json.dumps(state))
    torch.save({"model": torch.ones(2), "data": [state]}, tmp_path / "last.pt")
    seen = corpus.tokenizer.decode_batch(list(batches)[2]["input_ids"].tolist())

    mine = [window for window in inspect.step_windows(corpus, state, 2) if window.rank == 1]
    assert [texts[window.passages[0].line - 1] for window in mine] == seen
    for file in ("state.json", "last.pt"):
        said = cli("trace", "-e", project.export, "--state", tmp_path / file, "--step", 2)
        assert said.count("rank 0,") == said.count("rank 1,") == 2
        assert f"  a.jsonl:{texts.index(seen[0]) + 1}\n    {seen[0]}<eos>\n" in said


@pytest.mark.parametrize("command", ["trace", "show"])
def test_a_step_is_named_as_the_run_logged_it(project, cli, tmp_path, command):
    project.source("a.jsonl", list("abcde")).build(window={"mode": "single"}, **CHARS)
    corpus, lines = Corpus(project.export), {}
    loader = corpus.loader("train", batch_size=1, infinite=True)
    loader.skip(3)
    (tmp_path / "state.json").write_text(json.dumps(loader.state_dict()))
    for batch in islice(loader, 6):  # into the second epoch
        lines[loader.step] = "abcde".index(corpus.tokenizer.decode(batch["input_ids"][0].tolist()))

    for step, (logged, line) in enumerate(lines.items()):
        said = cli(
            command, "-e", project.export, "--state", tmp_path / "state.json", "--step", step
        )
        assert said.startswith(f"loader.step is {logged} while") and "it was 3 when" in said
        assert f"a.jsonl:{line + 1}\n" in said


def test_a_skip_that_waits_for_a_prefetched_batch_counts_in_the_step(project, cli, tmp_path):
    project.source("a.jsonl", list("abcde")).build(window={"mode": "single"}, **CHARS)
    plain = parse(Corpus(project.export).loader("train", batch_size=1).state_dict())
    waiting = replace(plain, history=replace(plain.history, after_next_step=[Change(skip=2)]))

    def trace(saved, step):
        (tmp_path / "state.json").write_text(json.dumps(dump(saved)))
        return cli(
            "trace", "-e", project.export, "--state", tmp_path / "state.json", "--step", step
        )

    assert [trace(waiting, 0), trace(waiting, 1)] == [trace(plain, 0), trace(plain, 3)]


def test_the_sides_of_a_pair_are_not_called_targets(project, cli):
    project.source("a.jsonl", [{"source": "a", "target": "b"}], kind="pair")
    project.build(tokenize={"bos": False}, **CHARS)
    assert cli("show", "-e", project.export).splitlines()[2:4] == [
        "  context side 1    │a│<eos>│",
        "  target  side 2    │b│<eos>│",
    ]


@pytest.mark.parametrize(
    "words, message",
    [
        (["show", "7"], "there is no window 7; those of train go from 0 to 0"),
        (["show", "--split", "dev"], "choose from 'train'"),
        (["show", "--view", "seq2seq"], "needs pairs"),
        (["show", "--view", "casual"], "choose from 'causal'"),
        (["show", "-e", "stages"], "has no manifest.json"),
        (["trace"], "name a window"),
        (["trace", "0", "--step", "1"], "give --state too"),
        (["trace", "--state", "params.yaml"], "neither JSON nor a checkpoint"),
        (["trace", "--state", "data/export/manifest.json"], "holds no loader state"),
    ],
)
def test_a_mistake_gets_a_message(project, cli, monkeypatch, words, message):
    monkeypatch.chdir(project.source("a.txt", "abc").build(**CHARS).root)
    (project.root / "dvc.yaml").touch()
    with pytest.raises(SystemExit, match=message):
        cli(*words)


def test_an_export_copied_away_is_read_with_no_torch_and_help_with_no_library(project, tmp_path):
    project.source("a.txt", "abc").build(**CHARS)
    shutil.move(project.export, tmp_path / "alone")
    script = """if True:
        import sys
        from tokenmill.cli import main
        main([])
        assert not {"numpy", "pyarrow", "msgspec", "dvc"} & sys.modules.keys()
        for words in (["show"], ["trace", "0"], ["verify"], ["report"]):
            main(words)
        assert not {"torch", "dvc"} & sys.modules.keys()
    """
    said = subprocess.check_output(
        [sys.executable, "-c", script], cwd=tmp_path / "alone", text=True
    )
    assert "│b│c│<eos>│" in said and "a.txt:1\n    abc<eos>" in said and "matches" in said
