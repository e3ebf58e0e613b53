"""The loader on many ranks, on exports of 12 copies of a corpus: a billion tokens for 340 MB.

`bytes` runs one epoch on each rank in turn, and counts all that the rank and its workers read, the
manifest and the tokenizer too. A share is the export's size divided by the ranks. `step` is the CPU
time of all of a rank's threads. `spread` counts the tenths of the corpus that a batch draws on.

`s3` needs MinIO's server, which it runs on loopback. One rank of 8 reads its part of one epoch,
with no workers and an empty cache, timed from opening the data. The median of three counts.
"""

import contextlib
import os
import shutil
import socket
import subprocess
import sys
import time
from argparse import Namespace
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from statistics import mean
from typing import Any

import fsspec

from benchmarks.harness import Row, Timing, peer, repro, scratch, scratch_project, timed
from benchmarks.inputs import fetch_tokenizer
from benchmarks.loader import BATCH, CONTEXT, TURNS, Tables, write_tokens
from benchmarks.race import absolute, corpus_arguments, run_cases, use_tokenizer
from benchmarks.scale import write_corpus
from tests.project import NO_HOLDOUT
from tokenmill.loader import Corpus

COPIES = 12
ONE, THREE, TWELVE = "one source", "three sources", "twelve sources"
FILES: dict[str, dict[str, Any]] = {
    ONE: {"text": "*"},
    THREE: {"a": "0[0-6]-*", "b": ["0[7-9]-*", "10-*"], "c": "11-*"},
    TWELVE: {f"copy{n}": f"{n:02}-*" for n in range(COPIES)},
}
ANNEALED = {0: {"a": 8, "b": 3, "c": 1}, 1500: {"a": 5, "b": 6, "c": 1}}
S3_CLIENTS = ["s3fs", "obstore"]  # ours, through fsspec. litdata and Zephon use obstore.
S3_PEERS = ["litdata", "streaming", "zephon"]


def export_of(name: str, options: Namespace) -> Path:
    """Built on first use. The copies come one after another, so the data is sorted."""
    export = options.exports / name.replace(" ", "-")
    if not export.exists():
        files = sorted(options.corpus.iterdir())
        files = files[: max(round(len(files) * options.scale), 1)]
        with scratch() as folder:
            write_corpus(folder / "text", files, COPIES, "many files")
            sources = {
                n: {"path": str(folder / "text"), "files": f} for n, f in FILES[name].items()
            }
            window = {"context_length": CONTEXT}
            with scratch_project(sources=sources, window=window, split=NO_HOLDOUT) as project:
                use_tokenizer(project, fetch_tokenizer("GPT-2", folder / "tokenizer"))
                repro(project)
                shutil.copytree(project.export, export)
    return export


def ours(job: str, export: object, env: dict[str, str] | None = None, **options: Any) -> Timing:
    words = job, export, options
    return timed(sys.executable, "-m", "benchmarks.loader_ranks_run", *words, env=env)


def described(name: str, settings: dict[str, Any]) -> str:
    words = ("a schedule" if v is ANNEALED else f"{key}={v}" for key, v in settings.items())
    return ", ".join([name, *words])


def bytes_read(options: Namespace, folder: Path) -> Tables:
    rows = []
    for name, settings, world_sizes in [
        (ONE, {}, (1, 8, 64)),
        (ONE, {"batch_size": 8}, (8, 24, 64)),
        (ONE, {"batch_size": 8, "num_workers": 2}, (8, 64)),
        (ONE, {"batch_size": 8, "keep_apart": True}, (8,)),
        (ONE, {"batch_size": 16, "context_length": 512}, (8, 64)),
        (ONE, {"batch_size": 4, "context_length": 2048}, (8, 64)),
        (ONE, {"batch_size": 8, "by_length": True}, (8,)),
        (THREE, {}, (1, 8, 64)),
        (THREE, {"batch_size": 8}, (8, 64)),
        (THREE, {"batch_size": 8, "num_workers": 2}, (8, 64)),
        (THREE, {"batch_size": 8, "weights": ANNEALED}, (64,)),
        (THREE, {"batch_size": 16, "context_length": 512}, (8, 64)),
        (TWELVE, {}, (8, 64)),
        (TWELVE, {"batch_size": 8}, (1, 8, 64)),
        (TWELVE, {"batch_size": 8, "num_workers": 2}, (64,)),
        (TWELVE, {"batch_size": 64}, (1,)),
    ]:
        for ranks in world_sizes:
            run = ours("bytes", export_of(name, options), world_size=ranks, **settings)
            shares = run.report["shares"]
            counts = {"shares, mean": mean(shares), "shares, most": max(shares)}
            work = {"work": described(name, settings), "ranks": ranks}
            rows.append(work | counts | {"peak MB": round(run.peak_mb)})
    return {"bytes": rows}


def step(options: Namespace, folder: Path) -> Tables:
    rows = []
    for name, settings in [
        (ONE, {}),
        (ONE, {"streaming": True}),
        (ONE, {"streaming": True, "lanes": 1024}),
        (THREE, {}),
        (THREE, {"streaming": True}),
        (TWELVE, {"streaming": True}),
    ]:
        row: Row = {"work": described(name, settings) + "; ms a step at 1,024 ranks"}
        for size in (1, 8, 32):
            env, export = {"TOKENMILL_CACHE": str(folder)}, export_of(name, options)
            run = ours("step", export, env, world_size=1024, batch_size=size, **settings)
            row[f"batch of {size}"] = run.report["ms"]
        rows.append(row)
    return {"step": rows}


def spread(options: Namespace, folder: Path) -> Tables:
    corpus, rows = Corpus(export_of(ONE, options), cache_dir=folder), []
    for settings in ({"streaming": True, "lanes": 1}, {"streaming": True}, {"streaming": False}):
        loader = corpus.loader("train", BATCH, index=True, **settings)
        tenths = [
            len(set((10 * b["index"] // len(loader.dataset)).tolist()))
            for b in islice(loader, 9000)
        ]
        rows.append({"work": described(f"batch of {BATCH}", settings), "tenths": mean(tenths)})
    return {"spread": rows}


@contextlib.contextmanager
def s3_server(program: str, folder: Path) -> Iterator[dict[str, str]]:
    """Yield the environment with which every client uses this server, and asks no other host."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = free.getsockname()
    url, key = "http://{}:{}".format(*address), "benchmark"
    own = {"MINIO_ROOT_USER": key, "MINIO_ROOT_PASSWORD": key}
    own |= {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off", "HOME": str(folder)}
    command = [program, "server", "--quiet", "--address", url[7:], folder / "s3"]
    with subprocess.Popen(command, env=os.environ | own) as server:
        try:
            while server.poll() is None:
                with contextlib.suppress(OSError), socket.create_connection(address):
                    break
                time.sleep(0.1)
            yield {
                **dict.fromkeys(["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"], key),
                **dict.fromkeys(["AWS_ENDPOINT_URL", "S3_ENDPOINT_URL"], url),
                **dict.fromkeys(["AWS_REGION", "AWS_DEFAULT_REGION"], "us-east-1"),
                **dict.fromkeys(["AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"], os.devnull),
                **dict.fromkeys(["no_proxy", "NO_PROXY"], "127.0.0.1"),
                "AWS_ALLOW_HTTP": "true",
                "AWS_EC2_METADATA_DISABLED": "true",
            }
        finally:
            server.terminate()


def s3(options: Namespace, folder: Path) -> Tables:
    export = export_of(ONE, options)
    write_tokens(export, folder)
    with s3_server(options.minio, folder) as env:
        peer("batches_s3", "prepare", BATCH, CONTEXT, cwd=folder, env=env)
        key, url = env["AWS_ACCESS_KEY_ID"], env["AWS_ENDPOINT_URL"]
        bucket = fsspec.filesystem("s3", key=key, secret=key, endpoint_url=url)
        bucket.mkdir("data")
        for name, local in {
            "export": export,
            "litdata": folder / "litdata",
            "mds": folder / "mds",
        }.items():
            bucket.put(str(local), f"data/{name}", recursive=True)

        def turn() -> list[Timing]:
            os.sync()
            how = {"batch_size": BATCH, "view": "shifted", "world_size": 8}
            runs = [ours(client, "s3://data/export", env, **how) for client in S3_CLIENTS]
            for name in S3_PEERS:
                with scratch() as cache:
                    runs.append(peer("batches_s3", name, BATCH, CONTEXT, cwd=cache, env=env))
            return runs

        turns = zip(*(turn() for _ in range(TURNS)), strict=True)
        medians = [
            sorted(runs, key=lambda run: run.report["rows a second"])[TURNS // 2] for runs in turns
        ]
    names = [f"tokenmill, {client}" for client in S3_CLIENTS] + S3_PEERS
    rates = [run.report["rows a second"] * CONTEXT / 1e6 for run in medians]
    rows = [
        {
            "work": f"one rank of 8 from S3, {BATCH} × {CONTEXT}",
            "loader": name,
            "M tokens": run.report["rows"] * CONTEXT / 1e6,
            "M tokens/s": rate,
            "times litdata's": rate / rates[len(S3_CLIENTS)],
            "first batch, s": run.report["wait"],
            "peak MB": round(run.peak_mb),
        }
        for name, run, rate in zip(names, medians, rates, strict=True)
    ]
    return {"s3": rows}


CASES = {"bytes": bytes_read, "step": step, "spread": spread, "s3": s3}

if __name__ == "__main__":
    parser = corpus_arguments(__doc__, CASES)
    parser.add_argument("--exports", type=absolute, help="a folder to keep the exports in")
    parser.add_argument("--minio", default="minio", help="the server's program")
    given = parser.parse_args()
    with scratch() as temporary:
        given.exports = given.exports or temporary
        run_cases("loader_ranks", CASES, given)
