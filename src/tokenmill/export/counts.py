"""What the rows of one Parquet file amount to, for the manifest and the metrics."""

import msgspec
import numpy as np
import pyarrow as pa

from tokenmill.base.arrays import Array, items, numbers, row_offsets, run_starts
from tokenmill.base.streams import TokenShard
from tokenmill.format import Counts, RowGroup, digest

LENGTH_BINS = 32


class Summary(msgspec.Struct, frozen=True):
    counts: Counts
    edge_documents: tuple[int, int]  # the first and the last, which other shards may share
    # Entry i counts the lengths of over 2 ** (i - 1) and up to 2 ** i tokens.
    record_lengths: list[int]
    window_lengths: list[int]


class Counter:
    """Is shown a file's row groups as they are written. `stride` is None if a row is a window."""

    def __init__(self, shard: TokenShard, context_length: int, stride: int | None) -> None:
        self.shard, self.context_length, self.stride = shard, context_length, stride
        self.used = np.zeros(len(shard.records), bool)
        self.scored = 0

    def add(self, table: pa.Table, records: Array) -> None:
        self.used[records] = True
        lengths, scored, opens = (
            items(table[f"segment_{n}"]) for n in ("length", "scored", "opens")
        )
        self.scored += int((lengths - opens)[scored].sum())

    def summary(self, rows: pa.Table) -> Summary:
        """`rows` is the index that all of them came from."""
        sizes = np.diff(row_offsets(rows["lengths"]))
        windows, padding, overlap = (numbers(rows[n]) for n in ("windows", "padding", "overlap"))
        full_windows = np.maximum(windows - 1, 0)  # all but a row's last
        last_windows = sizes + padding - full_windows * (self.stride or 0)
        window_lengths = _histogram(
            np.minimum(last_windows, sizes)[windows > 0] - bool(self.stride)
        )
        window_lengths[(self.context_length - 1).bit_length()] += int(full_windows.sum())
        unseen = sizes + padding - np.maximum(np.maximum(overlap, padding), 1)

        documents = self.shard["document"][self.used]
        counts = Counts(
            documents=int(run_starts(documents).sum()),
            windows=int(windows.sum()),
            tokens=int((sizes - np.maximum(overlap - padding, 0)).sum()),
            targets=int(unseen.sum()) if self.stride else self.scored,
            longest=self.context_length + 1 if full_windows.any() else int(last_windows.max()),
        )
        record_lengths = _histogram(np.diff(self.shard.record_offsets)[self.used])
        edges = int(documents[0]), int(documents[-1])
        return Summary(counts, edges, record_lengths, window_lengths)


def describe_group(table: pa.Table) -> RowGroup:
    windows, causal = (int(numbers(table[name]).sum()) for name in ("windows", "causal_windows"))
    ids = items(table["input_ids"])
    return RowGroup(len(table), windows, causal, len(ids), digest(ids.data))


def _histogram(lengths: Array) -> list[int]:
    bins = np.searchsorted(1 << np.arange(LENGTH_BINS), lengths)
    return np.bincount(bins, minlength=LENGTH_BINS).tolist()
