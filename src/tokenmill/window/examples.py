"""Examples, each a few spans of one record: those of texts and pairs, cut to fit."""

from dataclasses import dataclass

import numpy as np

from tokenmill.base.arrays import Array, ranges
from tokenmill.base.params import Window
from tokenmill.base.streams import LOSS_BY_ROLE, TokenShard
from tokenmill.base.tokens import Frame


@dataclass
class Examples:
    record: Array
    starts: Array  # a row for each example and a column for each span; spans may be empty
    lengths: Array
    losses: Array
    uncut: Array  # its tokens before any cut
    needs: Array  # the context length that would hold it uncut
    too_long: Array  # as it came
    fits: Array  # as it is now
    too_short: Array
    has_target: Array


def text_examples(shard: TokenShard, window: Window, frame: Frame) -> Examples:
    """One for each record."""
    least, most = window.bounds()
    sizes = np.diff(shard.record_offsets)
    head, tail = shard["starts"] * len(frame.head), shard["ends"] * len(frame.tail)
    starts, lengths = _cut(shard.record_offsets[:-1], sizes, head, tail, most, window)
    kept = lengths.sum(axis=1)
    return Examples(
        np.arange(len(sizes)), starts, lengths, np.full(starts.shape, LOSS_BY_ROLE, np.uint8),
        uncut=sizes, needs=sizes, too_long=sizes > most, fits=kept <= most,
        too_short=sizes < least, has_target=kept > 1,
    )  # fmt: skip


def text_pieces(shard: TokenShard, context: int) -> Examples:
    """Each record in pieces that fit: ten tokens with room for four are 4 + 4 + 2."""
    sizes = np.diff(shard.record_offsets)
    counts = -(-sizes // context)
    record, before = np.repeat(np.arange(len(sizes)), counts), ranges(0, counts) * context
    starts = (shard.record_offsets[record] + before)[:, None]
    lengths = np.minimum(sizes[record] - before, context)
    yes = np.ones(len(record), bool)
    return Examples(
        record, starts, lengths[:, None], np.full(starts.shape, LOSS_BY_ROLE, np.uint8),
        uncut=lengths, needs=lengths, too_long=~yes, fits=yes, too_short=~yes, has_target=yes,
    )  # fmt: skip


def pair_examples(shard: TokenShard, window: Window, frame: Frame, packed: bool) -> Examples:
    """One for each pair. Packed, the two sides share one context."""
    first = shard.first_parts[:-1]
    begin, end = shard.record_offsets[:-1], shard.record_offsets[1:]
    middle = shard.part_offsets[first + 1]
    source, target = middle - begin, end - middle
    source_least, source_most = window.bounds("source")
    target_least, target_most = window.bounds("target")
    room = window.context_length if packed else 1 << 40
    head, tail = len(frame.head), len(frame.tail)

    # A side's limit is its own length where it may not be cut. If both may, each is sure of half.
    source_share = source if window.cut_side == "target" else np.minimum(source, room // 2)
    target_limit = np.minimum(target_most, room - source_share)
    if window.cut_side == "source":
        target_limit = target
    target_spans = _cut(middle, target, head, tail, target_limit, window)
    target_kept = target_spans[1].sum(axis=1)
    source_limit = np.minimum(source_most, room - target_kept)
    if window.cut_side == "target":
        source_limit = source
    source_spans = _cut(begin, source, head + frame.prefix_tokens, tail, source_limit, window)
    source_kept = source_spans[1].sum(axis=1)

    def fit(source: Array, target: Array) -> Array:
        return (source <= source_most) & (target <= target_most) & (source + target <= room)

    starts, lengths = map(np.hstack, zip(source_spans, target_spans, strict=True))
    one_sided = np.diff(shard.first_parts) == 1
    return Examples(
        np.arange(len(first)), starts, lengths, np.full(starts.shape, LOSS_BY_ROLE, np.uint8),
        uncut=source + target,
        needs=source + target if packed else np.maximum(source, target),
        too_long=~fit(source, target),
        fits=fit(source_kept, target_kept),
        too_short=(source < max(source_least, 1)) | ((target < target_least) & ~one_sided),
        has_target=target_kept > 0,
    )  # fmt: skip


def _cut(
    begin: Array,
    size: Array,
    head: Array | int,
    tail: Array | int,
    most: Array | int,
    window: Window,
) -> tuple[Array, Array]:
    """Three spans for each text: its head, what the rule keeps of its body, and its tail.

    A text stays whole where the rule cuts nothing, or where no token of its body would be left.
    """
    cut = (size > most) & (most > head + tail) & (window.too_long in ("keep_start", "keep_end"))
    head, tail = head * cut, tail * cut
    body = np.where(cut, most, size) - head - tail
    tail_start = begin + size - tail
    body_start = tail_start - body if window.too_long == "keep_end" else begin + head
    return np.stack([begin, body_start, tail_start], axis=1), np.stack([head, body, tail], axis=1)
