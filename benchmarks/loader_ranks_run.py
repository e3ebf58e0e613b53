"""One measurement for loader_ranks.py, in a process of its own. Arguments: JOB EXPORT OPTIONS."""

import ast
import json
import multiprocessing
import sys
import time
from itertools import islice

import fsspec
import obstore.fsspec

from benchmarks.peers.batch_clock import clock_epoch
from tokenmill.loader import Corpus
from tokenmill.loader.storage.export import Export

job, export, options = sys.argv[1], sys.argv[2], ast.literal_eval(sys.argv[3])
STEPS = 3000


def count_bytes() -> None:
    read, total = Export._read, multiprocessing.Value("q")  # which forked workers share

    def counted(*arguments: object) -> bytes:
        data = read(*arguments)
        with total.get_lock():
            total.value += len(data)
        return data

    Export._read, shares, ranks = counted, [], options["world_size"]
    forked = {"multiprocessing_context": "fork"} if "num_workers" in options else {}
    for rank in range(ranks):
        total.value, corpus = 0, Corpus(export)
        loader = corpus.loader("train", streaming=True, rank=rank, **options, **forked)
        assert sum(1 for _ in loader) == len(loader)
        shares.append(total.value * ranks / sum(file.size for file in corpus.manifest.files))
    print(json.dumps({"shares": shares}))


def time_steps() -> None:
    batches = iter(Corpus(export).loader("train", infinite=True, rank=300, **options))
    next(batches)
    start = time.process_time()
    count = sum(1 for _ in islice(batches, STEPS))
    print(json.dumps({"ms": (time.process_time() - start) / count * 1e3}))


def time_epoch() -> None:
    if job == "obstore":
        obstore.fsspec.register("s3")
    fsspec.get_filesystem_class("s3")  # no loader's imports are timed
    clock_epoch(lambda: Corpus(export).loader("train", streaming=True, rank=0, **options))


{"bytes": count_bytes, "step": time_steps, "s3fs": time_epoch, "obstore": time_epoch}[job]()
