"""Each reader's speed and memory, on a usual amount of text and on ten times as much.

The stage ingest runs alone and cold, with one worker and without DVC, and its start-up counts.
`text MB` is the text that it stored, so that formats compare whatever their packing. A format
that holds rows gets one file. The others get a file for each group of documents.
"""

import gzip
import json
import sys
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks.harness import Row, save, scratch_project, timed
from benchmarks.inputs import divide, documents, first, in_groups, sentences, size_mb
from benchmarks.race import corpus_arguments
from tests.ingest.writers import columnar, delimited, epub, html, pdf, word, workbook, zipped
from tokenmill.shards.folders import INGESTED
from tokenmill.shards.ingested import read_ingested
from tokenmill.shards.outputs import Sharded

Files = dict[str, bytes | str]
SMALL_FILES = 10_000
SENTENCES_A_FILE = 500


class Case(NamedTuple):
    mb: float  # the usual amount
    write: Callable[[list[str]], Files]
    short: bool = False  # whether it takes sentences, and not documents
    settings: dict[str, Any] = {}


def json_lines(texts: list[str]) -> bytes:
    return "".join(json.dumps({"text": text}, ensure_ascii=False) + "\n" for text in texts).encode()


def rows(texts: list[str]) -> list[dict[str, Any]]:
    return [{"id": number, "text": text} for number, text in enumerate(texts)]


def sheet(texts: list[str]) -> bytes:
    # With no space before it, a text that starts with = would be a formula.
    return workbook(data=[["text"], *([f" {text}"] for text in texts)])


def small_files(texts: list[str]) -> Files:
    return {f"{number}.txt": text for number, text in enumerate(texts)}


def chats(texts: list[str]) -> str:
    roles = ["user", "assistant"] * 3
    made = (
        {"messages": [{"role": r, "content": t} for r, t in zip(roles, turns, strict=True)]}
        for turns in in_groups(texts, len(roles))
    )
    return "".join(json.dumps(row) + "\n" for row in made)


def pairs(texts: list[str]) -> Files:
    half = len(texts) // 2
    return {"a.en": "\n".join(texts[:half]), "a.de": "\n".join(texts[half : 2 * half])}


def site_page(texts: list[str]) -> str:
    menu = "".join(f'<li><a href="/{number}">Page {number}</a></li>' for number in range(30))
    return html(texts).replace("<body>", f"<body><nav><ul>{menu}</ul></nav>")


def each(suffix: str, write: Callable[[list[str]], bytes | str]) -> Callable[[list[str]], Files]:
    def files(texts: list[str]) -> Files:
        groups = divide(texts, len(texts) // SENTENCES_A_FILE + 1)
        return {f"{number}.{suffix}": write(group) for number, group in enumerate(groups)}

    return files


CASES = {
    "JSON Lines": Case(30, lambda texts: {"a.jsonl": json_lines(texts)}),
    "JSON Lines, gzip": Case(30, lambda texts: {"a.jsonl.gz": gzip.compress(json_lines(texts), 1)}),
    "JSON Lines, zstd": Case(
        30, lambda texts: {"a.jsonl.zst": pa.compress(json_lines(texts), "zstd", asbytes=True)}
    ),
    "JSON Lines, short": Case(15, lambda texts: {"a.jsonl": json_lines(texts)}, True),
    "JSON array": Case(30, lambda texts: {"a.json": json.dumps(rows(texts))}),
    "one text file": Case(30, lambda texts: {"a.txt": "\n".join(texts)}),
    "CSV": Case(30, lambda texts: {"a.csv": delimited(rows(texts), ",")}),
    "TSV": Case(15, lambda texts: {"a.tsv": delimited(rows(texts), "\t")}, True),
    "Parquet": Case(30, lambda texts: {"a.parquet": columnar(rows(texts), pq.ParquetWriter)}),
    "Arrow": Case(30, lambda texts: {"a.arrow": columnar(rows(texts), pa.ipc.new_stream)}),
    "zip": Case(10, lambda texts: {"a.zip": zipped(small_files(texts))}),
    "chats": Case(15, lambda texts: {"a.jsonl": chats(texts)}, True, {"kind": "chat"}),
    "aligned pairs": Case(15, pairs, True, {"kind": "pair", "field": ["en", "de"]}),
    "Excel": Case(2, lambda texts: {"a.xlsx": sheet(texts)}, True),
    "HTML": Case(1, each("html", site_page), True),
    "PDF": Case(1, each("pdf", lambda texts: pdf(list(map("\n".join, divide(texts, 12))))), True),
    "Word": Case(1, each("docx", word), True),
    "EPUB": Case(2, each("epub", lambda texts: epub(list(map(html, divide(texts, 5))))), True),
    "small files": Case(0, small_files, True),
}


def measure(name: str, corpus: Path, scale: float) -> Row:
    case = CASES[name]
    given = filter(str.isprintable, sentences(corpus)) if case.short else documents(corpus)
    texts = first(given, case.mb * scale) if case.mb else [*islice(given, int(SMALL_FILES * scale))]
    source = {"path": "data/raw/s", **case.settings}
    with scratch_project(sources={"s": source}, run={"workers": 1}) as project:
        for file, content in case.write(texts).items():
            project.write(f"s/{file}", content)
        timing = timed(sys.executable, "-m", "stages.ingest", "s", cwd=project.root)
        index = Sharded.read(project.root / INGESTED / "s")
        tables = (read_ingested(shard.under(project.root / INGESTED)) for shard in index.shards)
        sizes = (pc.binary_length(pc.list_flatten(table["texts"])) for table in tables)
        text_mb = sum(pc.sum(size).as_py() for size in sizes) / 1e6
        tally = index.ledger["ingest"]["s"]
        return {
            "work": name,
            "files": tally.notes["files"],
            "documents": tally.kept,
            "file MB": size_mb(project.root / "data/raw/s"),
            "text MB": text_mb,
            "seconds": timing.seconds,
            "text MB/s": text_mb / timing.seconds,
            "peak MB": timing.peak_mb,
        }


def main() -> None:
    given = corpus_arguments(__doc__, CASES).parse_args()
    for name in given.cases:
        save("readers", name, [measure(name, given.corpus, given.scale * n) for n in (1, 10)])


if __name__ == "__main__":
    main()
