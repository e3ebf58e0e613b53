"""Write one shard of tokens as a Parquet file for each of its splits."""

from collections.abc import Iterator
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tokenmill.arrays import Array, numbers, row_offsets, run_starts, unlist
from tokenmill.format import SLIDING, SPLITS, File, KeptColumn, RowGroup, digest
from tokenmill.params import Params
from tokenmill.pipeline.export.counts import FileSummary, count_targets, describe_group, summarize
from tokenmill.pipeline.export.kept import count_kept_bytes, kept_values
from tokenmill.pipeline.export.rows import first_windows, gather_rows
from tokenmill.pipeline.export.trainer_columns import TrainerColumns
from tokenmill.shards.tables import read_table
from tokenmill.shards.tokens import TokenShard

# A streaming rank reads whole row groups, so a source needs many to be divided among the ranks.
ROW_GROUPS_A_SOURCE = 512
LEAST_ROW_GROUP_TOKENS = 1 << 18  # smaller ones compress worse, and each costs a request
ROW_GROUP_TOKENS = 1 << 20  # the most, as a stream holds one for each of its lanes
ROW_GROUP_SEGMENTS = 1 << 17  # bounds memory where records are a few tokens long


class RowFormat(msgspec.Struct, frozen=True):
    """How one source's rows are written."""

    source: str
    context_length: int
    stride: int  # 0 where a row is one window
    keep: list[str]  # the kept columns that this source has
    kept: dict[str, KeptColumn]  # those of all sources
    for_trainer: TrainerColumns | None
    group_tokens: int

    @staticmethod
    def of(
        params: Params, name: str, split: str, kept: dict[str, KeptColumn], source_tokens: int
    ) -> "RowFormat":
        window = params.window.of(name)
        stride = window.step if params.mode(name, split) in SLIDING else 0
        keep, for_trainer = list(params.sources[name].keep), TrainerColumns.of(params, name)
        group_tokens = row_group_tokens(source_tokens)
        return RowFormat(name, window.context_length, stride, keep, kept, for_trainer, group_tokens)


def row_group_tokens(source_tokens: int) -> int:
    """The size of a source's row groups. It is a power of 2, so growth seldom changes it.

    >>> [row_group_tokens(millions * 10**6) for millions in (1, 300, 5000)]
    [262144, 524288, 1048576]
    """
    tokens = max(source_tokens // ROW_GROUPS_A_SOURCE, LEAST_ROW_GROUP_TOKENS)
    return min(1 << tokens.bit_length() - 1, ROW_GROUP_TOKENS)


def export_shard(
    out: Path, tokens: Path, index: Path, taken: dict[str, int], form: RowFormat
) -> list[tuple[File, FileSummary]]:
    """Write the first `taken` windows of each split. The caller gives the files their paths."""
    shard, rows = TokenShard(tokens), read_table(index)
    borders = np.searchsorted(numbers(rows["split"]), np.arange(len(SPLITS) + 1))
    written = []
    for split, (start, stop) in zip(SPLITS, pairwise(borders), strict=True):
        if split in taken and stop > start:
            own = first_windows(rows[start:stop], taken[split], form.context_length, form.stride)
            written.append(_write_file(out / split, shard, own, form))
    return written


def _write_file(
    path: Path, shard: TokenShard, rows: pa.Table, form: RowFormat
) -> tuple[File, FileSummary]:
    groups: list[RowGroup] = []
    used, targets = np.zeros(len(shard.records), bool), 0
    kept_bytes = 0
    bare = pa.BufferOutputStream()  # the file as it would be without the trainer's columns
    with _RowGroupWriter(path) as writer, _RowGroupWriter(bare) as bare_writer:
        for table, records in _row_groups(shard, rows, form):
            if form.for_trainer:
                bare_writer.write(table)
                table = form.for_trainer.added_to(table)
            writer.write(table)
            groups.append(describe_group(table))
            used[records] = True
            targets += count_targets(table)
            kept_bytes += count_kept_bytes(table, form.kept)
    data = path.read_bytes()
    file = File(
        "", form.source, path.name, len(data), digest(data), groups, _parts(data), kept_bytes
    )
    # Loader states name a source by this, so it must not change when chats join the export.
    identity = digest(memoryview(bare.getvalue())) if form.for_trainer else file.digest
    return file, summarize(shard, rows, used, targets, form.context_length, form.stride, identity)


class _RowGroupWriter(ExitStack):
    """It opens its file at the first row group, which gives the schema."""

    def __init__(self, place: Path | pa.NativeFile) -> None:
        super().__init__()
        self.place = place
        self.file: pq.ParquetWriter | None = None

    def write(self, table: pa.Table) -> None:
        self.file = self.file or self.enter_context(_open(self.place, table.schema))
        self.file.write_table(table.cast(self.file.schema), row_group_size=len(table))


def _parts(content: bytes) -> list[tuple[int, str]]:
    """The size and digest of each row group's bytes, and then of the footer's."""
    footer = pq.read_metadata(pa.BufferReader(content))
    later = [
        footer.row_group(n).column(0).data_page_offset for n in range(1, footer.num_row_groups)
    ]
    end = len(content) - footer.serialized_size - 8  # its length and PAR1 follow it
    borders = pairwise([0, *later, end, len(content)])
    return [(stop - start, digest(memoryview(content)[start:stop])) for start, stop in borders]


def _row_groups(
    shard: TokenShard, rows: pa.Table, form: RowFormat
) -> Iterator[tuple[pa.Table, Array]]:
    """Yield each row group, with the record that each of its segments comes from."""
    # A token that two rows share counts once. Then a window that the loader cuts at twice or four
    # times the length does not reach into the next row group.
    tokens_before = row_offsets(rows["lengths"])[:-1] - np.cumsum(numbers(rows["overlap"]) == 1)
    per_group = min(form.group_tokens, ROW_GROUP_SEGMENTS * shard.size // len(shard.roles) + 1)
    firsts = np.flatnonzero(run_starts(tokens_before // per_group))
    kept = {n: kept_values(shard.records, form.keep, n, column) for n, column in form.kept.items()}
    for start, stop in pairwise([*firsts, len(rows)]):
        columns, records = gather_rows(shard, rows[start:stop], form.source)
        own = records[unlist(columns["segment_length"])[1][:-1]]
        yield pa.table(columns | {name: values.take(own) for name, values in kept.items()}), records


def _open(place: Path | pa.NativeFile, schema: pa.Schema) -> pq.ParquetWriter:
    # With no nulls to mark, ids are quicker to write and to read.
    ids = pa.list_(pa.field("element", schema.field("input_ids").type.value_type, nullable=False))
    return pq.ParquetWriter(
        place,
        schema.set(0, pa.field("input_ids", ids, nullable=False)),
        compression="zstd",
        use_dictionary=["source", "segment_file.list.element"],
        # An id's high bytes are much alike, and compress far better when kept together.
        # loader/storage/pages.py relies on this encoding, and on zstd.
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
