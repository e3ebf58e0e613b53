import contextlib
import json
import pickle
import random
import re
import tracemalloc

import numpy as np
import pytest
from megatron_reader import megatron_documents
from project import NO_HOLDOUT, ROOT, Project, chat, prose
from tokenizers import Tokenizer, models, pre_tokenizers

from tokenmill.cli import main, make_parser
from tokenmill.convert import convert, formats
from tokenmill.loader import Corpus, ExportError, OptionError

# Of one token, of a few, of several rows, and of several shards.
SIZES = random.Random(0).choices([1, 3, 9, 40, 900], [3, 6, 6, 6, 1], k=60)
TEXTS = [prose(n + 1, size, seed=n)[-1] for n, size in enumerate(SIZES)] + ["a"]
BYTES = {"vocab": {"type": "byte"}, "split": NO_HOLDOUT}
WINDOWS = [
    {"mode": "concat", "context_length": 16},
    {"mode": "concat", "context_length": 1},
    {"mode": "concat", "context_length": 16, "stride": 5},
    {"mode": "slide", "context_length": 16},
    {"mode": "slide", "context_length": 16, "stride": 1, "lead_in": True},
    {"mode": "slide", "context_length": 16, "lead_in": True},
    {"mode": "pack", "context_length": 16},
    {"mode": "single", "context_length": 2048},
]


@pytest.fixture(autouse=True)
def small_row_groups(monkeypatch):
    monkeypatch.setattr("tokenmill.pipeline.export.shard.ROW_GROUP_TOKENS", 200)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def reference(project, text):
    eos = project.manifest["vocabulary"]["special"]["eos"]
    return [*project.tokenizer.encode(text, add_special_tokens=False).ids, eos]


def flat(documents):
    return [id for document in documents for sequence in document for id in sequence]


def llmc_shard(path, dtype=np.uint16):
    """The checks of llm.c's llmc/dataloader.h and train_llama3.py."""
    header = np.fromfile(path, np.int32, 256).tolist()
    assert header[:2] == {np.uint16: [20240520, 1], np.uint32: [20240801, 7]}[dtype]
    assert path.stat().st_size == 256 * 4 + header[2] * dtype().itemsize and not any(header[3:])
    return np.fromfile(path, dtype, offset=256 * 4).tolist()


@pytest.mark.parametrize("window", WINDOWS, ids=lambda w: " ".join(map(str, w.values())))
def test_each_document_has_the_references_ids_whatever_the_windows(project, out, window):
    for name, texts in {"b.jsonl": TEXTS[20:], "a.jsonl": TEXTS[:20]}.items():
        project.write(f"s/{name}", texts)
    project.set(sources={"s": {"path": "data/raw/s", "shard_bytes": 8000}}, run={"workers": 1})
    project.build(vocab={"size": 300}, window=window, split=NO_HOLDOUT)
    assert max(map(len, TEXTS)) > 8000 // 4 * 2, "a document should span three shards"
    convert(Corpus(project.export), out, to="megatron")
    assert megatron_documents(out / "train") == [[reference(project, text)] for text in TEXTS]


@pytest.mark.parametrize("window", WINDOWS[2::2], ids=lambda window: window["mode"])
def test_a_documents_lines_are_its_sequences(project, out, window):
    books = [prose(count, 8, seed=count) for count in (2, 90, 1, 5)]
    project.source("a.jsonl", ["\n".join(lines) for lines in books], shard_bytes=4000)
    project.build(**BYTES, clean={"unit": "line"}, window=window, run={"workers": 1})
    convert(Corpus(project.export), out, to="megatron")
    expected = [[reference(project, line) for line in lines] for lines in books]
    assert megatron_documents(out / "train") == expected


@pytest.mark.parametrize("window", WINDOWS[2::2], ids=lambda window: window["mode"])
def test_a_document_that_a_border_cuts_is_whole_across_the_splits(project, out, window):
    texts = [*prose(3), " ".join(prose(40))]
    project.source("a.jsonl", texts, shard_bytes=8000).set(run={"workers": 1})
    project.build(vocab={"size": 300}, window=window, split={"by": "position", "valid": 0.3})
    convert(Corpus(project.export), out, to="megatron")
    train, valid, test = (megatron_documents(out / s) for s in ("train", "valid", "test"))
    assert train[:3] == [[reference(project, text)] for text in texts[:3]]
    (first,), (second,), (third,) = train[3:] + valid + test
    assert first + second + third == reference(project, texts[3])


def test_pieces_that_a_limit_has_parted_are_not_joined(project, out):
    # The second text has pieces of 8, 8 and 3 tokens, and the last shares the first row.
    project.source("a.jsonl", ["abcd", "0123456789ABCDEFGH"])
    project.build(vocab={"type": "byte"}, window={"mode": "pack", "context_length": 8},
                  split=NO_HOLDOUT | {"limit": 2})  # fmt: skip
    convert(Corpus(project.export), out, to="megatron")
    _, pieces = megatron_documents(out / "train")
    assert project.tokenizer.decode_batch(pieces) == ["01234567", "GH"]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """Of its sources, only `b` has a valid split."""
    project = Project(tmp_path_factory.mktemp("built"))
    project.source("a.jsonl", prose(30)).source("b.jsonl", prose(30, seed=1), shard_bytes=2000)
    project.source("prompts.jsonl", ["Once"], files={"predict": "*"})
    split = NO_HOLDOUT | {"overrides": {"b": {"valid": 3}}}
    return project.build(vocab={"type": "byte"}, window={"context_length": 32}, split=split)


def test_the_three_formats_hold_the_same_tokens(built, out, monkeypatch):
    corpus = Corpus(built.export)
    convert(corpus, out, to="megatron")
    train, valid = (flat(megatron_documents(out / split)) for split in ("train", "valid"))
    everything = [id for text in prose(30) + prose(30, seed=1) for id in reference(built, text)]
    assert sorted(train + valid) == sorted(everything)

    assert convert(corpus, out, to="nanogpt").files == ["train.bin", "val.bin", "valid.bin"]
    assert [np.memmap(out / f"{s}.bin", np.uint16).tolist() for s in ("train", "val")] == [train, valid]  # fmt: skip

    monkeypatch.setattr(formats, "LLMC_SHARD_TOKENS", len(train) // 3 - 1)
    convert(corpus, out, to="llmc")
    shards = [llmc_shard(path) for path in sorted(out.glob("train*.bin"))]
    assert flat([shards]) == train and llmc_shard(out / "valid.bin") == valid
    assert len(shards) == 4 and min(map(len, shards)) == len(train) // 4


def test_the_command_takes_one_source_and_replaces_only_its_own_files(built, out, capsys):
    def run(*words):
        main(["convert", "-e", str(built.export), "-o", str(out), *words])
        return sorted(file.name for file in out.glob("[!.]*"))

    run("--to", "megatron")
    (out / "notes.txt").write_text("mine")
    assert run("--to", "nanogpt", "--source", "a") == ["conversion.json", "notes.txt", "train.bin"]
    expected = [id for text in prose(30) for id in reference(built, text)]
    assert np.fromfile(out / "train.bin", np.uint16).tolist() == expected
    assert (
        f"tokens: train {len(expected):,}\nthe split predict is left out" in capsys.readouterr().out
    )
    with pytest.raises(SystemExit, match="the source is 'c'; choose from 'a', 'b'"):
        run("--to", "llmc", "--source", "c")
    for name in ("val.bin", "train_000007.bin"):
        (out / name).write_text("mine")
        with pytest.raises(SystemExit, match=f"{name} was not written by `tokenmill convert`"):
            run("--to", "nanogpt")
        assert (out / name).read_text() == "mine"
        (out / name).unlink()
    for name in formats.FORMATS:
        make_parser().parse_args(["convert", "--to", name, "-o", "out"])


def test_a_failure_leaves_the_earlier_files_and_no_part_of_the_new_ones(project, out):
    def contents():
        return {file.name: file.read_bytes() for file in out.iterdir()}

    project.source("a.jsonl", prose(30), shard_bytes=2000).build(**BYTES, run={"workers": 1})
    (out / ".conversion.draft").mkdir(parents=True)
    (out / ".conversion.draft/valid.bin").write_text("left by a run that was killed")
    assert convert(Corpus(project.export), out, to="nanogpt").files == ["train.bin"]
    before, last = contents(), max((project.export / "train").iterdir())
    last.write_bytes(last.read_bytes()[::-1])
    with pytest.raises(ExportError, match="does not match its digest"):
        convert(Corpus(project.export), out, to="megatron")
    assert contents() == before


@pytest.mark.parametrize("largest", [65_535, 65_536])
def test_ids_are_as_wide_as_they_need_and_the_format_allows(project, out, largest):
    words = {f"w{n}": n for n in range(largest + 1)}
    tokenizer = Tokenizer(models.WordLevel(words, "w0"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.save(str(project.root / "data/tokenizers/words.json"))
    project.source("a.jsonl", [f"w1 w{largest}", "w40000 w2"])
    project.build(vocab={"type": "pretrained", "name": "words.json"}, split=NO_HOLDOUT,
                  tokenize={"eos": False})  # fmt: skip
    corpus, is_wide = Corpus(project.export), largest == 65_536
    assert convert(corpus, out, to="megatron").dtype == ("int32" if is_wide else "uint16")
    assert megatron_documents(out / "train") == [[[1, largest]], [[40000, 2]]]
    convert(corpus, out, to="llmc")
    assert llmc_shard(out / "train.bin", np.uint32 if is_wide else np.uint16) == [1, largest, 40000, 2]  # fmt: skip
    refused = pytest.raises(OptionError, match="ids below 65,536, but the vocabulary has 65,537")
    with refused if is_wide else contextlib.nullcontext():
        convert(corpus, out, to="nanogpt")


def test_what_the_files_cannot_hold_is_refused(project, out, monkeypatch):
    project.source("chats.jsonl", [chat("Hi", "Hello")], kind="chat")
    project.source("pairs.jsonl", [{"source": "yes", "target": "ja"}], kind="pair")
    ranked = [{"prompt": "Hi", "chosen": "Hello", "rejected": "No"}]
    project.source("ranked.jsonl", ranked, kind="preference")
    project.source("labels.jsonl", [{"text": "good", "stars": 5}], keep=["stars"])
    project.source("long.txt", "more than ten bytes")
    weighted = chat("Two and two?", "Five.", "Again.", "Four.")
    weighted["messages"][1]["weight"] = 0
    project.source("weighted.jsonl", [weighted], kind="chat")
    project.build(
        **BYTES, window={"overrides": {name: {"loss": "all"} for name in ("ranked", "weighted")}}
    )
    monkeypatch.setattr(formats, "MEGATRON_LONGEST", 10)
    for source, message in {
        "chats": "no loss mask. To train on the prompts too, set window.loss to all",
        "weighted": "has replies that are context only",
        "pairs": "has pairs",
        "ranked": "has preferences.* the chosen replies",
        "labels": "keeps the column 'stars'",
        "long": "a document has 20 tokens",
    }.items():
        with pytest.raises(OptionError, match=message):
            convert(Corpus(project.export), out, to="megatron", source=source)
        assert not list(out.glob("[!.]*"))


def test_chats_with_a_loss_on_all_tokens_are_whole_also_if_packed(project, out):
    chats = [chat("Hi" * n, "Hello", "Bye", "So long" * (9 - n)) for n in range(1, 9)]
    project.source("chats.jsonl", chats, kind="chat").build(**BYTES, window={"loss": "all"})
    expected = [[row["input_ids"]] for row in project.rows()]
    project.build(window={"mode": "pack"})
    assert len(project.rows()) < len(chats)
    convert(Corpus(project.export), out, to="megatron")
    assert megatron_documents(out / "train") == expected


def test_memory_does_not_grow_with_the_export(tmp_path, monkeypatch):
    monkeypatch.setattr("tokenmill.pipeline.export.shard.ROW_GROUP_TOKENS", 1 << 15)

    def peak(lines):
        project = Project(tmp_path / str(lines))
        project.source("a.txt", "".join(f"{n:07}\n" for n in range(lines)), shard_bytes=1 << 20)
        project.build(**BYTES, clean={"unit": "line"}, run={"workers": 1})
        corpus = Corpus(project.export)
        corpus.export.threads = 1
        tracemalloc.start()
        try:
            convert(corpus, project.root / "out", to="megatron")
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(400_000) - peak(40_000) < 360_000, "under one byte for each further record"


def test_exports_of_earlier_releases_convert(out):
    corpus = Corpus(ROOT / "tests/released/2/text-export")
    counts = convert(corpus, out, to="nanogpt").tokens
    assert (out / "train.bin").stat().st_size == 2 * counts["train"] > 0


def test_the_pages_snippets_run(project):
    project.source("a.txt", "\n".join(prose(50)))
    project.build(vocab={"type": "char"}, split={"valid": 0.1, "test": 0, "by": "position"})
    with contextlib.chdir(project.root):
        for snippet in re.findall(r"```python\n(.*?)```", (ROOT / "docs/convert.md").read_text(), re.S):  # fmt: skip
            exec(snippet, {})
    out = project.root / "out"
    meta = pickle.loads((out / "meta.pkl").read_bytes())
    ids = [id for split in ("train", "val") for id in np.fromfile(out / f"{split}.bin", np.uint16)]
    assert "".join(meta["itos"][id] for id in ids).startswith("\n".join(prose(50)))
    assert json.loads((out / "conversion.json").read_text())["vocab_size"] == meta["vocab_size"]
