"""A cold `dvc repro` on text beside the recipes that people use today, and where its seconds go.

The cases from `tiny-documents` on try shapes of input other than prose.
"""

import contextlib
import re
import shutil
import sys
from argparse import Namespace
from functools import partial
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from benchmarks import inputs
from benchmarks.harness import HERE, ROOT, Row, Timing, peer, repro, scratch_project, timed
from benchmarks.inputs import documents, fetch_tokenizer, first, write_rows, write_texts
from benchmarks.race import (
    Case,
    Result,
    absolute,
    compare,
    corpus_arguments,
    exported,
    median_run,
    ours,
    run_cases,
    theirs,
    use_tokenizer,
)
from tests.project import NO_HOLDOUT
from tokenmill.params import RunParams, load_params
from tokenmill.pipeline.vocab.sample import training_sample
from tokenmill.shards.folders import ASSIGNED
from tokenmill.shards.outputs import Sharded

WINDOW = {"context_length": 1024}
MB = 100  # of the corpora that are cut from the given one, unless stated
TIKTOKEN_RECIPES = {
    "nanoGPT": ["nanogpt"],
    "litdata": ["litdata_optimize"],
    "litdata, set to fork": ["litdata_optimize", "fork"],
}
DVC_ALONE = "a limit: DVC alone"
Tables = dict[str, list[Row]]


def source(path: Path) -> dict[str, dict[str, str]]:
    return {"text": {"path": str(path)}}


def gpt2_files(folder: Path) -> tuple[Path, Path]:
    """GPT-2's tokenizer as a folder, and as tiktoken's ranks."""
    tokenizer, ranks = fetch_tokenizer("GPT-2", folder / "tokenizer"), folder / "ranks"
    peer("ranks", tokenizer / "tokenizer.json", ranks, cwd=folder)
    return tokenizer, ranks


def dvc_alone(tokenizer: Path | None, unit: str = "tokens", **sections: Any) -> Result:
    """The same run with stages that take no time: each only moves its finished output in."""

    def run() -> Result:
        with scratch_project(**sections) as done, scratch_project(**sections) as project:
            for each in (done, project) if tokenizer else ():
                use_tokenizer(each, tokenizer)
            repro(done)
            shutil.rmtree(done.root / ".dvc/cache")
            pipeline = YAML().load(project.root / "dvc.yaml")
            for listed in pipeline["stages"].values():
                stage = listed.get("do", listed)
                outputs = stage["outs"] + stage.get("metrics", [])
                stage["cmd"] = "mkdir -p data/ingested data/metrics data/export" + "".join(
                    f" && mv {done.root}/{path} {path}" for path in outputs
                )
            YAML().dump(pipeline, project.root / "dvc.yaml")
            return exported(project, repro(project), unit)

    return median_run(run)


def beside_tiktoken(work: str, corpus: Path, we: Result, ranks: Path) -> list[Row]:
    return [
        compare(work, name, corpus, we, theirs(script, corpus, ranks, *more))
        for name, (script, *more) in TIKTOKEN_RECIPES.items()
    ]


def gpt2(options: Namespace, folder: Path) -> Tables:
    corpus, (tokenizer, ranks) = options.corpus, gpt2_files(folder)
    sections = {"sources": source(corpus), "window": WINDOW}
    we = ours(tokenizer, **sections)

    def alone() -> Result:
        script = HERE / "peers/gigatoken_alone.py"
        timing = timed(sys.executable, script, corpus, tokenizer, cwd=folder)
        return Result(timing, timing.report["tokens"])

    limits = [
        compare("GPT-2", "a limit: gigatoken alone", corpus, we, median_run(alone)),
        compare("GPT-2", DVC_ALONE, corpus, we, dvc_alone(tokenizer, **sections)),
    ]
    return {
        "GPT-2": [*beside_tiktoken("GPT-2", corpus, we, ranks), *limits],
        "GPT-2, by stage": by_stage(we.timing),
        "GPT-2, the export": [
            {
                "tokens": we.count,
                "export MB": we.export_mb,
                "bytes a token": we.export_mb * 1e6 / we.count,
            }
        ],
    }


def by_stage(timing: Timing) -> list[Row]:
    """A stage runs from DVC's echo of its command to its summary line. The rest is DVC's."""
    seconds: dict[str, float] = {}
    stage, start = None, 0.0
    for at, line in timing.lines:
        if command := re.match(r"> python -m stages\.(\w+)", line):
            stage, start = command[1], at
        elif stage and line.startswith(stage):
            seconds[stage], start = seconds.get(stage, 0) + at - start, at
    seconds["DVC: start-up, hashing, copying"] = timing.seconds - sum(seconds.values())
    return [
        {"stage": name, "seconds": spent, "share": f"{spent / timing.seconds:.0%}"}
        for name, spent in seconds.items()
    ]


def datatrove(options: Namespace, folder: Path) -> Tables:
    corpus, tokenizer = options.corpus, fetch_tokenizer("GPT-2", folder / "tokenizer")
    we = ours(tokenizer, sources=source(corpus), window=WINDOW)
    they = theirs("datatrove_tokenize", corpus, tokenizer)
    return {"GPT-2, datatrove": [compare("GPT-2", "datatrove", corpus, we, they)]}


def run_clm(options: Namespace, folder: Path) -> Tables:
    """Cold at 1024, then at three new lengths with all that each side has kept: the median one."""
    corpus, tokenizer = options.corpus, fetch_tokenizer("GPT-2", folder / "tokenizer")
    sections, caches = {"sources": source(corpus), "window": WINDOW}, []

    def beside(work: str, we: Result, length: int) -> Row:
        timing = peer("run_clm", corpus, tokenizer, length, cwd=folder)
        caches.append(timing.report["cache"])
        they = Result(timing, timing.report["tokens"])
        # The recipe drops the tail of each batch of documents.
        return compare(work, "run_clm", corpus, we, they, tolerance=0.01)

    cold, rows = beside("GPT-2", ours(tokenizer, **sections), WINDOW["context_length"]), []
    with scratch_project(**sections) as project:
        use_tokenizer(project, tokenizer)
        repro(project)
        for length in (512, 256, 2048):
            we = exported(project, repro(project, window={"context_length": length}))
            rows.append(beside("a new context length", we, length))
        back, idle = repro(project, window=WINDOW), repro(project)
    if any(cache != caches[0] for cache in caches):
        raise RuntimeError("run_clm's recipe missed its cache, so its later times are unfair")
    waits = [wait("the corpus, an earlier length", back), wait("the corpus, nothing to do", idle)]
    middle = sorted(rows, key=lambda row: row["times as fast"])[1]
    return {"GPT-2, run_clm": [cold, middle], "reruns": waits}


def sample(options: Namespace, folder: Path) -> Tables:
    with scratch_project(sources=source(ROOT / "data/raw/stories")) as project:
        cold, idle = repro(project), repro(project)
    return {"the sample": [wait("the sample, cold", cold), wait("the sample, nothing to do", idle)]}


def wait(what: str, timing: Timing) -> Row:
    return {"`dvc repro` on": what, "seconds": timing.seconds}


def fitted(options: Namespace, folder: Path) -> Tables:
    """The peers fit with `tokenizers` on the very texts that we fit on, then use tiktoken."""
    corpus, work = options.corpus, "a fitted BPE"
    with scratch_project(sources=source(corpus)) as project, contextlib.chdir(project.root):
        repro(project, "assign")
        vocab = load_params().vocab
        shards = Sharded.read(ASSIGNED).shards
        texts = training_sample(shards, vocab.sample_bytes, vocab.weights, RunParams())
    (texts_file,) = write_rows(folder / "sample", texts, files=1).iterdir()
    we = ours(None, sources=source(corpus), window=WINDOW)
    fit = peer("fit_bpe", texts_file, vocab.size, folder / "ranks", cwd=folder)
    rows = []
    for name, (script, *more) in TIKTOKEN_RECIPES.items():
        they = theirs(script, corpus, folder / "ranks", *more)
        seconds, peak = fit.seconds + they.timing.seconds, max(fit.peak_mb, they.timing.peak_mb)
        # The two vocabularies number their tokens differently, so only counts can be compared.
        both = Result(
            Timing(seconds, fit.cpu_seconds + they.timing.cpu_seconds, peak, []), they.count
        )
        rows.append(compare(work, name, corpus, we, both, tolerance=0.01))
    return {work: rows}


def multilingual(options: Namespace, folder: Path) -> Tables:
    if not options.multilingual:
        print("multilingual: skipped, since it needs --multilingual")
        return {}
    corpus, work, (tokenizer, ranks) = options.multilingual, "multilingual", gpt2_files(folder)
    sections = {"sources": source(corpus), "window": WINDOW}
    we, limit = ours(tokenizer, **sections), dvc_alone(tokenizer, **sections)
    rows = beside_tiktoken(work, corpus, we, ranks)
    return {work: [*rows, compare(work, DVC_ALONE, corpus, we, limit)]}


def pretrained(model: str, options: Namespace, folder: Path) -> Tables:
    corpus, tokenizer = options.corpus, fetch_tokenizer(model, folder / "tokenizer")
    we = ours(tokenizer, sources=source(corpus), window=WINDOW)
    they = theirs("datasets_map", corpus, tokenizer, "text")
    return {model: [compare(model, "datasets.map", corpus, we, they)]}


def characters(options: Namespace, folder: Path) -> Tables:
    """The whole corpus as one text file, the last tenth held out."""
    texts = first(documents(options.corpus), float("inf"))
    corpus = write_texts(folder / "corpus", ["\n\n".join(texts)])
    split = {"valid": 0.1, "test": 0, "by": "position"}
    settings: dict[str, Any] = {
        "vocab": {"type": "char"},
        "tokenize": {"eos": False},
        "split": split,
    }
    we = ours(None, sources=source(corpus), window=WINDOW, **settings)
    they = theirs("nanogpt_characters", corpus)
    return {"characters": [compare("characters", "nanoGPT", corpus, we, they)]}


def slide(options: Namespace, folder: Path) -> Tables:
    """A sentence a line, and one example for each character, from the 8 before it."""
    lines = first(inputs.sentences(options.corpus), 20 * options.scale)
    corpus, work = write_texts(folder / "corpus", ["\n".join(lines) + "\n"]), "slide at stride 1"
    window = {"context_length": 8, "mode": "slide", "stride": 1, "lead_in": True}
    settings: dict[str, Any] = {
        "clean": {"unit": "line"},
        "vocab": {"type": "char"},
        "window": window,
    }
    we = ours(None, "targets", sources=source(corpus), **settings)
    they = theirs("window_loop", corpus, 8, unit="windows")
    limit = dvc_alone(None, "targets", sources=source(corpus), **settings)
    others = {"a plain loop": they, DVC_ALONE: limit}
    return {work: [compare(work, name, corpus, we, other) for name, other in others.items()]}


def untuned(work: str, corpus: Path, folder: Path, limit: bool = False, **sections: Any) -> Tables:
    tokenizer, ranks = gpt2_files(folder)
    sections = {"sources": source(corpus), "window": WINDOW} | sections
    we, others = ours(tokenizer, **sections), {"nanoGPT": theirs("nanogpt", corpus, ranks)}
    if limit:
        others[DVC_ALONE] = dvc_alone(tokenizer, **sections)
    return {work: [compare(work, name, corpus, we, other) for name, other in others.items()]}


def tiny_documents(options: Namespace, folder: Path) -> Tables:
    texts = first(inputs.sentences(options.corpus), MB / 2 * options.scale)
    return untuned("a sentence a document", write_rows(folder / "corpus", texts), folder)


def huge_documents(options: Namespace, folder: Path) -> Tables:
    parts = inputs.divide(first(documents(options.corpus), MB * options.scale), 4)
    corpus = write_texts(folder / "corpus", map("\n\n".join, parts))
    # With no split by position, ids can be compared document by document.
    return untuned("4 huge documents", corpus, folder, split=NO_HOLDOUT)


def code(options: Namespace, folder: Path) -> Tables:
    texts = first(inputs.source_code(), MB * options.scale)
    return untuned("source code", write_rows(folder / "corpus", texts), folder)


def many_sources(options: Namespace, folder: Path) -> Tables:
    """The peer has no notion of a source, and reads the same files as one."""
    texts = first(documents(options.corpus), MB * options.scale)
    corpus = write_rows(folder / "corpus", texts, files=32)
    sources = {f"source{file.stem}": {"path": str(file)} for file in sorted(corpus.iterdir())}
    return untuned("32 sources", corpus, folder, limit=True, sources=sources, split=NO_HOLDOUT)


CASES: dict[str, Case] = {
    "gpt2": gpt2,
    "run-clm": run_clm,
    "datatrove": datatrove,
    "fitted": fitted,
    "multilingual": multilingual,
    **{model.lower(): partial(pretrained, model) for model in ("BERT", "T5", "SmolLM2")},
    "characters": characters,
    "slide": slide,
    "sample": sample,
    "tiny-documents": tiny_documents,
    "huge-documents": huge_documents,
    "code": code,
    "many-sources": many_sources,
}

if __name__ == "__main__":
    parser = corpus_arguments(__doc__, CASES)
    parser.add_argument("--multilingual", type=absolute, help="a second corpus, in other scripts")
    run_cases("pipeline", CASES, parser.parse_args())
