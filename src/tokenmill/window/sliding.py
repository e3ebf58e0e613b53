"""Modes concat and slide: windows of context_length + 1 tokens, one every stride."""

import numpy as np
import pyarrow as pa

from tokenmill.base.arrays import Array, ranges
from tokenmill.base.streams import LOSS_BY_ROLE, index_of_rows

# Neighbouring rows repeat one window's tokens, so a row of overlapping windows spans many.
ROW_CONTEXTS = 16
ROW_TOKENS = 4096


def slide(split: Array, offsets: Array, context: int, stride: int, lead_in: bool) -> pa.Table:
    """The rows that cover each stream `offsets[i] : offsets[i + 1]`, the tail included.

    Six tokens at context 2 and stride 2 give the windows [0, 1, 2], [2, 3, 4] and [4, 5].
    """
    streams = np.flatnonzero(np.diff(offsets))
    width, shared = context + 1, context + 1 - stride
    lead = shared if lead_in else 0  # so the first window brings `stride` tokens, like the others
    sizes = np.diff(offsets)[streams] + lead
    totals = np.where(sizes > 1, -(-np.maximum(sizes - width, 0) // stride) + 1, 0)
    per_row = 1 if stride == context else max(ROW_CONTEXTS * context, ROW_TOKENS) // stride
    row_counts = np.maximum(-(-totals // per_row), 1)

    stream, sizes, totals = (np.repeat(values, row_counts) for values in (streams, sizes, totals))
    earlier = ranges(0, row_counts) * per_row  # the stream's windows before this row
    windows = np.minimum(totals - earlier, per_row)
    begin = earlier * stride
    reach = begin + np.maximum(windows - 1, 0) * stride + width
    padding = np.maximum(lead - begin, 0)
    # A causal view sees all of a window but its last token, which the next one would score.
    one_more = (reach == sizes) & (stride < context)

    return index_of_rows(
        np.arange(len(stream) + 1),
        split=split[stream],
        windows=windows,
        causal_windows=windows + one_more,
        padding=padding,
        overlap=np.where(earlier > 0, shared, 0),
        starts=offsets[stream] + begin + padding - lead,
        lengths=np.minimum(reach, sizes) - begin - padding,
        losses=np.full(len(stream), LOSS_BY_ROLE),
        opens=np.zeros(len(stream), bool),
    )
