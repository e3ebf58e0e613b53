"""Rebuilds after small changes to a large corpus; and time, memory and disk at ten times the data.

The corpus is a folder of JSON Lines with the field `text`. Each copy of it swaps a few letters, so
no text comes twice. The tokenizer is GPT-2's, because a fitted one changes with its data.
"""

import functools
import itertools
import os
from collections.abc import Iterator
from pathlib import Path

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from benchmarks.harness import Row, Timing, arguments, repro, save, scratch, scratch_project
from benchmarks.pipeline import gpt2_files
from benchmarks.race import Result, compare, count_of, theirs
from tests.project import Project
from tokenmill.arrays import utf8
from tokenmill.runner.keys import file_digest
from tokenmill.shards.folders import CLEANED
from tokenmill.shards.outputs import Sharded

SHAPES = ["many files", "one file", "short lines"]
SETTINGS = {
    "vocab": {"type": "pretrained", "name": "openai-community/gpt2"},
    "window": {"context_length": 1024},
}
# Letters that are in nearly every document, but in no JSON escape and not in the key "text".
# Swapping more would turn the text into something that tokenizes unlike prose.
SWAPS = [b"", *map(bytes, itertools.combinations(b"gpmwyvkh", 2))]
LINE_WORDS = 12


def variant(data: bytes, copy: int) -> bytes:
    return data.translate(bytes.maketrans(SWAPS[copy], SWAPS[copy][::-1]))


@functools.cache
def short_lines(file: Path) -> bytes:
    rows = msgspec.json.Decoder().decode_lines(file.read_bytes())
    texts = pc.replace_substring_regex(
        pa.array([row["text"] + "\n" for row in rows]),
        rf"((?:\S+ ){{{LINE_WORDS - 1}}}\S+) ",
        "\\1\n",
    )
    return utf8(texts)[0].tobytes()


def write_corpus(folder: Path, files: list[Path], copies: int, shape: str) -> None:
    folder.mkdir(parents=True)
    for copy, (n, file) in itertools.product(range(copies), enumerate(files)):
        name = "all" if shape == "one file" else f"{copy:02}-{n:04}"
        lines = shape == "short lines"
        with (folder / f"{name}.{'txt' if lines else 'jsonl'}").open("ab") as opened:
            opened.write(variant(short_lines(file) if lines else file.read_bytes(), copy))


def gigabytes(*folders: Path) -> float:
    """Hard links to one file count once."""
    statuses = (file.stat() for folder in folders for file in folder.rglob("*") if file.is_file())
    return sum({status.st_ino: status.st_size for status in statuses}.values()) / 1e9


def export_digests(project: Project) -> dict[Path, str]:
    files = (file for file in project.export.rglob("*") if file.is_file())
    return {file.relative_to(project.export): file_digest(file) for file in files}


def build(project: Project) -> Timing:
    os.sync()  # so that no run pays for writing out what came before it
    return repro(project)


def stage_rows(timing: Timing, size: float) -> Iterator[Row]:
    """Each stage's own time, up to its summary line, and then DVC's until the next one starts."""
    starts = [n for n, (_, line) in enumerate(timing.lines) if line.startswith("> python")]
    seconds = [second for second, _ in timing.lines]
    yield {
        "stage": "before the first",
        "own s a GB": None,
        "DVC's s a GB": seconds[starts[0]] / size,
    }
    for n, following in zip(starts, [*starts[1:], -1], strict=True):
        yield {
            "stage": timing.lines[n][1].split()[3].removeprefix("stages."),
            "own s a GB": (seconds[n + 1] - seconds[n]) / size,
            "DVC's s a GB": (seconds[following] - seconds[n + 1]) / size,
        }


def disk_rows(project: Project, size: float) -> Iterator[Row]:
    data = project.root / "data"
    outputs = [folder for folder in sorted(data.iterdir()) if folder.name != "memo"]
    parts = {f"data/{folder.name}": gigabytes(folder) for folder in outputs}
    parts["data/memo"] = gigabytes(data) - gigabytes(*outputs)
    parts[".dvc/cache"] = gigabytes(project.root / ".dvc/cache")
    for name, used in (parts | {"all": sum(parts.values())}).items():
        if used > size / 1000:
            yield {"folder": name, "GB for each GB of input": used / size}


def rebuild_rows(project: Project, raw: Path, cold: Timing, copies: int) -> Iterator[Row]:
    """The changes pile up, so one clean build at the end checks all three."""
    files = sorted(raw.iterdir())

    def row(change: str, timing: Timing) -> Row:
        share = 100 * timing.seconds / cold.seconds
        return {"change": change, "seconds": timing.seconds, "% of cold": share}

    yield row("none: a cold build", cold)
    wanted = gigabytes(raw) * 1e7
    for file in files:
        if wanted <= 0:
            break
        with file.open("rb") as opened:
            added = variant(b"".join(opened.readlines(int(wanted) + 1)), copies)
        wanted -= file.with_stem(f"{file.stem}-new").write_bytes(added)
    yield row("1% more, in new files", build(project))
    edited = files[len(files) // 2]
    edited.write_bytes(edited.read_bytes().replace(b" the ", b" the edited ", 1))
    yield row("one file edited", build(project))
    files[len(files) // 3].unlink()
    yield row("one file deleted", build(project))

    rebuilt = export_digests(project)
    with scratch_project(**project.params) as fresh:
        clean = build(fresh)
        same = export_digests(fresh) == rebuilt
    yield row("all three, built cold", clean) | {"same bytes as the rebuilds": same}


def fastest_peer(raw: Path) -> Result:
    """It runs first, as the minutes that it takes would let our outputs leave the file cache."""
    with scratch() as folder:
        ranks = gpt2_files(folder)[1]
        os.sync()
        return theirs("litdata_optimize", raw, ranks, "fork")


def measure(files: list[Path], copies: int, shape: str, in_depth: bool) -> Row:
    with scratch() as folder:
        write_corpus(raw := folder / "raw", files, copies, shape)
        size, unit = gigabytes(raw), "line" if shape == "short lines" else "document"
        sources = {"corpus": {"path": str(raw)}}
        they = fastest_peer(raw) if in_depth else None
        with scratch_project(sources=sources, clean={"unit": unit}, **SETTINGS) as project:
            cold = build(project)
            records = Sharded.read(project.root / CLEANED).ledger["clean"]["corpus"].kept
            if they:
                we = Result(cold, count_of(project, "tokens"))
                race = compare(f"GPT-2, {size:.1f} GB", "litdata, set to fork", raw, we, they)
                save("scale", "beside a peer", [race])
                save("scale", "stages", list(stage_rows(cold, size)))
                save("scale", "disk", list(disk_rows(project, size)))
                save("scale", "rebuilds", list(rebuild_rows(project, raw, cold, copies)))
    row = {"GB": size, "records": records, "seconds": cold.seconds}
    return row | {"seconds a GB": cold.seconds / size, "peak MB a process": cold.peak_mb}


def main() -> None:
    parser = arguments(__doc__, SHAPES)
    parser.add_argument("corpus", type=Path, help="a folder of .jsonl files")
    parser.add_argument("--copies", type=int, default=10, choices=range(2, len(SWAPS)), metavar="N")
    parser.add_argument("--files", type=int, help="use only the first few files, for a trial")
    options = parser.parse_args()
    files = sorted(options.corpus.glob("*.jsonl"))[: options.files]
    if not files:
        parser.error(f"{options.corpus} has no .jsonl file")
    for shape in options.cases:
        small = measure(files, 1, shape, in_depth=False)
        large = measure(files, options.copies, shape, in_depth=shape == "many files")
        save("scale", shape, [small, large])


if __name__ == "__main__":
    main()
