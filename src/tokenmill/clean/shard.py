"""Clean one shard."""

from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tokenmill.base.arrays import Array, lists, mix, numbers, ranges, run_sums, unlist, utf8
from tokenmill.base.hashes import hash_spans
from tokenmill.base.ledger import Example, Tally
from tokenmill.base.params import Clean
from tokenmill.base.shards import CLEANED_SCHEMA, read_table, write_table
from tokenmill.clean.edits import edit
from tokenmill.clean.units import cut_units, is_blank, with_columns
from tokenmill.format import Kind, Role


class Cleaned(msgspec.Struct):
    tally: Tally
    examples: list[Example]


def clean_shard(
    folder: Path, shard: Path, following: Path | None, kind: Kind, clean: Clean
) -> Cleaned:
    records = read_table(shard)
    records = with_columns(records, origin=np.arange(len(records), dtype=np.int32))
    same = np.ones(len(records), bool)
    if kind == "text" and clean.unit != "document":
        records, same = cut_units(records, following and read_table(following), clean.unit)
    before, offsets = unlist(records["texts"])
    roles = numbers(unlist(records["roles"])[0])
    is_json = roles >= Role.TOOLS
    parts = edit(before, clean)
    if parts is not before:
        parts = pc.if_else(is_json, before, parts)
        same &= run_sums(numbers(pc.not_equal(before, parts)), offsets) == 0
    blanks = run_sums(is_blank(parts), offsets)
    empty = blanks > 0 if kind == "pair" else blanks == np.diff(offsets)
    empty &= numbers(records["starts"]) & numbers(records["ends"])
    records = with_columns(
        records,
        texts=lists(parts, offsets),
        hash=_hashes(parts, offsets, None if kind == "text" else roles),
        chars=run_sums(numbers(pc.utf8_length(parts)), offsets),
    )
    own = records["texts"].take(pa.array(np.arange(len(records)), mask=same))
    kept = with_columns(records, texts=own).filter(~empty).select(CLEANED_SCHEMA.names)
    write_table(folder / "records", kept.cast(CLEANED_SCHEMA))
    tally = Tally("records", came=len(records), kept=len(kept))
    tally.drop("empty", empty.sum())
    return Cleaned(tally, [])


def _hashes(parts: pa.StringArray, offsets: Array, roles: Array | None) -> Array:
    data, borders = utf8(parts)
    hashes = hash_spans(data, borders[:-1], borders[1:])
    if roles is None:
        return hashes
    places = ranges(0, np.diff(offsets)) * 256 + roles
    return run_sums(mix(hashes ^ mix(places.astype(np.uint64), 0), 0), offsets).view(np.uint64)
