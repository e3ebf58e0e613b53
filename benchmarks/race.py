"""Time a cold `dvc repro` and a peer's script on the same files, and check that they agree."""

import argparse
import shutil
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import xxhash

from benchmarks.harness import Row, Timing, arguments, peer, repro, save, scratch, scratch_project
from benchmarks.inputs import size_mb
from tests.project import Project

MOST_RUNS = 3
ENOUGH_SECONDS = 15


@dataclass(frozen=True)
class Result:
    timing: Timing
    count: int  # of tokens or windows
    digests: Counter[int] | None = None  # of each document's ids, where the output shows them
    export_mb: float = 0


def median_run(run: Callable[[], Result]) -> Result:
    """Run a few times, or until that has taken long enough. Of two runs, the faster counts."""
    results = [run()]
    while len(results) < MOST_RUNS and sum(r.timing.seconds for r in results) < ENOUGH_SECONDS:
        results.append(run())
    return sorted(results, key=lambda result: result.timing.seconds)[(len(results) - 1) // 2]


def ours(tokenizer: Path | None, unit: str = "tokens", **sections: Mapping[str, Any]) -> Result:
    """A cold `dvc repro`, in a new project each time."""

    def run() -> Result:
        with scratch_project(**sections) as project:
            if tokenizer:
                use_tokenizer(project, tokenizer)
            return exported(project, repro(project), unit)

    return median_run(run)


def use_tokenizer(project: Project, tokenizer: Path) -> None:
    shutil.copytree(tokenizer, project.root / "data/tokenizers/local")
    project.set(vocab={"type": "pretrained", "name": "local"})


def count_of(project: Project, unit: str) -> int:
    sources = project.manifest["sources"].values()
    return sum(split[unit] for source in sources for split in source["splits"].values())


def exported(project: Project, timing: Timing, unit: str = "tokens") -> Result:
    comparable = project.params["vocab"]["type"] == "pretrained"
    digests = Counter(_our_documents(project)) if comparable else None
    return Result(timing, count_of(project, unit), digests, size_mb(project.export))


def theirs(script: str, *words: object, unit: str = "tokens") -> Result:
    """A peer's script, with empty caches each time."""

    def run() -> Result:
        with scratch() as folder:
            timing = peer(script, *words, cwd=folder)
            files = [folder / name for name in timing.report.get("files", [])]
            digests = Counter(digest for file in files for digest in _peer_documents(file))
            return Result(timing, timing.report[unit], digests or None)

    return median_run(run)


def compare(
    work: str, name: str, corpus: Path, we: Result, they: Result, tolerance: float = 0.001
) -> Row:
    """A line of the table. It is an error if the two sides did not do the same job."""
    if abs(we.count - they.count) > tolerance * they.count:
        raise RuntimeError(f"{work}: tokenmill counts {we.count:,} and {name} {they.count:,}")
    check = "same count" if we.count == they.count else f"count {we.count - they.count:+,}"
    if we.digests and they.digests:
        differing, total = (they.digests - we.digests).total(), they.digests.total()
        check = f"{check}; {differing:,} of {total:,} documents differ" if differing else "same ids"
    return {
        "work": work,
        "MB": round(size_mb(corpus)),
        "peer": name,
        "our seconds": we.timing.seconds,
        "its seconds": they.timing.seconds,
        "times as fast": they.timing.seconds / we.timing.seconds,
        "our peak MB": round(we.timing.peak_mb),
        "its peak MB": round(they.timing.peak_mb),
        "output": check,
    }


Case = Callable[[argparse.Namespace, Path], Mapping[str, list[Row]]]


def absolute(path: str) -> Path:
    return Path(path).absolute()


def corpus_arguments(description: str | None, cases: Iterable[str]) -> argparse.ArgumentParser:
    parser = arguments(description, list(cases))
    parser.add_argument("corpus", type=absolute, help="a folder of JSON Lines with a field `text`")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the size of cut corpora")
    return parser


def run_cases(benchmark: str, cases: Mapping[str, Case], options: argparse.Namespace) -> None:
    """Give each chosen case the options and an empty folder, and save its tables."""
    failed = []
    for case in options.cases:
        try:
            with scratch() as folder:
                for title, rows in cases[case](options, folder).items():
                    save(benchmark, title, rows)
        except RuntimeError as error:  # a long run goes on to its other cases
            print(f"\n{case}: {error}", file=sys.stderr)
            failed.append(case)
    if failed:
        sys.exit(f"these cases failed, and saved nothing: {' '.join(failed)}")


def _our_documents(project: Project) -> Iterator[int]:
    manifest = project.manifest
    streams: dict[tuple[str, str], list[np.ndarray]] = {}  # a huge document spans several files
    for file in manifest["files"]:
        table = pq.read_table(project.export / file["path"], columns=["input_ids", "overlap"])
        rows = zip(_rows(table["input_ids"]), table["overlap"].to_pylist(), strict=True)
        pieces = streams.setdefault((file["source"], file["split"]), [])
        pieces += [ids[overlap:] for ids, overlap in rows]
    for (source, _), pieces in streams.items():
        if manifest["sources"][source]["mode"] == "single":
            yield from map(_digest, pieces)
        else:
            yield from _cut_after_end_tokens(np.concatenate(pieces))


def _peer_documents(file: Path) -> Iterator[int]:
    if file.suffix != ".arrow":
        return _cut_after_end_tokens(np.fromfile(file, np.uint16))
    columns = pa.ipc.open_stream(file).read_all().columns  # a pair has one for each side
    return (_digest(np.concatenate(sides)) for sides in zip(*map(_rows, columns), strict=True))


def _rows(column: pa.ChunkedArray) -> list[np.ndarray]:
    lists = column.combine_chunks()
    return _cut(lists.flatten().to_numpy(), lists.offsets.to_numpy()[1:])


def _cut_after_end_tokens(ids: np.ndarray) -> Iterator[int]:
    return map(_digest, _cut(ids, np.flatnonzero(ids == ids[-1]) + 1))


def _cut(ids: np.ndarray, ends: np.ndarray) -> list[np.ndarray]:
    borders = ends.tolist()
    return [ids[start:end] for start, end in zip([0, *borders], borders, strict=False)]


def _digest(ids: np.ndarray) -> int:
    return xxhash.xxh3_64_intdigest(ids.astype(np.uint32).tobytes())
