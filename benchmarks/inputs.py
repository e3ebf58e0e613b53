"""The benchmarks' inputs: corpora cut from a given one, never repeating a text, and tokenizers."""

import json
import re
import shutil
import sysconfig
import unicodedata
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from huggingface_hub import snapshot_download

from benchmarks.harness import CORES

MODELS = {
    "GPT-2": "openai-community/gpt2",
    "BERT": "google-bert/bert-base-uncased",
    "T5": "google-t5/t5-small",
    "SmolLM2": "HuggingFaceTB/SmolLM2-135M-Instruct",
}
FILES = 4 * CORES  # peers share work by file


def fetch_tokenizer(model: str, folder: Path) -> Path:
    """Copy a Hub tokenizer to a folder, so that neither side waits for a network."""
    wanted = ["config.json", "tokenizer.json", "tokenizer_config.json"]
    for file in map(Path(snapshot_download(MODELS[model], allow_patterns=wanted)).joinpath, wanted):
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, folder / file.name)
    return folder


def size_mb(folder: Path) -> float:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file()) / 1e6


def documents(corpus: Path) -> Iterator[str]:
    """The texts of a folder of JSON Lines files."""
    for file in sorted(corpus.iterdir()):
        with file.open("rb") as lines:
            yield from (json.loads(line)["text"] for line in lines)


def sentences(corpus: Path) -> Iterator[str]:
    """Each on one line, and of at most 300 characters."""
    for text in documents(corpus):
        for sentence in re.split(r"(?<=[.!?]) ", " ".join(text.split())):
            if len(sentence) <= 300:
                yield sentence


def source_code() -> Iterator[str]:
    """The Python files of the libraries that are installed here."""
    for file in sorted(Path(sysconfig.get_path("purelib")).rglob("*.py")):
        if file.stat().st_size < 500_000:  # `datasets` cannot read a JSON line of over 1 MB
            yield file.read_text(errors="replace")


def first(texts: Iterable[str], mb: float) -> list[str]:
    """Distinct texts up to a size, normalised as tokenmill would, so that ids can be compared."""
    kept: dict[str, None] = {}
    room = mb * 1e6
    for raw in texts:
        text = unicodedata.normalize("NFC", raw).replace("\r\n", "\n")
        if text.strip() and text not in kept:
            kept[text] = None
            room -= len(text.encode())
        if room <= 0:
            break
    return list(kept)


def in_groups(texts: Iterable[str], size: int) -> Iterator[list[str]]:
    """Full groups of neighbours."""
    rest = iter(texts)
    while len(group := list(islice(rest, size))) == size:
        yield group


def divide(items: list[Any], parts: int) -> list[list[Any]]:
    return [items[len(items) * n // parts : len(items) * (n + 1) // parts] for n in range(parts)]


def write_rows(folder: Path, rows: list[Any], files: int = FILES) -> Path:
    """Write texts, or rows of any form, as JSON Lines files of equal numbers of rows."""
    lines = [
        json.dumps({"text": row} if isinstance(row, str) else row, ensure_ascii=False) + "\n"
        for row in rows
    ]
    return write_texts(folder, ["".join(part) for part in divide(lines, files) if part], "jsonl")


def write_texts(folder: Path, texts: Iterable[str], suffix: str = "txt") -> Path:
    folder.mkdir(parents=True)
    for number, text in enumerate(texts):
        (folder / f"{number:03}.{suffix}").write_bytes(text.encode())
    return folder
