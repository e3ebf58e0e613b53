"""One text shard to one token shard."""

from pathlib import Path

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from tokenmill.base.arrays import items, lists, numbers, offsets_of, ranges, unlist, utf8
from tokenmill.base.ledger import Tally
from tokenmill.base.shards import LEFT_OUT, read_cleaned, read_table, write_table
from tokenmill.base.tokens import Frame
from tokenmill.format import Role
from tokenmill.tokenize.encoder import load_encoder
from tokenmill.tokenize.engines import Engine
from tokenmill.tokenize.ids import Ids
from tokenmill.tokenize.plan import Plan

CARRIED = ["document", "file", "line", "offset", "starts", "ends", "kept", "split"]


def tokenize_shard(
    out: Path, cleaned: Path, ingested: Path, assigned: Path, tokenizer: Path, plan: Plan
) -> Tally:
    records = read_cleaned(cleaned, ingested)
    side = read_table(assigned)
    for name in side.column_names:
        records = records.append_column(name, side[name])
    if (left_out := numbers(records["split"]) == LEFT_OUT).any():
        records = records.filter(~left_out)
    tally = Tally("records", came=len(records))
    tally.note("bytes", len(utf8(unlist(records["texts"])[0])[0]))

    encoder = load_encoder(tokenizer)
    if plan.kind == "chat":
        from tokenmill.tokenize.chats import encode_chats, render_chats  # only chats need Jinja

        records = render_chats(records, plan, encoder, tally)
        texts = unlist(records["texts"])[0]
        ids = encode_chats(records, encoder, encoder.engine_for(texts, tally, aliases=True))
        head, tail = [], []
    else:
        texts = _with_prefix(records, plan.prefix)
        engine = encoder.engine_for(texts, tally)
        ids = engine(texts)
        head, tail = plan.frame.head, plan.frame.tail
    encoder.count_unknown(texts, ids, tally)
    tally.kept = len(records)
    if plan.kind == "text":
        records, ids = _cut_at_borders(records, ids, engine)

    table = _lay_out(records, ids, head, tail, plan.dtype)
    tally.note("tokens", unlist(table["ids"])[1][-1])
    write_table(out / "tokens.arrow", table)
    return tally


def measure_frame(tokenizer: Path, plan: Plan) -> Frame:
    """The plan's frame, with what only the tokenizer and the template can tell."""
    if plan.template:
        from tokenmill.tokenize.chats import load_template

        alike = load_template(plan, load_encoder(tokenizer)).replies_alike
        return replace(plan.frame, replies_alike=alike)
    if prefix := plan.prefix.rstrip(" "):  # a last space belongs to the word after it
        count = len(load_encoder(tokenizer).tokenizer.encode(prefix))
        return replace(plan.frame, prefix_tokens=count)
    return plan.frame


def _with_prefix(records: pa.Table, prefix: str) -> pa.StringArray:
    texts = unlist(records["texts"])[0]
    if not prefix:
        return texts
    import pyarrow.compute as pc

    is_source = items(records["roles"]) == Role.SOURCE
    return pc.binary_join_element_wise(pc.if_else(is_source, prefix, ""), texts, "")


def _cut_at_borders(records: pa.Table, ids: Ids, engine: Engine) -> tuple[pa.Table, Ids]:
    """Divide each record that has a border between splits inside it.

    The record was encoded whole, so no id changes. A token on the border goes to the later split.
    """
    borders = np.stack([numbers(records["valid_from"]), numbers(records["test_from"])], axis=1)
    rows, held = np.nonzero(borders)
    if not len(rows):
        return records, ids
    chars = borders[rows, held]
    befores = [records["texts"][r][0].as_py()[:n] for r, n in zip(rows, chars, strict=True)]
    places = []
    for row, before in zip(rows, befores, strict=True):
        own = engine(pa.array([before])).values[: ids.lengths[row]]
        same = own == ids.values[ids.offsets[row] :][: len(own)]
        places.append(ids.offsets[row] + np.append(same, False).argmin())

    pieces = records.take(np.insert(np.arange(len(records)), rows + 1, rows))
    later = rows + 1 + np.arange(len(rows))
    column = {
        name: numbers(pieces[name]).copy() for name in ("split", "offset", "line", "starts", "ends")
    }
    column["split"][later] = held + 1
    column["offset"][later] += chars
    column["line"][later] += numbers(pieces["verbatim"])[later] * [t.count("\n") for t in befores]
    column["starts"][later] = column["ends"][later - 1] = False
    for name, values in column.items():
        pieces = pieces.set_column(pieces.schema.get_field_index(name), name, pa.array(values))
    return pieces, Ids(ids.values, np.maximum.accumulate(np.insert(ids.offsets, rows + 1, places)))


def _lay_out(records: pa.Table, ids: Ids, head: list[int], tail: list[int], dtype: str) -> pa.Table:
    """Frame each part, and order the records by split, so that each split's tokens are one run."""
    order = np.argsort(numbers(records["split"]), kind="stable")
    roles, firsts = unlist(records["roles"])
    counts = np.diff(firsts)[order]
    parts = ranges(firsts[order], counts)
    table = records.select(CARRIED).take(order)

    # The head, the tail and nothing become three more texts, to take around each part.
    more = Ids.of([head, tail, []])
    values = np.concatenate([ids.values, more.values], dtype=dtype, casting="unsafe")
    texts = Ids(values, np.append(ids.offsets, ids.offsets[-1] + more.offsets[1:]))
    head_row, tail_row, no_row = len(ids.offsets) - 1 + np.arange(3)
    starts, ends = (np.repeat(numbers(table[edge]), counts) for edge in ("starts", "ends"))
    around = [np.where(starts, head_row, no_row), parts, np.where(ends, tail_row, no_row)]
    framed = texts.take(np.stack(around, axis=1).ravel())
    token_offsets, part_offsets = framed.offsets[::3], offsets_of(counts)
    return (
        table.append_column("roles", lists(numbers(roles)[parts], part_offsets))
        .append_column("lengths", lists(np.diff(token_offsets).astype(np.int32), part_offsets))
        .append_column("ids", lists(framed.values, token_offsets[part_offsets]))
    )
