"""Show the user some of the records that were dropped."""

import numpy as np
import pyarrow as pa

from tokenmill.base.arrays import Array
from tokenmill.base.ledger import EXAMPLE_CHARS, EXAMPLES_PER_REASON, Example


def examples_of(records: pa.Table, dropped: Array, reason: str) -> list[Example]:
    """The first few of the records in the mask `dropped`."""
    rows = np.flatnonzero(dropped)[:EXAMPLES_PER_REASON]
    return [
        Example(reason, row["file"], row["line"], "\n".join(row["texts"])[:EXAMPLE_CHARS])
        for row in records.select(["file", "line", "texts"]).take(rows).to_pylist()
    ]
