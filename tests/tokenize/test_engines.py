"""Law 3: every engine gives the ids that `tokenizers` gives."""

import random
import sys

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from project import NO_HOLDOUT, Project, prose
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

from tokenmill.pipeline.tokenize import engines, long_texts
from tokenmill.pipeline.tokenize.encoder import Encoder
from tokenmill.shards.ids import Ids
from tokenmill.shards.ledger import Tally

BY_WORD = "tokenizers, word by word"
ENGINES = {
    "char": "a lookup table",
    "byte": "a lookup table",
    "bpe": "gigatoken",
    "word": BY_WORD,
    "unigram": BY_WORD,
    "wordpiece": BY_WORD,
    "bpe single": "gigatoken",
    "bpe triples": "gigatoken",
    "bpe whole": BY_WORD,
    "unigram triples": BY_WORD,
    "openai-community/gpt2": "gigatoken",
    "google-bert/bert-base-uncased": BY_WORD,
    "google-t5/t5-small": BY_WORD,
    "HuggingFaceTB/SmolLM2-135M-Instruct": "gigatoken",
}
PIECES = st.sampled_from(
    [
        " ",
        " ",
        " ",
        "\n",
        "\u00a0",
        "\u0301",
        "\u200b",
        "'s",
        "ba",
        "7",
        "²",
        "７",
        ".",
        "é",
        "я",
        "क",
        "ि",
        "東",
    ]
)
TEXTS = st.lists(st.lists(PIECES | st.text(max_size=3), max_size=30).map("".join), max_size=8)


@pytest.fixture(scope="module", params=ENGINES)
def built(request, tmp_path_factory):
    name = request.param
    if "/" in name:
        request.getfixturevalue("hub")
    kind, _, digits = name.partition(" ")
    fitted = {"type": kind, "size": 500, "digits": digits or "auto"}
    vocab = {"type": "pretrained", "name": name} if "/" in name else fitted
    project = Project(tmp_path_factory.mktemp("engines"))
    spelled = "a</s>c <eos> <|endoftext|><|im_end|> [SEP]"
    project.source("a.jsonl", [*prose(40), "कि कीकि किकी " * 9, spelled], shard_bytes=4000)
    project.build(vocab=vocab, split=NO_HOLDOUT, run={"workers": 2})
    path = project.export / "tokenizer/tokenizer.json"
    return name, project, Encoder(path), Tokenizer.from_file(str(path))


@settings(max_examples=100)
@given(texts=TEXTS)
def test_the_fast_engine_agrees_on_any_text(built, texts):
    name, _, encoder, reference = built
    ids = encoder.fast[ENGINES[name]]()(pa.array(["skipped", *texts], pa.string())[1:])
    encodings = reference.encode_batch(texts, add_special_tokens=False)
    assert ids.equals(Ids.of([encoding.ids for encoding in encodings]))


def test_the_fast_engine_agrees_on_recent_characters(built):
    name, _, encoder, reference = built
    # Among these are letters, marks and digits of Unicode 15, 16 and 17, and unassigned ones.
    points = [*range(0x870, 0x8A0), *range(0x1ACA, 0x1AE0), *range(0x11DD8, 0x11DF0), 0x323B0]
    texts = [f"{c}'s ba{c}ki 1{c}2 .{c}, {c} a  {c}" for c in map(chr, points)]
    encodings = reference.encode_batch(texts, add_special_tokens=False)
    ids = encoder.fast[ENGINES[name]]()(pa.array(texts))
    assert ids.equals(Ids.of([encoding.ids for encoding in encodings]))


def test_gigatoken_normalizes_recent_marks_as_tokenizers_does(tmp_path):
    reference = bytes_only()
    reference.normalizer = normalizers.NFC()
    reference.save(str(tmp_path / "tokenizer.json"))
    texts = ["e\u0301", "q\u0345\u0898", "q\u1abf\u0334", "\U00011935\U00011930"]
    ids = Encoder(tmp_path / "tokenizer.json").fast["gigatoken"]()(pa.array(texts))
    assert ids.equals(Ids.of([encoding.ids for encoding in reference.encode_batch(texts)]))


def test_a_long_text_gets_the_ids_that_it_has_whole(built, monkeypatch):
    _, _, encoder, reference = built
    monkeypatch.setattr(engines, "BATCH_BYTES", 1000)
    monkeypatch.setattr(long_texts, "PIECE_CHARS", 701)
    monkeypatch.setattr(long_texts, "OVERLAP_CHARS", 255)
    rng = random.Random(0)
    runs = [
        "".join(rng.choices(letters, k=3000))
        for letters in ("東京の、", "kamito", "k", "12", " \n")
    ]
    texts = [*runs, "short", " ".join([*prose(20), *runs, *prose(20)])]
    ids = engines.reference_engine(encoder.tokenizer)(pa.array(texts))
    encodings = reference.encode_batch(texts, add_special_tokens=False)
    assert ids.equals(Ids.of([encoding.ids for encoding in encodings]))


def peak_mb(tmp_path, tokenizer, script):
    """The most memory that a new process takes to run a script that uses `encoder`."""
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    start = (
        "import pathlib, numpy as np, pyarrow as pa; from tokenmill.pipeline.tokenize import encoder, giga;"
        "encoder = encoder.Encoder(pathlib.Path('../tokenizer.json'))"
    )
    code = f"{start}\n{script}\nprint(open('/proc/self/status').read())"
    status = Project(tmp_path / "project").run(sys.executable, "-c", code).stdout
    return int(status.partition("VmHWM:")[2].split()[0]) >> 10


def bytes_only():
    symbols = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({symbol: i for i, symbol in enumerate(symbols)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    return tokenizer


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak that Linux records")
def test_a_long_text_with_no_spaces_takes_little_memory(tmp_path):
    assert (
        peak_mb(tmp_path, bytes_only(), "encoder.reference(pa.array(['東京、' * 400_000]))") < 350
    )


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak that Linux records")
def test_gigatoken_does_not_remember_ever_more_words(tmp_path):
    script = """
giga.MOST_MEMORY_BYTES = giga.CHECK_MEMORY_BYTES = 1 << 21
for seed in range(60):
    words = np.random.default_rng(seed).integers(97, 123, (1 << 15, 32), np.uint8)
    words[:, 0] = 32
    encoder.fast["gigatoken"]()(pa.array([words.tobytes().decode()]))
"""
    assert peak_mb(tmp_path, bytes_only(), script) < 350


def test_characters_of_any_width_survive_the_cuts_in_a_long_text(project):
    texts = ["a" * shift + "é東😀" * 30_000 for shift in range(9)]
    project.source("a.jsonl", texts).build(vocab={"type": "char"}, split=NO_HOLDOUT)
    assert "1 shard encoded with a lookup table" in project.said[4]
    assert project.text() == "".join(f"{text}<eos>" for text in texts)


def test_gigatoken_serves_a_tokenizer_that_lacks_a_byte(tmp_path):
    symbols = [s for s in pre_tokenizers.ByteLevel.alphabet() if s != "#"]
    reference = Tokenizer(models.BPE({s: i for i, s in enumerate([*symbols, ".."])}, [(".", ".")]))
    reference.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    reference.save(str(tmp_path / "tokenizer.json"))
    texts = ["a b", "a.#. b", "c"]
    ids = Encoder(tmp_path / "tokenizer.json").fast["gigatoken"]()(pa.array(texts))
    assert ids.equals(Ids.of([encoding.ids for encoding in reference.encode_batch(texts)]))


def test_the_summary_names_the_engine(built):
    name, project, *_ = built
    assert f"shards encoded with {ENGINES[name]}" in project.said[4]


def test_text_that_spells_a_special_token_stays_text_in_workers(built):
    _, project, *_ = built
    ids = project.ids()
    assert ids.count(ids[-1]) == 42
    assert ids[-1] in project.manifest["vocabulary"]["special"].values()


def test_an_engine_that_disagrees_on_the_users_text_is_passed_over(built):
    _, project, *_ = built
    encoder = Encoder(project.export / "tokenizer/tokenizer.json")

    def wrong_about_one_word(texts):
        return encoder.reference(pa.array([t.replace("kimo", "") for t in texts.to_pylist()]))

    encoder.fast = {"careless": lambda: wrong_about_one_word}
    assert encoder.engine_for(pa.array(["lama"]), Tally("")) is wrong_about_one_word
    assert encoder.engine_for(pa.array(["lama kimo"]), Tally("")) is encoder.reference
