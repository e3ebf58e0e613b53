"""The two ends of docs/guides/crawl.md, beside datatrove's nearest steps.

- convert: `tokenmill convert` to each format, as a share of a cold `dvc repro` with GPT-2's
  tokenizer. The two together do what datatrove's MegatronDocumentTokenizer does.
- wet, warc: a cold `dvc repro ingest` of files that are packed as Common Crawl's are. Each page of
  the WARC files has a menu around its text, so that both tools call trafilatura.
"""

import gzip
import html
import sys
from pathlib import Path

from benchmarks.harness import (
    Row,
    Timing,
    peer,
    repro,
    save,
    scratch,
    scratch_project,
    timed,
)
from benchmarks.inputs import FILES, divide, documents, fetch_tokenizer, first, size_mb, write_rows
from benchmarks.race import corpus_arguments
from tests.ingest.crawls import record, response
from tokenmill.convert.formats import FORMATS
from tokenmill.shards.folders import INGESTED
from tokenmill.shards.outputs import Sharded

MEGABYTES = {"convert": 340, "wet": 340, "warc": 10}
MENU = "".join(f'<li><a href="/{n}">Section {n}</a></li>' for n in range(40))


def main() -> None:
    given = corpus_arguments(__doc__, MEGABYTES).parse_args()
    for case in given.cases:
        texts = first(documents(given.corpus), MEGABYTES[case] * given.scale)
        with scratch() as folder:
            rows = convert(texts, folder) if case == "convert" else read(case, texts, folder)
        save("convert", case, rows)


def row(step: str, timing: Timing) -> Row:
    figures = {"seconds": timing.seconds, "CPU seconds": timing.cpu_seconds}
    return {"step": step, **figures, "peak MB": timing.peak_mb}


def convert(texts: list[str], folder: Path) -> list[Row]:
    corpus = write_rows(folder / "corpus", texts)
    vocab, split = {"type": "pretrained", "name": "gpt2"}, {"valid": 0, "test": 0}
    with scratch_project(sources={"text": {"path": str(corpus)}}, vocab=vocab) as project:
        tokenizer = fetch_tokenizer("GPT-2", project.root / "data/tokenizers/gpt2")
        build = repro(project, split=split, window={"context_length": 1024})
        rows = [row("dvc repro", build) | {"MB": size_mb(corpus)}]
        for to in FORMATS:
            command = [sys.executable, "-m", "tokenmill.cli", "convert", "--to", to]
            timing = timed(*command, "--export", project.export, "--out", folder / to)
            share = 100 * timing.seconds / build.seconds
            rows.append(row(f"convert --to {to}", timing) | {"% of the build": share})
        theirs = peer("datatrove_crawl", "convert", corpus, tokenizer, cwd=folder)
    their_ids = b"".join(file.read_bytes() for file in sorted(folder.glob("out/*.bin")))
    same = their_ids == (folder / "megatron/train.bin").read_bytes()
    ours = build.seconds + rows[1]["seconds"]
    rows[1] |= {"times as fast, with the build": theirs.seconds / ours, "same ids": same}
    return [*rows, row("datatrove", theirs)]


def read(case: str, texts: list[str], folder: Path) -> list[Row]:
    (crawl := folder / "crawl").mkdir()
    for number, part in enumerate(divide(list(enumerate(texts)), FILES)):
        records = (page(case, f"https://example.org/{n}", text) for n, text in part)
        (crawl / f"{number}.{case}.gz").write_bytes(b"".join(gzip.compress(r, 1) for r in records))
    with scratch_project(sources={"web": {"path": str(crawl)}}) as project:
        ours = repro(project, "ingest")
        kept = Sharded.read(project.root / INGESTED / "web").ledger["ingest"]["web"].kept
    theirs = peer("datatrove_crawl", case, crawl, cwd=folder)
    their_kept = sum(file.read_bytes().count(b"\n") for file in folder.glob("out/*"))
    speed_up = {"packed MB": size_mb(crawl), "times as fast": theirs.seconds / ours.seconds}
    return [
        row("dvc repro ingest", ours) | {"pages": kept} | speed_up,
        row("datatrove", theirs) | {"pages": their_kept},
    ]


def page(case: str, url: str, text: str) -> bytes:
    id = {"Record_ID": f"<{url}>"}
    if case == "wet":
        return record("conversion", url, text.encode(), **id)
    article = "".join(f"<p>{html.escape(paragraph)}</p>" for paragraph in text.split("\n\n"))
    body = f"<html><body><nav><ul>{MENU}</ul></nav><article>{article}</article></body></html>"
    return response(url, body.encode(), Identified_Payload_Type="text/html", **id)


if __name__ == "__main__":
    main()
