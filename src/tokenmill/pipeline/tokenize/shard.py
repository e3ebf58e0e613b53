"""Turn one shard of text into one shard of tokens."""

from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa

from tokenmill.arrays import Array, lists, numbers, offsets_of, ranges, run_starts, unlist, utf8
from tokenmill.format import Role
from tokenmill.kinds import load_kind
from tokenmill.kinds.spellings import any_of
from tokenmill.pipeline.tokenize.definition import ALIAS_START, alias
from tokenmill.pipeline.tokenize.encoder import load_encoder
from tokenmill.pipeline.tokenize.search import matches, occurs_in
from tokenmill.pipeline.tokenize.specials import Marked, Specials, take_specials
from tokenmill.shards.excerpts import Excerpt
from tokenmill.shards.ids import Ids
from tokenmill.shards.ledger import BYTES, TOKENS, Tally
from tokenmill.shards.outputs import Frame
from tokenmill.shards.records import RecordFiles, read_records
from tokenmill.shards.tables import write_table

CARRIED_COLUMNS = ["document", "file", "line", "offset", "starts", "ends", "kept", "split"]


class TokenizeResult(msgspec.Struct):
    tally: Tally
    marked: Marked
    dropped: list[Excerpt]


def tokenize_shard(
    out: Path,
    files: RecordFiles,
    tokenizer: Path,
    kind: str,
    frame: Frame,
    specials: Specials,
    dtype: str,
) -> TokenizeResult:
    records, encoder = read_records(files), load_encoder(tokenizer)
    tally = Tally("records", came=_count(records))
    tally.note(BYTES, len(utf8(unlist(records["texts"])[0])[0]))
    records, marked = take_specials(records, specials, encoder, tally)
    dropped: list[Excerpt] = []
    records, ids = load_kind(kind).encode(records, frame, encoder, tally, dropped)
    encoder.count_unknown(unlist(records["texts"])[0], ids, tally)
    tally.kept = _count(records)
    table = _framed_by_split(records, ids, frame, dtype)
    tally.note(TOKENS, unlist(table["ids"])[1][-1])
    write_table(out / "tokens.arrow", table)
    return TokenizeResult(tally, marked, dropped)


def _count(records: pa.Table) -> int:
    """A record that a split's border has cut counts once."""
    return int(run_starts(numbers(records["row"])).sum())


def _framed_by_split(records: pa.Table, ids: Ids, frame: Frame, dtype: str) -> pa.Table:
    """Add the head and tail to each part, and order the records by split."""
    order = np.argsort(numbers(records["split"]), kind="stable")
    roles, firsts = unlist(records["roles"])
    counts = np.diff(firsts)[order]
    parts = ranges(firsts[order], counts)
    flags = ["flags"] if "flags" in records.column_names else []
    table = records.select(CARRIED_COLUMNS + flags).take(order)

    # The heads, the tails and an empty text are appended as more texts. Then one `take`, of three
    # texts for each part, both frames the parts and orders them.
    heads, tails = [frame.head, frame.target_head], [frame.tail, frame.target_tail]
    more = Ids.of([*heads, *tails, []])
    values = np.concatenate([ids.values, more.values], dtype=dtype, casting="unsafe")
    texts = Ids(values, np.append(ids.offsets, ids.offsets[-1] + more.offsets[1:]))
    head, tail, empty = len(ids.offsets) - 1 + np.array([0, 2, 4])
    is_target = numbers(roles)[parts] == Role.TARGET
    starts, ends = (np.repeat(numbers(table[edge]), counts) for edge in ("starts", "ends"))
    has_head, has_tail = _framed_already(unlist(records["texts"])[0], heads, tails)
    before = np.where(starts & ~has_head[parts], head + is_target, empty)
    after = np.where(ends & ~has_tail[parts], tail + is_target, empty)
    framed = texts.take(np.stack([before, parts, after], axis=1).ravel())
    token_offsets, part_offsets = framed.offsets[::3], offsets_of(counts)
    return (
        table.append_column("roles", lists(numbers(roles)[parts], part_offsets))
        .append_column("lengths", lists(np.diff(token_offsets).astype(np.int32), part_offsets))
        .append_column("ids", lists(framed.values, token_offsets[part_offsets]))
    )


def _framed_already(
    texts: pa.StringArray, heads: list[list[int]], tails: list[list[int]]
) -> tuple[Array, Array]:
    """Which texts start with a real head, and which end with a real tail, white space aside."""
    if not occurs_in(texts, [ALIAS_START]):
        return np.zeros(len(texts), bool), np.zeros(len(texts), bool)
    head, tail = (
        any_of("".join(map(alias, ids)) for ids in each if ids) for each in (heads, tails)
    )
    return matches(texts, rf"^\s*({head})"), matches(texts, rf"({tail})\s*$")
