"""A shard of tokens, and the index of rows over it that window writes and export follows."""

from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa

from tokenmill.arrays import Array, arrow, items, lists, numbers, offsets_of, unlist
from tokenmill.shards.tables import column_names, read_table

# The index has an entry for each row of the export, ordered by split. A row is a list of spans of
# the shard's tokens, so the index copies no token. These numbers go into the export as they are.
ROW_NUMBERS = ("windows", "causal_windows", "padding", "overlap")
ROW_TYPES = {"split": np.int8, **dict.fromkeys(ROW_NUMBERS, np.int32)}
SPAN_TYPES = {"starts": np.int32, "lengths": np.int32, "losses": np.uint8, "opens": np.bool_}

# A kind may give each part `flags`, a sum of these.
CONTEXT_ONLY = 1  # it is no target, whatever its role and the loss of its span
RESUMES = 2  # a truncated example may go on here after its opening


def index_of_rows(first_spans: Array, **columns: Array) -> pa.Table:
    """Build the index from the columns named above, and from each row's first span."""
    of_rows = {name: arrow(columns[name].astype(kind)) for name, kind in ROW_TYPES.items()}
    of_spans = {n: lists(columns[n].astype(kind), first_spans) for n, kind in SPAN_TYPES.items()}
    return pa.table(of_rows | of_spans)


class TokenShard:
    """Records ordered by split, their parts, and all their tokens as one array.

    `record_offsets` and `part_offsets` say where each starts in `ids`. `first_parts` says where
    each record starts among the parts.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self.records = read_table(path, [name for name in column_names(path) if name != "ids"])
        roles, self.first_parts = unlist(self.records["roles"])
        self.roles = numbers(roles)
        self.part_offsets = offsets_of(items(self.records["lengths"]))
        self.record_offsets = self.part_offsets[self.first_parts]
        self.size = int(self.part_offsets[-1])
        self.record_of_part = np.repeat(np.arange(len(self.records)), np.diff(self.first_parts))
        self.context_only = self.has_flag(CONTEXT_ONLY)

    @cached_property
    def ids(self) -> Array:
        """They are read only when needed, since most windows are cut by lengths alone."""
        return items(read_table(self._path, ["ids"])["ids"])

    def __getitem__(self, column: str) -> Array:
        return numbers(self.records[column])

    def has_flag(self, flag: int) -> Array:
        """A mask of the parts."""
        if "flags" not in self.records.column_names:
            return np.zeros(len(self.roles), bool)
        return items(self.records["flags"]) & flag > 0
