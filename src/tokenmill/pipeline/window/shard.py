"""Turn one shard of tokens into its index of rows."""

from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa

from tokenmill import windows
from tokenmill.arrays import Array, items, numbers, run_starts, run_sums, unlist
from tokenmill.errors import InputError
from tokenmill.format import PREDICT, SLIDING, SPLITS, Loss, Mode
from tokenmill.kinds import load_kind
from tokenmill.kinds.examples import Examples
from tokenmill.params import SourceParams, WindowParams
from tokenmill.pipeline.window.packing import best_fit
from tokenmill.shards.excerpts import EXCERPTS_PER_REASON, Excerpt
from tokenmill.shards.ledger import CUT_SHORT, TOKENS, TOO_LONG, Tally, add_up
from tokenmill.shards.outputs import Frame
from tokenmill.shards.predict import refuse_divided_rows
from tokenmill.shards.tables import write_table
from tokenmill.shards.tokens import TokenShard, index_of_rows

EXAMPLES = "examples"


class WindowResult(msgspec.Struct):
    tally: Tally
    windows: dict[str, int] = {}  # by split
    dropped: list[Excerpt] = []
    too_long: int = 0
    context_needed: int = 0  # the context length at which no example is too long


def window_shard(
    out: Path, tokens: Path, source: SourceParams, mode: Mode, window: WindowParams, frame: Frame
) -> WindowResult:
    shard = TokenShard(tokens)
    if source.traits.plain_text:
        refuse_divided_rows(shard)
    split, result = shard["split"], WindowResult(Tally(TOKENS, came=shard.size))
    if mode in SLIDING:
        rows = _sliding_rows(shard, mode, window, result.tally)
    elif mode == "pack" and source.traits.plain_text:
        rows = _packed_pieces(shard, window.context_length)
        result.tally.kept = int(items(rows["lengths"]).sum())
    else:
        examples = load_kind(source.kind).examples(shard, window, frame, mode == "pack")
        kept, result = _drop_unusable(examples, shard, has_labels=source.has_labels)
        spans = np.broadcast_arrays(examples.starts, examples.lengths, np.uint8(examples.losses))
        starts, lengths, losses = (values[kept] for values in spans)
        room = window.context_length if mode == "pack" else None
        split_of_kept, branches = split[examples.record[kept]], len(source.traits.branches) or 1
        rows = _rows_of_examples(split_of_kept, starts, lengths, losses, room, branches=branches)
        result.tally.kept = int(items(rows["opens"]).sum()) // branches

    _check_splits_apart(shard, rows)
    counts = np.bincount(numbers(rows["split"]), numbers(rows["windows"]), len(SPLITS))
    result.windows = {SPLITS[n]: int(counts[n]) for n in np.flatnonzero(np.bincount(split))}
    result.tally.note("windows", counts.sum())
    write_table(out / "rows.arrow", rows)
    return result


def refuse_too_long(source: str, results: list[WindowResult], window: WindowParams) -> None:
    count = sum(result.too_long for result in results)
    examples = sum(result.tally.came for result in results if result.tally.unit == EXAMPLES)
    if count and window.too_long == "fail":
        needed = max(result.context_needed for result in results)
        limit = "window.context_length" + " and window.max_length" * bool(window.max_length)
        raise InputError(
            f"source {source}: {count:,} of {examples:,} examples are too long; set {limit} to "
            f"{needed} or more, or window.too_long to drop, keep_start or keep_end"
        )


def source_tally(results: list[WindowResult]) -> Tally:
    """Add up one source's shards.

    Text that is counted in tokens may have a predict split, which is counted in examples. None of
    those is ever dropped, so they become a note.
    """
    by_unit = add_up((result.tally.unit, result.tally) for result in results)
    total, examples = by_unit.get(TOKENS), by_unit.get(EXAMPLES)
    if total and examples:
        total.add(Tally(TOKENS, notes=examples.notes))
        total.note("examples in predict", examples.kept)
    return total or by_unit[EXAMPLES]


def _split_offsets(shard: TokenShard) -> Array:
    """Where the tokens of each split start in the shard, then where the last ones end."""
    return shard.record_offsets[np.searchsorted(shard["split"], np.arange(len(SPLITS) + 1))]


def _check_splits_apart(shard: TokenShard, rows: pa.Table) -> None:
    starts, first_spans = unlist(rows["starts"])
    split, offsets = np.repeat(numbers(rows["split"]), np.diff(first_spans)), _split_offsets(shard)
    ends = numbers(starts) + items(rows["lengths"])
    if (numbers(starts) < offsets[split]).any() or (ends > offsets[split + 1]).any():
        raise AssertionError("a row has tokens of another split")


def _sliding_rows(shard: TokenShard, mode: Mode, window: WindowParams, tally: Tally) -> pa.Table:
    """Mode concat slides over all the tokens of a split, and mode slide over each record's."""
    split, offsets = shard["split"], shard.record_offsets
    if mode == "concat":
        split, offsets = np.arange(len(SPLITS)), _split_offsets(shard)
    lead_in = window.lead_in and mode == "slide"
    rows = windows.slide(np.diff(offsets), window.context_length, window.step, lead_in)
    extent, count = rows.extent, len(rows.sequence)
    tally.kept = int(extent.new_tokens().sum())
    return index_of_rows(
        np.arange(count + 1),
        split=split[rows.sequence], windows=rows.windows, causal_windows=rows.causal_windows,
        padding=extent.padding, overlap=extent.overlap,
        starts=offsets[rows.sequence] + extent.start, lengths=extent.length,
        losses=np.full(count, Loss.BY_ROLE), opens=np.zeros(count, bool),
    )  # fmt: skip


def _packed_pieces(shard: TokenShard, context_length: int) -> pa.Table:
    """Plain text loses nothing in mode pack: a long record is cut into pieces that fit."""
    record, start, length = windows.pieces(np.diff(shard.record_offsets), context_length)
    starts, lengths = (shard.record_offsets[record] + start)[:, None], length[:, None]
    losses = np.full(starts.shape, Loss.BY_ROLE, np.uint8)
    split = shard["split"][record]
    return _rows_of_examples(split, starts, lengths, losses, context_length, least_tokens=2)


def _drop_unusable(
    examples: Examples, shard: TokenShard, has_labels: bool
) -> tuple[Array, WindowResult]:
    """A mask of the examples that stay, and the counts of all that is dropped or truncated."""
    result = WindowResult(tally := Tally(EXAMPLES, came=len(examples.record)))
    sizes, full = examples.lengths.sum(axis=1), examples.full_length
    keep = np.ones(len(sizes), bool)

    def drop(reason: str, unfit: Array) -> None:
        dropped = np.flatnonzero(keep & unfit)
        keep[dropped] = False
        tally.drop(reason, len(dropped))
        for n in dropped[:EXCERPTS_PER_REASON]:
            record = int(examples.record[n])
            file, line = (shard.records[c][record].as_py() for c in ("file", "line"))
            result.dropped.append(Excerpt(reason, file, line, f"{full[n]:,} tokens", record=record))

    drop("too short", examples.too_short | (sizes == 0))
    is_prompt = shard["split"][examples.record] == PREDICT
    drop("with no target", ~(examples.has_target | is_prompt | has_labels))
    result.too_long = int(np.count_nonzero(keep & examples.too_long))
    result.context_needed = int(examples.context_needed[keep].max(initial=0))
    drop(TOO_LONG, ~examples.fits)
    for reason, unfit in examples.other_drops.items():
        drop(reason, unfit)
    tally.note(CUT_SHORT, np.count_nonzero(keep & examples.too_long))
    tally.note("tokens cut off", (full - sizes)[keep].sum())
    tally.note("tokens in dropped examples", full[~keep].sum())
    return keep, result


def _rows_of_examples(
    split: Array,
    starts: Array,
    lengths: Array,
    losses: Array,
    room: int | None,
    least_tokens: int = 1,
    branches: int = 1,
) -> pa.Table:
    """Give each example a row, or pack them into rows of `room` tokens.

    A row counts as a window only if one of its examples has `least_tokens`.
    """
    sizes, row = lengths.sum(axis=1), np.arange(len(split))
    if room:
        for code in range(PREDICT):  # prompts are not packed, as a model continues one at a time
            own = np.flatnonzero(split == code)
            row[own] = own[best_fit(sizes[own], room)]
    order = np.argsort(row, kind="stable")
    first_examples = np.append(np.flatnonzero(run_starts(row[order])), len(order))
    is_window = run_sums(sizes[order] >= least_tokens, first_examples) > 0

    # Leave out the empty spans, and merge those of an example that touch and have the same loss.
    example, span = np.nonzero(lengths[order])
    opens = run_starts(example) | run_starts(span // (lengths.shape[1] // branches))
    starts, lengths, losses = (values[order[example], span] for values in (starts, lengths, losses))
    apart = opens | run_starts(losses)
    apart[1:] |= starts[1:] != (starts + lengths)[:-1]
    lengths = run_sums(lengths, np.append(np.flatnonzero(apart), len(apart)))

    zeros = np.zeros(len(is_window))
    return index_of_rows(
        np.searchsorted(example[apart], first_examples),
        split=split[order[first_examples[:-1]]], windows=is_window, causal_windows=is_window,
        padding=zeros, overlap=zeros,
        starts=starts[apart], lengths=lengths, losses=losses[apart], opens=opens[apart],
    )  # fmt: skip
