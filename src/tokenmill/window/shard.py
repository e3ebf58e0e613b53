"""One token shard to its index of rows."""

from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa

from tokenmill.base.arrays import Array, items, numbers, run_starts, run_sums, unlist
from tokenmill.base.errors import InputError
from tokenmill.base.excerpts import EXCERPTS_PER_REASON, Excerpt
from tokenmill.base.layout import Stream
from tokenmill.base.ledger import Tally
from tokenmill.base.params import Window
from tokenmill.base.shards import write_table
from tokenmill.base.streams import TokenShard, index_of_rows
from tokenmill.base.tokens import Frame
from tokenmill.format import PREDICT, SPLITS, Kind, Mode
from tokenmill.window.chats import chat_examples
from tokenmill.window.examples import Examples, pair_examples, text_examples, text_pieces
from tokenmill.window.packing import best_fit
from tokenmill.window.sliding import slide


class Plan(msgspec.Struct, frozen=True):
    kind: Kind
    mode: Mode
    window: Window
    frame: Frame
    labelled: bool  # kept columns can be the target


class Windowed(msgspec.Struct):
    tally: Tally
    streams: dict[str, Stream] = {}
    dropped: list[Excerpt] = []
    too_long: int = 0
    needs: int = 0  # the context length at which none is too long


def window_shard(out: Path, tokens: Path, plan: Plan) -> Windowed:
    shard, window = TokenShard(tokens), plan.window
    split = shard["split"]
    borders = shard.record_offsets[np.searchsorted(split, np.arange(len(SPLITS) + 1))]
    result = Windowed(Tally("tokens", came=len(shard.ids)))
    if plan.mode == "concat":
        rows = slide(np.arange(len(SPLITS)), borders, window.context_length, window.step, False)
    elif plan.mode == "slide":
        rows = slide(
            split, shard.record_offsets, window.context_length, window.step, window.lead_in
        )
    else:
        examples = _examples(shard, plan)
        keep = _judge(examples, shard, plan, result)
        rows = _rows(examples, keep, split[examples.record[keep]], plan)

    starts, lengths = (items(rows[name]) for name in ("starts", "lengths"))
    if result.tally.unit == "tokens":
        repeated = np.maximum(numbers(rows["overlap"]) - numbers(rows["padding"]), 0)
        result.tally.kept = int(lengths.sum() - repeated.sum())
    else:
        result.tally.kept = int(items(rows["opens"]).sum())
    row_borders = np.searchsorted(numbers(rows["split"]), np.arange(len(SPLITS) + 1))
    span_borders = unlist(rows["starts"])[1][row_borders]
    for code in np.flatnonzero(np.bincount(split)).tolist():
        own = slice(*span_borders[code : code + 2])
        result.streams[SPLITS[code]] = Stream(
            windows=int(numbers(rows["windows"])[slice(*row_borders[code : code + 2])].sum()),
            start=int(starts[own].min(initial=borders[code])),
            end=int((starts[own] + lengths[own]).max(initial=borders[code + 1])),
        )
    result.tally.note("windows", sum(stream.windows for stream in result.streams.values()))
    write_table(out / "rows.arrow", rows)
    return result


def refuse_too_long(source: str, results: list[Windowed], window: Window) -> None:
    count = sum(result.too_long for result in results)
    if count and window.too_long == "fail":
        needs = max(result.needs for result in results)
        limit = "window.context_length" + " and window.max_length" * bool(window.max_length)
        raise InputError(
            f"source {source}: {count:,} of {sum(r.tally.came for r in results):,} examples are "
            f"too long; set {limit} to {needs} or more, "
            "or window.too_long to drop, keep_start or keep_end"
        )


def _examples(shard: TokenShard, plan: Plan) -> Examples:
    if plan.kind == "chat":
        ends_early = plan.window.examples == "turn" or plan.window.too_long == "keep_start"
        if ends_early and not plan.frame.replies_alike:
            raise InputError(
                "window.examples turn and window.too_long keep_start end a chat at an earlier "
                "reply, but this chat template prints a last reply in a way of its own; "
                "use conversation and another rule, or set tokenize.template"
            )
        return chat_examples(shard, plan.window)
    if plan.kind == "pair":
        return pair_examples(shard, plan.window, plan.frame, plan.mode == "pack")
    if plan.mode == "pack":
        return text_pieces(shard, plan.window.context_length)
    return text_examples(shard, plan.window, plan.frame)


def _judge(examples: Examples, shard: TokenShard, plan: Plan, result: Windowed) -> Array:
    """Which examples stay. Count all that is lost."""
    if plan.kind == "text" and plan.mode == "pack":
        return examples.fits
    tally = result.tally = Tally("examples", came=len(examples.record))
    sizes = examples.lengths.sum(axis=1)
    predict = shard["split"][examples.record] == PREDICT
    keep = np.ones(len(sizes), bool)

    def drop(reason: str, unfit: Array) -> None:
        dropped = np.flatnonzero(keep & unfit)
        keep[dropped] = False
        tally.drop(reason, len(dropped))
        for n in dropped[:EXCERPTS_PER_REASON]:
            file, line = (shard.records[c][examples.record[n]].as_py() for c in ("file", "line"))
            result.dropped.append(Excerpt(reason, file, line, f"{examples.uncut[n]:,} tokens"))

    drop("too short", examples.too_short | (sizes == 0))
    drop("with no target", ~(examples.has_target | predict | plan.labelled))
    result.too_long = int(np.count_nonzero(keep & examples.too_long))
    result.needs = int(examples.needs[keep].max(initial=0))
    drop("too long", ~examples.fits)
    tally.note("examples cut short", np.count_nonzero(keep & examples.too_long))
    tally.note("tokens cut off", (examples.uncut - sizes)[keep].sum())
    tally.note("tokens in dropped examples", examples.uncut[~keep].sum())
    return keep


def _rows(examples: Examples, keep: Array, split: Array, plan: Plan) -> pa.Table:
    """A row for each example, or for each bin of them."""
    kept = np.flatnonzero(keep)
    row = np.arange(len(kept))
    if plan.mode == "pack":
        for code in range(PREDICT):  # a model goes on from one prompt at a time
            own = np.flatnonzero(split == code)
            sizes = examples.lengths[kept[own]].sum(axis=1)
            row[own] = own[best_fit(sizes, plan.window.context_length)]
    order = np.argsort(row, kind="stable")
    kept, new_row = kept[order], run_starts(row[order])

    example, span = np.nonzero(examples.lengths[kept])
    starts, lengths, losses = (
        values[kept[example], span]
        for values in (examples.starts, examples.lengths, examples.losses)
    )
    opens = run_starts(example)
    apart = opens | run_starts(losses)
    apart[1:] |= starts[1:] != (starts + lengths)[:-1]
    lengths = run_sums(lengths, np.append(np.flatnonzero(apart), len(apart)))
    starts, losses, opens, example = starts[apart], losses[apart], opens[apart], example[apart]

    offsets = np.append(np.flatnonzero(opens & new_row[example]), len(starts))
    windows = np.ones(len(offsets) - 1, np.int32)
    if plan.kind == "text" and plan.mode == "pack":  # pieces of one token predict nothing
        windows = (run_sums(lengths - 1, offsets) > 0).astype(np.int32)
    none = np.zeros_like(windows)
    return index_of_rows(
        offsets,
        split=split[order][new_row], windows=windows, causal_windows=windows, padding=none,
        overlap=none, starts=starts, lengths=lengths, losses=losses, opens=opens,
    )  # fmt: skip
