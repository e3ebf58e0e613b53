"""What each feature adds to a cold `dvc repro`, and how fast the loader then is.

Each is tried on a small and on a large corpus of paragraphs, with GPT-2's tokenizer. A build runs
once, and is compared with the first of its size, which uses no feature.
"""

import sys
from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.harness import Row, repro, scratch_project, timed
from benchmarks.inputs import documents, fetch_tokenizer, first, in_groups, size_mb, write_rows
from benchmarks.race import Case, corpus_arguments, run_cases, use_tokenizer

SIZES_MB = {"small": 2, "large": 60}
HOOKS = "MAPS = {'titled': lambda row: row | {'text': row['label'] + ': ' + row['text']}}\n"
SENTINELS = list(range(50_300, 50_400))  # beyond the vocabulary
MIX = {"a": 1, "b": 3}


class Feature(NamedTuple):
    source: dict[str, Any] = {}
    sections: dict[str, Any] = {}
    loaders: dict[str, dict[str, Any]] = {}  # the options of each loader to time, by name
    row: Callable[[str, str], dict[str, Any]] = lambda a, b: {"text": f"{a}\n\n{b}"}


def turns(*texts: str) -> list[dict[str, str]]:
    return [{"role": r, "content": t} for r, t in zip(("user", "assistant"), texts, strict=True)]


def reasoned(question: str, reply: str) -> dict[str, Any]:
    half = len(reply) // 2
    asked, answer = turns(question, reply[half:])
    return {"messages": [asked, answer | {"reasoning_content": reply[:half]}]}


SINGLE = {"window": {"too_long": "keep_start"}}
FEATURES = {
    "none": Feature(
        sections={"vocab": {"special": {"mask": "<mask>"}}},
        loaders={
            "causal": {},
            "streaming": {"streaming": True},
            "context_length": {"context_length": 256},
            "context_length, streaming": {"context_length": 256, "streaming": True},
            "subset": {"subset": 0.5},
            "weights": {"weights": MIX},
            "a schedule of weights": {"weights": {0: MIX, 100_000: {"a": 3, "b": 1}}},
            "keep_apart": {"keep_apart": True},
            "masked": {"view": "masked"},
            "span_corruption": {"view": "span_corruption", "sentinels": SENTINELS},
        },
    ),
    "where": Feature({"where": {"score": {"min": 1}, "label": {"matches": "^[a-z]"}}}),
    "map": Feature({"map": "titled"}),
    "boilerplate": Feature(sections={"clean": {"boilerplate": True}}),
    "languages": Feature(sections={"clean": {"languages": ["en", "ru", "ja", "zh"]}}),
    "mask": Feature(sections={"clean": {"mask": ["email", "phone", "ip"]}}),
    "dedup: exact": Feature(sections={"clean": {"dedup": "exact"}}),
    "dedup: near": Feature(sections={"clean": {"dedup": "near"}}),
    "contaminated: remove_lines": Feature(
        sections={"clean": {"decontaminate": True, "contaminated": "remove_lines"}}
    ),
    "specials_in_text": Feature(
        sections={"tokenize": {"specials_in_text": "tokens"}},
        row=lambda a, b: {"text": f"{a}<|endoftext|>{b}"},
    ),
    "keep, stratify": Feature(
        {"keep": {"label": "class", "tags": "multi_label"}},
        SINGLE | {"split": {"stratify": "label"}},
        {"classify": {"view": "classify", "labels": "tags"}},
    ),
    "joined pairs": Feature(
        {"kind": "pair", "field": ["a", "b"], "keep": ["score"]},
        SINGLE | {"tokenize": {"pairs": "joined"}},
        {"classify": {"labels": "score"}},
        lambda a, b: {"a": a, "b": b},
    ),
    "chats with kept text": Feature(
        {"kind": "chat", "field": "messages", "keep": {"label": "text"}},
        SINGLE,
        {"prompt": {"view": "prompt"}},
        lambda a, b: {"messages": turns(a, b)},
    ),
    "packed chats with reasoning": Feature(
        {"kind": "chat", "field": "messages"},
        {"window": {"too_long": "keep_start", "mode": "pack"}},
        {"causal": {}},
        reasoned,
    ),
    "preferences": Feature(
        {"kind": "preference", "ignore": ["label", "tags"]},
        SINGLE,
        {"preference": {}},
        lambda a, b: {"prompt": a, "chosen": b[: len(b) // 2], "rejected": b[len(b) // 2 :]},
    ),
}


def paragraphs(corpus: Path) -> Iterator[str]:
    for text in documents(corpus):
        yield from (part for part in text.split("\n\n") if 40 <= len(part) <= 1500)


def write_sources(folder: Path, texts: list[str], feature: Feature) -> dict[str, Any]:
    rows = [
        feature.row(*two) | {"label": "abcde"[n % 5], "score": n % 7, "tags": [n % 3, 3 + n % 11]}
        for n, two in enumerate(in_groups(texts, 2))
    ]
    paths = {name: write_rows(folder / name, rows[n::2], files=2) for n, name in enumerate(MIX)}
    return {name: {"path": str(path), **feature.source} for name, path in paths.items()}


def measure(size: str, options: Namespace, folder: Path) -> dict[str, list[Row]]:
    texts = first(paragraphs(options.corpus), SIZES_MB[size] * options.scale)
    tokenizer, builds, loaders = fetch_tokenizer("GPT-2", folder / "tokenizer"), [], []
    for number, (name, feature) in enumerate(FEATURES.items()):
        sources = write_sources(raw := folder / str(number), texts, feature)
        with scratch_project(sources=sources, window={"context_length": 1024}) as project:
            use_tokenizer(project, tokenizer)
            (project.root / "stages/hooks.py").write_text(HOOKS)
            timing = repro(project, **feature.sections)
            work = {"work": name, "MB": size_mb(raw)}
            plain = builds[0]["seconds"] if builds else timing.seconds
            figures = {"seconds": timing.seconds, "times as long": timing.seconds / plain}
            builds.append(work | figures | {"peak MB": round(timing.peak_mb)})
            for title, own in feature.loaders.items():
                given = {"batch_size": 32, "infinite": True, **own}
                words = "-m", "benchmarks.loader_run", project.export, folder / "cache", given
                report = timed(sys.executable, *words).report
                loaders.append(work | {"loader": title} | speed(report))
    return {f"builds, {size}": builds, f"loaders, {size}": loaders}


def speed(report: dict[str, float]) -> Row:
    return {"rows a second": report["rows a second"], "first batch, s": report["wait"]}


CASES: dict[str, Case] = {size: partial(measure, size) for size in SIZES_MB}

if __name__ == "__main__":
    run_cases("features", CASES, corpus_arguments(__doc__, CASES).parse_args())
