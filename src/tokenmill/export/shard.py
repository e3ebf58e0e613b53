"""One token shard to a Parquet file for each of its splits."""

from itertools import pairwise
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tokenmill.base.arrays import Array, items, numbers, offsets_of, run_starts, unlist
from tokenmill.base.params import Params
from tokenmill.base.shards import read_table
from tokenmill.base.streams import TokenShard
from tokenmill.export.kept import kept_values
from tokenmill.export.rows import first_windows, gather_rows
from tokenmill.format import SLIDING, SPLITS, Counts, KeptColumn, RowGroup, digest

ROW_GROUP_TOKENS = 1 << 20
ROW_GROUP_SEGMENTS = 1 << 17  # bounds memory where records are a few tokens long
LENGTH_BINS = 32


class Plan(msgspec.Struct, frozen=True):
    source: str
    sliding: bool
    context_length: int
    stride: int
    keep: list[str]
    kept: dict[str, KeptColumn]

    @staticmethod
    def of(params: Params, name: str, kept: dict[str, KeptColumn]) -> "Plan":
        window, sliding = params.window.of(name), params.mode(name) in SLIDING
        stride = window.step if sliding else window.context_length
        return Plan(name, sliding, window.context_length, stride, params.sources[name].keep, kept)


class Written(msgspec.Struct, frozen=True):
    size: int
    digest: str
    row_groups: list[RowGroup]
    counts: Counts
    edge_documents: tuple[int, int]  # the first and the last, which other shards may share
    # Entry i counts the lengths of over 2 ** (i - 1) and up to 2 ** i tokens.
    record_lengths: list[int]
    window_lengths: list[int]


def export_shard(
    out: Path, tokens: Path, index: Path, taken: dict[str, int], plan: Plan
) -> dict[str, Written]:
    shard, rows = TokenShard(tokens), read_table(index)
    borders = np.searchsorted(numbers(rows["split"]), np.arange(len(SPLITS) + 1))
    written = {}
    for split, (start, stop) in zip(SPLITS, pairwise(borders), strict=True):
        if split in taken and stop > start:
            own = first_windows(rows[start:stop], taken[split], plan.stride, plan.context_length)
            written[split] = _write_file(out / split, shard, own, plan)
    return written


def _write_file(path: Path, shard: TokenShard, rows: pa.Table, plan: Plan) -> Written:
    lengths, span_offsets = unlist(rows["lengths"])
    token_offsets = offsets_of(numbers(lengths))[span_offsets]
    kept = {n: kept_values(shard.records, plan.keep, n, column) for n, column in plan.kept.items()}
    per_group = min(ROW_GROUP_TOKENS, ROW_GROUP_SEGMENTS * len(shard.ids) // len(shard.roles) + 1)
    firsts = np.flatnonzero(run_starts(token_offsets[:-1] // per_group))

    used = np.zeros(len(shard.records), bool)
    groups, scored, writer = [], 0, None
    for start, stop in pairwise([*firsts, len(rows)]):
        columns, records = gather_rows(shard, rows[start:stop], plan.source)
        sizes, segment_offsets = unlist(columns["segment_length"])
        own_records = records[segment_offsets[:-1]]
        table = pa.table(
            columns | {name: values.take(own_records) for name, values in kept.items()}
        )
        writer = writer or _open(path, table.schema)
        writer.write_table(table.cast(writer.schema), row_group_size=len(table))
        used[records] = True
        flags = [items(columns[f"segment_{name}"]) for name in ("scored", "opens")]
        scored += int((numbers(sizes) - flags[1])[flags[0]].sum())
        seen, causal = (int(numbers(table[name]).sum()) for name in ("windows", "causal_windows"))
        ids = numbers(columns["input_ids"].values)
        groups.append(RowGroup(len(table), seen, causal, len(ids), digest(ids.data)))
    assert writer
    writer.close()

    sizes = np.diff(token_offsets)
    windows, padding, overlap = (numbers(rows[name]) for name in ("windows", "padding", "overlap"))
    last_windows = sizes + padding - np.maximum(windows - 1, 0) * plan.stride
    full_windows = int(np.maximum(windows - 1, 0).sum())
    window_lengths = _histogram(np.minimum(last_windows, sizes)[windows > 0] - plan.sliding)
    window_lengths[(plan.context_length - 1).bit_length()] += full_windows
    if plan.sliding:
        scored = int((sizes + padding - np.maximum(np.maximum(overlap, padding), 1)).sum())
    documents = shard["document"][used]
    content = path.read_bytes()
    counts = Counts(
        documents=int(run_starts(documents).sum()),
        windows=int(windows.sum()),
        tokens=int((sizes - np.maximum(overlap - padding, 0)).sum()),
        targets=scored,
        longest=plan.context_length + 1 if full_windows else int(last_windows.max()),
    )
    record_lengths = _histogram(np.diff(shard.record_offsets)[used])
    edges = int(documents[0]), int(documents[-1])
    return Written(
        len(content), digest(content), groups, counts, edges, record_lengths, window_lengths
    )


def _open(path: Path, schema: pa.Schema) -> pq.ParquetWriter:
    # With no nulls to mark, ids are quicker to write and to read.
    ids = pa.list_(pa.field("element", schema.field("input_ids").type.value_type, nullable=False))
    return pq.ParquetWriter(
        path,
        schema.set(0, pa.field("input_ids", ids, nullable=False)),
        compression="zstd",
        use_dictionary=["source", "segment_file.list.element"],
        # An id's high bytes are much alike, and compress far better when kept together.
        # loader/pages.py relies on this encoding, and on zstd.
        column_encoding={
            "input_ids.list.element": "BYTE_STREAM_SPLIT",
            **{
                f"segment_{name}.list.element": "DELTA_BINARY_PACKED"
                for name in ("document", "offset", "line")
            },
        },
        write_statistics=False,
        write_page_checksum=True,
        store_schema=False,  # so readers see plain strings where we hold dictionaries
    )


def _histogram(lengths: Array) -> list[int]:
    bins = np.searchsorted(1 << np.arange(LENGTH_BINS), lengths)
    return np.bincount(bins, minlength=LENGTH_BINS).tolist()
