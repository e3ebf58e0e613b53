"""Find the original of each copy, in jobs that each need a bounded amount of memory.

A record has one hash for exact copies, or one for each band of its signature for near copies. Of
the records that have a hash, the best is the first of those with the lowest rank.

1. A job for each batch of shards finds the batch's best record for each hash. So a text that comes
   a billion times goes on to the next step only once for each batch.
2. A job for each partition, which is a range of hashes, finds the best among those of all batches.
3. A job for each batch looks up the best record for each of its own. For near copies it also
   compares their signatures, as unlike texts may have a band in common.

The jobs pass NumPy files through a scratch folder, and map only the parts that they need. They do
not use the memo, as any new record changes the input of every job of the last two steps.
"""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import msgspec
import numpy as np

from tokenmill.arrays import Array, mix, offsets_of, places_by_value, run_starts
from tokenmill.params import Params
from tokenmill.pipeline.assign.columns import ShardColumns
from tokenmill.pipeline.assign.table import SplitTable
from tokenmill.pipeline.hashing.minhash import SIGNATURE_BYTES, SIGNATURE_COLUMNS
from tokenmill.runner.jobs import Job, run_jobs, scratch_folder
from tokenmill.shards.outputs import Shard

NONE = -1  # in place of a rank, or of an original's row
BATCH_RECORDS = 1 << 20  # there are as many partitions as batches, so they are no larger
NUMBER_BITS = 56  # a record's priority has its number in these bits, and its rank above them
COMPARED_AT_ONCE = 1 << 14  # pairs of signatures
# Records are compared only if one band of their signatures is equal. With bands of 8 bytes that
# finds 95% of the pairs at this similarity. For lower thresholds the bands have 4 bytes.
WIDE_BANDS_FROM = 0.8


class Search(msgspec.Struct, frozen=True):
    """What all jobs of one search have in common."""

    scratch: str  # no Path, or the runner would list all its files for each job
    firsts: list[int]  # the number of each batch's first record
    threshold: float | None  # the least similarity of near copies; None looks for exact ones

    @property
    def columns(self) -> list[str]:
        return ["hash"] if self.threshold is None else SIGNATURE_COLUMNS

    @property
    def band_bytes(self) -> int:
        return 8 if self.threshold is None or self.threshold >= WIDE_BANDS_FROM else 4

    @property
    def bands(self) -> range:
        return range(8 * len(self.columns) // self.band_bytes)

    def load(self, job: int, name: str) -> Array:
        """Map a file that the job of this number has written in an earlier step."""
        return np.load(f"{self.scratch}/{job}/{name}.npy", mmap_mode="r")

    def gather(self, name: str, low: int, high: int) -> Array:
        """From all jobs' files of this name, the pairs whose first value is from `low` to `high`.
        Each file has a sorted row of first values, and a row of second values."""
        found = []
        for job in range(len(self.firsts)):
            pairs = self.load(job, name)
            start = np.searchsorted(pairs[0], pairs.dtype.type(low))
            stop = np.searchsorted(pairs[0], pairs.dtype.type(high), "right")
            found.append(np.array(pairs[:, start:stop]))  # a copy lets go of the file
        return np.concatenate(found, axis=1)


def find_originals(
    label: str,
    table: SplitTable,
    shards: list[Shard],
    ranks: Array,
    threshold: float | None,
    params: Params,
) -> Iterator[tuple[Shard, Array]]:
    """Yield each of these shards with, for each of its records, the table's row of a better record
    that it matches, or NONE. `ranks` has one for each row of the table."""
    rows = [table.rows_in(shard) for shard in shards]
    # The jobs number only the records of these shards, so that each batch has a range of numbers.
    sizes = np.array([own.stop - own.start for own in rows])
    offsets, batches = offsets_of(sizes), list(_batches(sizes.tolist()))
    shifts = np.array([own.start for own in rows]) - offsets[:-1]  # from numbers to rows
    is_plain = [params.sources[shard.source].traits.plain_text for shard in shards]

    with scratch_folder() as scratch:
        search = Search(str(scratch), [int(offsets[batch.start]) for batch in batches], threshold)

        def run(step: str, function: Callable, args: Iterable[tuple]) -> None:
            jobs = [Job((search, n, *own), scratch / f"{n}/{{}}") for n, own in enumerate(args)]
            run_jobs(f"{label}: {step}", function, jobs, params.run, memo=False)

        for n, batch in enumerate(batches):
            (scratch / str(n)).mkdir()
            np.save(scratch / f"{n}/ranks", np.concatenate([ranks[own] for own in rows[batch]]))
        run("sort", sort_batch, [(list(map(table.columns.of, shards[b])),) for b in batches])
        run("merge", merge_partition, [()] * len(batches))
        run("match", match_batch, [(sizes[b].tolist(), is_plain[b]) for b in batches])

        for n, batch in enumerate(batches):
            originals = np.array(search.load(n, "originals"))
            found = originals != NONE
            originals[found] += shifts[np.searchsorted(offsets, originals[found], "right") - 1]
            yield from zip(shards[batch], np.split(originals, sizes[batch].cumsum()), strict=False)


def _batches(sizes: list[int]) -> Iterator[slice]:
    """Runs of shards that have at most BATCH_RECORDS together, or a larger shard alone."""
    start = records = 0
    for n, size in enumerate(sizes):
        if records and records + size > BATCH_RECORDS:
            yield slice(start, n)
            start, records = n, 0
        records += size
    yield slice(start, len(sizes))


def sort_batch(folder: Path, search: Search, batch: int, shards: list[ShardColumns]) -> None:
    """For each band, write the batch's best record for each hash, and those that it beats."""
    ranks = search.load(batch, "ranks")
    signatures, filled = np.empty((len(ranks), len(search.columns)), "<u8"), 0
    for shard in shards:
        own = np.column_stack(shard.read(*search.columns))
        signatures[filled : filled + len(own)] = own
        filled += len(own)
    if search.threshold is not None:
        np.save(folder / "signatures", signatures)
    rows = np.flatnonzero(ranks != NONE)
    priorities = ranks[rows].astype(np.int64) << NUMBER_BITS | (search.firsts[batch] + rows)
    for band in search.bands:
        # Mixing spreads short bands over all partitions, and keeps different values different.
        hashes = mix(signatures.view(f"<u{search.band_bytes}")[rows, band], 0)
        best, beaten = _best_for_each_hash(hashes, priorities.view(np.uint64))
        np.save(folder / f"best-{band}", best)
        np.save(folder / f"beaten-in-batch-{band}", beaten)


def merge_partition(folder: Path, search: Search, partition: int) -> None:
    """For each band, write the batches' best records that one of another batch beats."""
    low, stop = (2**64 * n // len(search.firsts) for n in (partition, partition + 1))
    for band in search.bands:
        _, beaten = _best_for_each_hash(*search.gather(f"best-{band}", low, stop - 1))
        np.save(folder / f"beaten-{band}", beaten.take(np.argsort(beaten[0]), axis=1))


def _best_for_each_hash(hashes: Array, priorities: Array) -> tuple[Array, Array]:
    """Return the different hashes in order, above the lowest priority that each has; and the
    numbers of all other records, above those of the records that beat them.

    >>> best, beaten = _best_for_each_hash(np.array([9, 7, 9]), np.array([2, 1, 0]))
    >>> best.tolist(), beaten.tolist()
    ([[7, 9], [1, 0]], [[2], [0]])
    """
    order = np.argsort(hashes)
    hashes, priorities = hashes[order], priorities[order]
    starts = np.flatnonzero(run_starts(hashes))
    lowest = np.minimum.reduceat(priorities, starts)
    winners = np.repeat(lowest, np.diff(starts, append=len(hashes)))
    lost = priorities != winners
    beaten = np.stack([priorities[lost], winners[lost]]).astype(np.int64) % (1 << NUMBER_BITS)
    return np.stack([hashes[starts], lowest]), beaten


def match_batch(
    folder: Path, search: Search, batch: int, sizes: list[int], plain_text: list[bool]
) -> None:
    """Write the number of each record's original. The first band that gives it one decides."""
    first, is_plain = search.firsts[batch], np.repeat(plain_text, sizes)
    numbers = first + np.arange(len(is_plain))
    originals = np.full(len(numbers), NONE)
    for band in search.bands:
        best = numbers.copy()
        losers, winners = search.gather(f"beaten-{band}", first, first + len(numbers) - 1)
        best[losers - first] = winners
        losers, winners = search.load(batch, f"beaten-in-batch-{band}")
        best[losers - first] = best[winners - first]
        rows = np.flatnonzero((best != numbers) & (originals == NONE))
        if search.threshold is not None:
            halves = _similarities(search, batch, rows, best[rows])
            # Both halves estimate the same thing in plain text. Elsewhere each must be similar.
            rows = rows[np.where(is_plain[rows], halves.mean(1), halves.min(1)) >= search.threshold]
        originals[rows] = best[rows]
    np.save(folder / "originals", originals)


def _similarities(search: Search, batch: int, rows: Array, others: Array) -> Array:
    """For each half of the signatures, how alike these rows of the batch are to the records with
    the numbers `others`."""
    own, halves = search.load(batch, "signatures"), np.empty((len(rows), 2), np.float32)
    for other, places in places_by_value(np.searchsorted(search.firsts, others, "right") - 1):
        theirs = search.load(other, "signatures")
        for block in np.split(places, range(COMPARED_AT_ONCE, len(places), COMPARED_AT_ONCE)):
            differences = own[rows[block]] ^ theirs[others[block] - search.firsts[other]]
            is_equal = differences.view(np.uint8).reshape(-1, 2, SIGNATURE_BYTES // 2) == 0
            halves[block] = is_equal.mean(2)
    return halves
