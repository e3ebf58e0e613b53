"""A token shard, and the index of rows over it that window writes and export follows."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from tokenmill.base.arrays import Array, items, numbers, offsets_of, unlist
from tokenmill.base.shards import read_table

# Which of a span's tokens are targets: none, those of text, replies and target sides, or all.
NO_LOSS, LOSS_BY_ROLE, FULL_LOSS = range(3)

# One entry for each row of the export, ordered by split. A row is a list of spans of the shard's
# tokens, and so copies none. The numbers are those of the export's columns of the same names.
ROW_NUMBERS = ("windows", "causal_windows", "padding", "overlap")
ROWS_SCHEMA = pa.schema(
    {
        "split": pa.int8(),
        **dict.fromkeys(ROW_NUMBERS, pa.int32()),
        "starts": pa.list_(pa.int32()),
        "lengths": pa.list_(pa.int32()),
        "losses": pa.list_(pa.uint8()),
        "opens": pa.list_(pa.bool_()),
    }
)


class TokenShard:
    """Records ordered by split, their parts, and all their tokens as one array."""

    def __init__(self, path: Path) -> None:
        self.records = read_table(path)
        ids, self.record_offsets = unlist(self.records["ids"])
        roles, self.first_parts = unlist(self.records["roles"])
        self.ids, self.roles = numbers(ids), numbers(roles)
        self.part_offsets = offsets_of(items(self.records["lengths"]))
        self.record_of_part = np.repeat(np.arange(len(self.records)), np.diff(self.first_parts))

    def __getitem__(self, column: str) -> Array:
        return numbers(self.records[column])
