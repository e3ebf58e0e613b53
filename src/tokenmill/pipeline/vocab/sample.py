"""The text that a tokenizer is made from."""

from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa

from tokenmill.arrays import distinct_non_ascii, numbers, unlist, utf8
from tokenmill.format import TRAIN
from tokenmill.params import RunParams
from tokenmill.runner.jobs import Job, run_jobs
from tokenmill.shards.folders import ASSIGNED
from tokenmill.shards.outputs import Shard
from tokenmill.shards.records import RecordFiles, read_records, training_sizes
from tokenmill.shards.tables import read_column


def training_sample(
    shards: list[Shard], most_bytes: int, weights: dict[str, float], run: RunParams
) -> list[str]:
    """Up to `most_bytes` of training text, with an equal share of each of a source's shards."""
    training = [shard for shard in shards if shard.split == "train"]
    files = [RecordFiles.of(shard, ASSIGNED) for shard in training]
    sizes = run_jobs("measure", training_bytes, [Job((each,)) for each in files], run, memo=False)
    totals: Counter[str] = Counter()
    for shard, size in zip(training, sizes, strict=True):
        totals[shard.source] += size
    with_text = {name: total for name, total in totals.items() if total}
    passes = _passes(with_text, most_bytes, weights)
    jobs, copies = [], []  # each job's sample goes in so many times
    for shard, own, size in zip(training, files, sizes, strict=True):
        if size:
            # The whole shard goes in `repeats` times, and then `rest` bytes of it once more.
            repeats, rest = divmod(round(size * passes[shard.source]), size)
            for count, wanted in ((repeats, size), (1, rest)):
                if count and wanted:
                    jobs.append(Job((own, wanted)))
                    copies.append(count)
    samples = run_jobs("sample", sample_shard, jobs, run, memo=False)
    return [text for sample, count in zip(samples, copies, strict=True) for text in sample * count]


def _passes(sizes: dict[str, int], most_bytes: int, weights: dict[str, float]) -> dict[str, float]:
    """How many times each source's text goes into the sample.

    The sample is as large as it must be to hold all the text that has any weight, or `most_bytes`.

    >>> _passes({"a": 600, "b": 200}, 400, {})
    {'a': 0.5, 'b': 0.5}
    >>> _passes({"a": 600, "b": 200}, 9000, {"a": 1, "b": 1})
    {'a': 1.0, 'b': 3.0}
    """
    shares = {name: weights.get(name, size) for name, size in sizes.items()}
    for_all = max((sizes[name] / share for name, share in shares.items() if share), default=0)
    bytes_per_share = min(for_all, most_bytes / (sum(shares.values()) or 1))
    return {name: shares[name] / size * bytes_per_share for name, size in sizes.items()}


def alphabet(shards: list[Shard], run: RunParams) -> list[str]:
    """Every character of every split, in order."""
    jobs = [Job((RecordFiles.of(shard, ASSIGNED),)) for shard in shards]
    return sorted(set().union(*run_jobs("list characters", characters_in, jobs, run, memo=False)))


def characters_in(_: Path, files: RecordFiles) -> str:
    data = utf8(unlist(read_records(files)["texts"])[0])[0]
    present = numbers(pa.array(data).unique())
    return "".join(map(chr, [*present[present < 128], *distinct_non_ascii(data)]))


def training_bytes(_: Path, files: RecordFiles) -> int:
    return int(training_sizes(files)[1].sum())


def sample_shard(_: Path, files: RecordFiles, most_bytes: int) -> list[str]:
    """The texts of the records with the lowest hashes. The last record is truncated to fit."""
    rows, sizes = training_sizes(files)
    order = np.argsort(read_column(files.cleaned, "hash")[rows], kind="stable")
    fitting = np.searchsorted(np.cumsum(sizes[order]), most_bytes, "right")
    chosen = rows[order[: fitting + 1]]
    records = read_records(files, [TRAIN], chosen)
    by_hash = records["texts"].take(np.searchsorted(numbers(records["row"]), chosen))
    texts = unlist(by_hash[:fitting])[0].to_pylist()
    if room := most_bytes - sizes[order[:fitting]].sum():
        for text in by_hash[fitting].as_py():
            texts.append(text.encode()[:room].decode(errors="ignore"))
    return texts
