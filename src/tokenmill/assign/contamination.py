"""Find the training records that share a long run of words with text that must stay unseen."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from tokenmill.assign.table import SideTable, among, distinct
from tokenmill.base.arrays import Array, numbers, ranges, run_starts
from tokenmill.base.errors import InputError
from tokenmill.base.executor import Job, run_jobs, scratch_folder
from tokenmill.base.layout import CLEANED, INGESTED, Shard
from tokenmill.base.params import Params
from tokenmill.base.shards import read_cleaned, read_table, write_table
from tokenmill.base.words import BOILERPLATE, Words, blocks, joined_texts
from tokenmill.format import TEST, TRAIN, VALID

Selection = list[tuple[Shard, Array]]  # shards, each with a mask of its records


def like_benchmarks(table: SideTable, benchmarks: list[Shard], params: Params) -> Array:
    """A mask of the training records that share an n-gram with a `benchmark` source."""
    unseen = [
        (shard, np.ones(read_table(shard.under(CLEANED)).num_rows, bool)) for shard in benchmarks
    ]
    return _contaminated(table, "benchmarks", unseen, set(params.exported), params)


def like_held_out(table: SideTable, asked: set[str], params: Params) -> Array:
    """Those of the `asked` sources that share an n-gram with any source's valid or test."""
    held = np.isin(table.last_splits(), (VALID, TEST))
    unseen = [(shard, held[rows]) for shard, rows in table.each()]
    return _contaminated(table, "valid and test", unseen, asked, params)


def _contaminated(
    table: SideTable, label: str, unseen: Selection, sources: set[str], params: Params
) -> Array:
    found = np.zeros(len(table.split), bool)
    unseen = [(shard, mask) for shard, mask in unseen if mask.any()]
    if not unseen:
        return found

    def args(shard: Shard, mask: Array) -> tuple[Path, Path, bytes, int]:
        packed = np.packbits(mask).tobytes()
        return shard.under(CLEANED), shard.under(INGESTED), packed, params.clean.ngram_words

    training = [
        (shard, rows)
        for shard, rows in table.each()
        if shard.source in sources and (table.split[rows] == TRAIN).any()
    ]
    with scratch_folder() as scratch:
        paths = [shard.under(scratch) for shard, _ in unseen]
        jobs = [Job(args(*chosen), path) for chosen, path in zip(unseen, paths, strict=True)]
        run_jobs(f"n-grams of {label}", collect_ngrams, jobs, params.run, memo=False)
        ngrams = np.concatenate([numbers(read_table(path)["ngram"]).copy() for path in paths])
        ngrams.sort()
        write_table(known := scratch / "ngrams.arrow", pa.table({"ngram": ngrams}))
        del ngrams
        jobs = [Job((*args(shard, table.split[rows] == TRAIN), known)) for shard, rows in training]
        results = run_jobs(f"overlap with {label}", find_ngrams, jobs, params.run)
    for (_, rows), packed in zip(training, results, strict=True):
        found[rows] = _unpack(packed, rows.stop - rows.start)

    found = table.over_slices(np.logical_or, found)
    partly_held = found & (table.last_splits() != TRAIN)
    for shard, rows in table.each():
        for row in np.flatnonzero(partly_held[rows]):
            file = read_table(shard.under(CLEANED))["file"][row].as_py()
            raise InputError(
                f"source {shard.source}: decontamination drops whole records, but one in {file} is "
                "partly held out; set clean.unit to paragraph or line, or split.by to document"
            )
    return found


def collect_ngrams(folder: Path, cleaned: Path, ingested: Path, chosen: bytes, n: int) -> None:
    records = read_cleaned(cleaned, ingested)
    each = [ngrams for ngrams, *_ in _ngrams(records.filter(_unpack(chosen, len(records))), n)]
    write_table(folder / "ngrams", pa.table({"ngram": distinct(np.concatenate(each))}))


def find_ngrams(
    _: Path, cleaned: Path, ingested: Path, chosen: bytes, n: int, known: Path
) -> bytes:
    """Which of the chosen records have a part in a known n-gram, a bit for each record."""
    records, ordered = read_cleaned(cleaned, ingested), numbers(read_table(known)["ngram"])
    mask = _unpack(chosen, len(records))
    rows, found = np.flatnonzero(mask), np.zeros(len(records), bool)
    for ngrams, first, last in _ngrams(records.filter(mask), n):
        shared = among(ngrams, ordered)
        found[rows[ranges(first[shared], last[shared] - first[shared] + 1)]] = True
    return np.packbits(found).tobytes()


def _ngrams(records: pa.Table, n: int) -> Iterator[tuple[Array, Array, Array]]:
    """Hashes of n-grams, with the rows in which each starts and ends."""
    texts, documents = joined_texts(records, without=BOILERPLATE), numbers(records["document"])
    for block in blocks(texts):
        # An n-gram may run over several lines or paragraphs of a document, also past the block.
        beyond = documents[block.stop : block.stop + n] == documents[block.stop - 1]
        rows = slice(block.start, block.stop + int(beyond.sum()))
        words = Words(texts[rows])
        opens = np.append(run_starts(documents[rows]), True)
        for offsets in [words.offsets] if opens.all() else [words.offsets, words.offsets[opens]]:
            firsts, stops = words.ngrams(n, offsets)
            first, last = rows.start + words.owner[firsts], rows.start + words.owner[stops - 1]
            yield words.hash_runs(firsts, stops), first, last


def _unpack(packed: bytes, count: int) -> Array:
    return np.unpackbits(np.frombuffer(packed, np.uint8), count=count).view(bool)
