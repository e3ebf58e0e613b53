"""Special tokens that a record's text spells: count them, and take some as tokens if asked to."""

import re
from collections.abc import Callable, Collection

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tokenmill.arrays import (
    Array,
    arrow,
    lists,
    numbers,
    run_starts,
    strings,
    unlist,
    utf8,
    with_columns,
)
from tokenmill.errors import InputError, suggest
from tokenmill.kinds.spellings import any_of
from tokenmill.params import TokenizeParams
from tokenmill.params.advice import as_yaml
from tokenmill.pipeline.tokenize.encoder import Encoder
from tokenmill.pipeline.tokenize.search import count_in_each, occurs_in
from tokenmill.shards.ledger import Tally
from tokenmill.shards.outputs import Vocab

MOST_MARKED = 0.1  # the share of a source's records that may spell a marker under `auto`


class Specials(msgspec.Struct, frozen=True):
    """What one source's `tokenize.specials_in_text` asks for."""

    taken: list[str] | None = []  # the spellings that become tokens; None stands for all
    markers: list[str] = []  # the spellings that stop the build if they are common


class Marked(msgspec.Struct, frozen=True):
    """The records of a shard that spell a marker."""

    count: int = 0
    first: str = ""  # where the first one is, and what it spells


def specials_for(
    params: TokenizeParams, vocab: Vocab, load_encoder: Callable[[], Encoder]
) -> Specials:
    if isinstance(choice := params.specials_in_text, list):
        _check_listed(choice, load_encoder())
        return Specials(taken=choice)
    if choice == "tokens":
        return Specials(taken=None)
    return Specials(markers=vocab.markers if choice == "auto" else [])


def take_specials(
    records: pa.Table, specials: Specials, encoder: Encoder, tally: Tally
) -> tuple[pa.Table, Marked]:
    """The records with an alias in place of each spelling that is to become a token."""
    texts, firsts = unlist(records["texts"])
    if not occurs_in(texts, encoder.special):
        return records, Marked()
    # A record that a split's border has cut comes in several rows. It is searched as one text.
    data, offsets = utf8(texts)
    opens = np.append(run_starts(numbers(records["row"])), True)
    whole = strings(data, offsets[firsts[opens]])
    kept = count_in_each(whole, encoder.special).sum()

    if taken := [s for s in encoder.special if specials.taken is None or s in specials.taken]:
        texts = strings(data, _move_borders(data, offsets, firsts[~opens], taken))
        counts = count_in_each(texts, taken)
        found = arrow(counts > 0)
        aliased = encoder.with_aliases(texts.filter(found).to_pylist(), taken)
        texts = pc.replace_with_mask(texts, found, pa.array(aliased, pa.string()))
        records = with_columns(records, texts=lists(texts, firsts))
        tally.note("spellings of a special token taken as that token", counts.sum())
        kept -= counts.sum()
    tally.note("spellings of a special token kept as text", kept)

    marked = np.flatnonzero(count_in_each(whole, specials.markers))
    if not len(marked):
        return records, Marked()
    row = np.flatnonzero(opens)[marked[0]]
    spelling, *_ = re.findall(any_of(specials.markers), whole[marked[0]].as_py())
    first = f"{spelling} in the record at {records['file'][row]}:{records['line'][row]}"
    return records, Marked(len(marked), first)


def _move_borders(data: Array, offsets: Array, borders: Array, spellings: Collection[str]) -> Array:
    """Where one of the `offsets[borders]` lies inside a spelling, move it to that one's start."""
    pattern, offsets = re.compile(any_of(spellings).encode()), offsets.copy()
    reach = max(len(spelling.encode()) for spelling in spellings)
    for border in borders:
        at = offsets[border]
        for match in pattern.finditer(data.data, max(at - reach, offsets[border - 1]), at + reach):
            if match.start() < at < match.end():
                offsets[border] = match.start()
    return offsets


def _check_listed(listed: list[str], encoder: Encoder) -> None:
    """An added token that is not special may be listed too, though text always gives that one."""
    added = encoder.definition["added_tokens"]
    known = [*encoder.special, *(token["content"] for token in added if not token["special"])]
    for spelling in listed:
        if spelling not in known:
            raise InputError(
                f"tokenize.specials_in_text lists {spelling!r}, which is not a special token. "
                f"To make it one, add it to vocab.special; otherwise, {suggest(spelling, known)}"
            )


def refuse_common_markers(source: str, marked: list[Marked], records: int) -> None:
    if (count := sum(shard.count for shard in marked)) > MOST_MARKED * records:
        first = next(shard.first for shard in marked if shard.count)
        raise InputError(
            f"source {source}: the text of {count:,} of {records:,} records spells the tokenizer's "
            f"end token or a chat marker, such as {first}. If these stand for the real tokens, add "
            f"under `tokenize` in params.yaml\n{_own_line(source, 'tokens')}\n"
            f"or, if they are ordinary text,\n{_own_line(source, 'text')}"
        )


def _own_line(source: str, choice: str) -> str:
    """For this source alone, as the text of another could then forge a turn or an end."""
    return f"    overrides: {as_yaml({source: {'specials_in_text': choice}})}"
