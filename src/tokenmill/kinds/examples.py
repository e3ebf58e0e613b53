"""An example is a few spans of one record's tokens. Truncation shortens or moves the spans.

If a kind has branches, an example has as many spans of each branch's record, one after another.
"""

from dataclasses import dataclass, field

import numpy as np

from tokenmill.arrays import Array
from tokenmill.format import Loss


@dataclass(kw_only=True)
class Examples:
    """Each array has an entry for each example."""

    record: Array
    starts: Array  # with a column for each span
    lengths: Array  # likewise; a span may be empty
    losses: Array | Loss = Loss.BY_ROLE  # likewise
    full_length: Array  # its tokens before truncation
    context_needed: Array  # the context length that would hold it whole
    too_long: Array  # before truncation
    fits: Array  # after it
    too_short: Array
    has_target: Array
    other_drops: dict[str, Array] = field(default_factory=dict)  # a mask for each further reason


def frame_lengths(
    ids: Array, begin: Array, end: Array, head: list[int], tail: list[int]
) -> tuple[Array, Array]:
    """How many tokens of each text reach through its head, and from its tail on.

    A text that spells its own BOS or EOS may have white space outside them.

    >>> frame_lengths(np.array([1, 7, 2, 1, 7, 2, 9]), np.array([0, 3]), np.array([3, 7]), [1], [2])
    (array([1, 1]), array([1, 2]))
    """
    heads, tails = np.full(len(begin), len(head)), np.full(len(begin), len(tail))
    if head and len(ids) and (ids.take(begin, mode="clip") != head[0]).any():
        places = np.append(np.flatnonzero(ids == head[0]), len(ids))
        first = places[np.searchsorted(places, begin)]
        heads += np.where(first < end, first - begin, 0)
    if tail and len(ids) and (ids[end - 1] != tail[-1]).any():
        places = np.append(-1, np.flatnonzero(ids == tail[-1]))
        last = places[np.searchsorted(places, end) - 1]
        tails += np.where(last >= begin, end - 1 - last, 0)
    return heads, tails


def truncate(
    begin: Array, size: Array, head: Array, tail: Array, limit: Array | int, rule: str
) -> tuple[Array, Array]:
    """The starts and lengths of each text's head, of what `rule` keeps of its body, and its tail.

    A text stays whole if the rule does not truncate, or if no token of its body would be left.

    >>> one = np.array([1])
    >>> starts, lengths = truncate(np.array([0]), np.array([10]), one, one, 5, "keep_end")
    >>> starts.tolist(), lengths.tolist()
    ([[0, 6, 9]], [[1, 3, 1]])
    """
    cut = (size > limit) & (limit > head + tail) & (rule in ("keep_start", "keep_end"))
    head, tail = head * cut, tail * cut
    body = np.where(cut, limit, size) - head - tail
    tail_start = begin + size - tail
    body_start = tail_start - body if rule == "keep_end" else begin + head
    return np.stack([begin, body_start, tail_start], axis=1), np.stack([head, body, tail], axis=1)
