"""One token shard to a Parquet file for each of its splits."""

from collections.abc import Iterator
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tokenmill.base.arrays import Array, numbers, row_offsets, run_starts, unlist
from tokenmill.base.params import Params
from tokenmill.base.shards import read_table
from tokenmill.base.streams import TokenShard
from tokenmill.export.counts import Counter, Summary, describe_group
from tokenmill.export.kept import kept_values
from tokenmill.export.rows import first_windows, gather_rows
from tokenmill.format import SLIDING, SPLITS, File, KeptColumn, RowGroup, digest

ROW_GROUP_TOKENS = 1 << 20
ROW_GROUP_SEGMENTS = 1 << 17  # bounds memory where records are a few tokens long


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
    parts: list[tuple[int, str]]
    summary: Summary

    def as_file(self, name: str, source: str, split: str) -> File:
        path = f"{split}/{name}"
        return File(path, source, split, self.size, self.digest, self.row_groups, self.parts)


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
    counter = Counter(shard, plan.context_length, plan.stride if plan.sliding else None)
    groups: list[RowGroup] = []
    with ExitStack() as closing:
        for table, records in _row_groups(shard, rows, plan):
            if not groups:
                writer = closing.enter_context(_open(path, table.schema))
            writer.write_table(table.cast(writer.schema), row_group_size=len(table))
            counter.add(table, records)
            groups.append(describe_group(table))
    content = path.read_bytes()
    return Written(len(content), digest(content), groups, _parts(content), counter.summary(rows))


def _parts(content: bytes) -> list[tuple[int, str]]:
    footer = pq.read_metadata(pa.BufferReader(content))
    later = [
        footer.row_group(n).column(0).data_page_offset for n in range(1, footer.num_row_groups)
    ]
    end = len(content) - footer.serialized_size - 8  # its length and PAR1 follow it
    borders = pairwise([0, *later, end, len(content)])
    return [(stop - start, digest(memoryview(content)[start:stop])) for start, stop in borders]


def _row_groups(shard: TokenShard, rows: pa.Table, plan: Plan) -> Iterator[tuple[pa.Table, Array]]:
    """Each with the record of each of its segments."""
    tokens_before = row_offsets(rows["lengths"])[:-1]
    per_group = min(ROW_GROUP_TOKENS, ROW_GROUP_SEGMENTS * len(shard.ids) // len(shard.roles) + 1)
    firsts = np.flatnonzero(run_starts(tokens_before // per_group))
    kept = {n: kept_values(shard.records, plan.keep, n, column) for n, column in plan.kept.items()}
    for start, stop in pairwise([*firsts, len(rows)]):
        columns, records = gather_rows(shard, rows[start:stop], plan.source)
        own = records[unlist(columns["segment_length"])[1][:-1]]
        yield pa.table(columns | {name: values.take(own) for name, values in kept.items()}), records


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
