"""Shuffled batches with no workers, beside each peer that offers the view, on the same tokens.

On text the loaders take turns, three times each, and each one's median counts. A turn is the best
of four rounds of a second.

`first batch` counts from opening the data, in the first turn. Ours includes decoding the cache
where it says `cold`.
"""

import contextlib
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.harness import Row, peer, repro, scratch_project, timed
from benchmarks.inputs import (
    documents,
    fetch_tokenizer,
    first,
    in_groups,
    sentences,
    size_mb,
    write_rows,
)
from benchmarks.kinds import TEMPLATE
from benchmarks.race import corpus_arguments, run_cases, use_tokenizer
from tests.project import NO_HOLDOUT
from tokenmill.loader import Corpus

CONTEXT = 1024
BATCH = 32
TURNS = 3
MB = 100  # of chats, of pairs, and of text to hide tokens in
STRIDE_1_MB, STRIDE_1_CONTEXT = 20, 8  # makemore holds every window in memory
DENOISING_CONTEXT, T5_TEXT = 512, 568  # span corruption turns the second into the first
TEXT_PEERS = ["litdata", "datasets", "nanoGPT"]
Tables = dict[str, list[Row]]
Report = dict[str, float]


@contextlib.contextmanager
def built(tokenizer: Path, sources: dict[str, Any], **window: Any) -> Iterator[Path]:
    with scratch_project(sources=sources, window=window, split=NO_HOLDOUT) as project:
        use_tokenizer(project, tokenizer)
        repro(project)
        yield project.export


def ours(export: Path, folder: Path, **options: Any) -> Report:
    words = export, folder / "cache", options
    return timed(sys.executable, "-m", "benchmarks.loader_run", *words).report


def row(work: str, name: str, we: Report, they: Report, tokens_a_row: float) -> Row:
    return {
        "work": work,
        "peer": name,
        "our M tokens/s": we["rows a second"] * tokens_a_row / 1e6,
        "its M tokens/s": they["rows a second"] * tokens_a_row / 1e6,
        "times as fast": we["rows a second"] / they["rows a second"],
        "our first batch, s": we["wait"],
        "its first batch, s": they["wait"],
    }


def write_tokens(export: Path, folder: Path) -> None:
    """Each source's tokens as a flat file, for the peers."""
    corpus = Corpus(export)
    for file in corpus.manifest.files:
        table = pq.read_table(export / file.path, columns=["input_ids", "overlap"])
        rows = zip(table["input_ids"], table["overlap"].to_pylist(), strict=True)
        with (folder / f"{corpus.sources.index(file.source)}.bin").open("ab") as flat:
            np.concatenate([ids.values.to_numpy()[overlap:] for ids, overlap in rows]).tofile(flat)


def medians(turn: Callable[[], list[Report]]) -> list[Report]:
    """Each loader's first report, with the median of its rates over all the turns."""
    return [
        own[0] | {"rows a second": median(report["rows a second"] for report in own)}
        for own in zip(*(turn() for _ in range(TURNS)), strict=True)
    ]


def race(work: str, export: Path, folder: Path, peers: list[str], **options: Any) -> list[Row]:
    context = options.get("context_length", Corpus(export).context_length)
    sources = len(options.get("weights", "1"))
    words = options["view"], options["batch_size"], context, sources
    we, *others = medians(
        lambda: (
            [ours(export, folder, **options)]
            + [peer("batches_text", name, *words, cwd=folder).report for name in peers]
        )
    )
    work = f"{work}, {options['batch_size']} × {context}"
    return [row(work, name, we, they, context) for name, they in zip(peers, others, strict=True)]


def text(options: Namespace, folder: Path) -> Tables:
    texts = first(documents(options.corpus), size_mb(options.corpus) * options.scale)
    sources = {"text": {"path": str(write_rows(folder / "text", texts))}}
    tokenizer = fetch_tokenizer("GPT-2", folder / "tokenizer")
    with built(tokenizer, sources, context_length=CONTEXT) as export:
        write_tokens(export, folder)
        run = partial(race, export=export, folder=folder, peers=TEXT_PEERS, batch_size=BATCH)
        rows = run("shifted, cold", view="shifted") + run("causal", view="causal")
        rows += run("shifted", view="shifted", batch_size=4)
        for length in (CONTEXT // 2, CONTEXT * 2):
            resized = {"context_length": length, "batch_size": BATCH * CONTEXT // length}
            rows += run("another length", view="shifted", **resized)
        rows += run("streaming", view="shifted", peers=["litdata"], streaming=True)
        we = ours(export, folder, view="shifted", batch_size=BATCH)
        limit = ours(export, folder, bare=str(folder / "0.bin"), batch_size=BATCH)
        work = f"shifted, {BATCH} × {CONTEXT}"
        return {"text": [*rows, row(work, "the limit: a bare gather", we, limit, CONTEXT)]}


def mixture(options: Namespace, folder: Path) -> Tables:
    texts = first(documents(options.corpus), 2 * MB * options.scale)
    halves = {name: write_rows(folder / name, texts[n::2]) for n, name in enumerate("ab")}
    sources = {name: {"path": str(path)} for name, path in halves.items()}
    tokenizer = fetch_tokenizer("GPT-2", folder / "tokenizer")
    with built(tokenizer, sources, context_length=CONTEXT) as export:
        write_tokens(export, folder)
        how = {"view": "shifted", "batch_size": BATCH, "weights": {"a": 3, "b": 1}}
        return {"mixture": race("mixture, cold", export, folder, TEXT_PEERS[:2], **how)}


def next_token(options: Namespace, folder: Path) -> Tables:
    texts = first(documents(options.corpus), STRIDE_1_MB * options.scale)
    sources = {"text": {"path": str(write_rows(folder / "text", texts))}}
    tokenizer = fetch_tokenizer("GPT-2", folder / "tokenizer")
    with built(tokenizer, sources, context_length=STRIDE_1_CONTEXT, stride=1) as export:
        write_tokens(export, folder)
        run = partial(
            race, "next_token", export, folder, ["nanoGPT", "makemore"], view="next_token"
        )
        return {"next_token": run(batch_size=BATCH) + run(batch_size=512)}


def denoising(view: str, model: str, name: str, options: Namespace, folder: Path) -> Tables:
    texts = first(documents(options.corpus), MB * options.scale)
    sources = {"text": {"path": str(write_rows(folder / "text", texts))}}
    tokenizer = fetch_tokenizer(model, folder / "tokenizer")
    with built(tokenizer, sources, context_length=DENOISING_CONTEXT) as export:
        write_tokens(export, folder)
        length = T5_TEXT if view == "span_corruption" else DENOISING_CONTEXT
        words = "batches_denoising", tokenizer, view, BATCH, length
        we, they = medians(
            lambda: [
                ours(export, folder, view=view, batch_size=BATCH),
                peer(*words, cwd=folder).report,
            ]
        )
    return {view: [row(f"{view}, cold, {BATCH} × {DENOISING_CONTEXT}", name, we, they, length)]}


def write_examples(export: Path, path: Path) -> float:
    """Our examples as a table for the peers. Returns their mean length."""

    def unpadded(values: Any, lengths: Any) -> pa.Array:
        real = values.numpy()[np.arange(values.shape[1]) < lengths.numpy()[:, None]]
        offsets = np.append(0, lengths.numpy().cumsum()).astype(np.int32)
        return pa.ListArray.from_arrays(offsets, real.astype(np.int32))

    tables = []
    for batch in Corpus(export).loader("train", 1024, shuffle=False, streaming=True, lengths=True):
        labels = unpadded(batch["labels"], batch.get("label_lengths", batch["lengths"]))
        ids = unpadded(batch["input_ids"], batch["lengths"])
        tables.append(pa.table({"input_ids": ids, "labels": labels}))
    pq.write_table(pa.concat_tables(tables), path)
    return tokens_a_window(export)


def tokens_a_window(export: Path) -> float:
    (source,) = Corpus(export).manifest.sources.values()
    return source.splits["train"].tokens / source.splits["train"].windows


def padded(kind: str, model: str, options: Namespace, folder: Path) -> Tables:
    texts = first(sentences(options.corpus), MB * options.scale)
    tokenizer = fetch_tokenizer(model, folder / "tokenizer")
    if kind == "pair":
        examples: list[Any] = [{"source": a, "target": b} for a, b in in_groups(texts, 2)]
        settings, collators = {"field": ["source", "target"]}, ["DataCollatorForSeq2Seq"]
    else:
        roles = ["user", "assistant"] * 3
        chats = in_groups(map(" ".join, in_groups(texts, 3)), len(roles))
        turns = (zip(roles, chat, strict=True) for chat in chats)
        examples = [{"messages": [{"role": r, "content": c} for r, c in chat]} for chat in turns]
        settings, collators = {}, ["DataCollatorForSeq2Seq", "TRL"]
        if "chat_template" not in (tokenizer / "tokenizer_config.json").read_text():
            (tokenizer / "chat_template.jinja").write_text(TEMPLATE)
    sources = {kind: {"path": str(write_rows(folder / kind, examples)), "kind": kind, **settings}}
    table, window = folder / "examples.parquet", {"context_length": 2048, "too_long": "drop"}

    def theirs(collator: str) -> Report:
        return peer("batches_padded", table, tokenizer, collator, BATCH, cwd=folder).report

    with built(tokenizer, sources, **window) as export:
        length, we = write_examples(export, table), ours(export, folder, batch_size=BATCH)
    work = f"padded {kind}s, {model}"
    rows = [row(f"{work}, cold", name, we, theirs(name), length) for name in collators]
    if kind == "chat":
        with built(tokenizer, sources, mode="pack", **window) as export:
            chats_a_row = tokens_a_window(export) / length
            we = ours(export, folder, batch_size=round(BATCH / chats_a_row))
        we["rows a second"] *= chats_a_row
        name = "DataCollatorWithFlattening"
        rows.append(row(f"packed chats, {model}, cold", name, we, theirs(name), length))
    return {work: rows}


CASES = {
    "text": text,
    "mixture": mixture,
    "next-token": next_token,
    "masked": partial(denoising, "masked", "BERT", "DataCollatorForLanguageModeling"),
    "span-corruption": partial(denoising, "span_corruption", "T5", "the usual T5 collator"),
    "chats-gpt2": partial(padded, "chat", "GPT-2"),
    "chats-smollm2": partial(padded, "chat", "SmolLM2"),
    "pairs-gpt2": partial(padded, "pair", "GPT-2"),
    "pairs-t5": partial(padded, "pair", "T5"),
}

if __name__ == "__main__":
    run_cases("loader", CASES, corpus_arguments(__doc__, CASES).parse_args())
