"""Find the passages that many documents have, and remove their lines."""

import math
from collections import Counter
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tokenmill.arrays import (
    lists,
    numbers,
    offsets_of,
    run_starts,
    run_sums,
    strings,
    utf8,
    with_columns,
)
from tokenmill.params import Params
from tokenmill.pipeline.clean.passages import Passages
from tokenmill.pipeline.clean.units import is_blank, join_lines
from tokenmill.pipeline.hashing.hashes import hash_spans
from tokenmill.pipeline.hashing.keys import key_columns
from tokenmill.pipeline.hashing.sets import among, more_often_than
from tokenmill.runner.jobs import Job, run_jobs, scratch_folder
from tokenmill.shards.excerpts import EXCERPT_CHARS, Excerpt
from tokenmill.shards.folders import CLEANED, INGESTED
from tokenmill.shards.ingested import read_ingested
from tokenmill.shards.ledger import Tally
from tokenmill.shards.outputs import Shard
from tokenmill.shards.tables import read_table, write_table

# The sorted hashes of the passages to remove. All sources share it, so that copies lose the same.
HASHES_FILE = CLEANED / "boilerplate.arrow"
# Passages are counted in parts, by their hashes. Each part reads a little of every shard's file,
# so the parts are few.
PART_PASSAGES, MOST_PARTS = 1 << 22, 256
LINES_LISTED = 100
CommonLines = list[tuple[Excerpt, int]]  # each with the number of times that it was removed


def boilerplate_file(shard: Shard, params: Params) -> Path | None:
    """HASHES_FILE, or None if the shard keeps its boilerplate.

    Ready-made valid and test splits lose it too, so that they still match their copies in train.
    """
    source, asked = params.sources[shard.source], params.clean.of(shard.source).boilerplate
    applies = source.traits.plain_text and not source.benchmark and shard.split != "predict"
    return HASHES_FILE if asked and applies else None


def find_boilerplate(openings: dict[Shard, Path | None], params: Params) -> None:
    """Write HASHES_FILE for these shards. `openings` is as in a CleanTask."""
    with scratch_folder() as scratch:
        listed, found = scratch / "passages", scratch / "boilerplate"
        jobs = [Job((s.under(INGESTED), at), s.under(listed)) for s, at in openings.items()]
        total = sum(run_jobs("list passages", list_passages, jobs, params.run, memo=False))
        parts = min(math.ceil(total / PART_PASSAGES) or 1, MOST_PARTS)
        least = params.clean.boilerplate_documents
        jobs = [Job((listed, part, parts, least), found / str(part)) for part in range(parts)]
        run_jobs("count passages", count_passages, jobs, params.run, memo=False)
        hashes = pa.concat_tables(read_table(found / str(part)) for part in range(parts))
        write_table(HASHES_FILE, hashes, compressed=False)


def list_passages(folder: Path, shard: Path, opening: Path | None) -> int:
    """Write the hash of each passage, in order, with the key of its document."""
    records = read_ingested(shard)
    passages, keys = Passages(records), key_columns(records, plain_text=True)["key"]
    if opening:  # all slices of a document have the key of its first
        keys[0] = key_columns(read_ingested(opening)[-1:], plain_text=True)["key"][0]
    order = np.argsort(passages.hashes)
    table = pa.table({"hash": passages.hashes[order], "document": keys[passages.rows[order]]})
    write_table(folder / "passages", table, compressed=False)
    return len(table)


def count_passages(folder: Path, listed: Path, part: int, parts: int, least: int) -> None:
    """Write the hashes of this part that `least` documents have. Copies count as one document."""
    low, high = np.uint64(2**64 * part // parts), np.uint64(2**64 * (part + 1) // parts - 1)
    pieces = []
    for path in listed.glob("*/*"):
        hashes, documents = map(numbers, read_table(path).columns)
        own = slice(np.searchsorted(hashes, low), np.searchsorted(hashes, high, "right"))
        pieces.append(np.stack([hashes[own], documents[own]]))
    hashes, documents = np.concatenate(pieces, axis=1)
    del pieces
    frequent = among(hashes, more_often_than(least - 1, np.sort(hashes)))
    hashes, documents = hashes[frequent], documents[frequent]
    order = np.lexsort((documents, hashes))
    hashes, documents = hashes[order], documents[order]
    once_a_document = hashes[run_starts(hashes) | run_starts(documents)]
    write_table(folder / "hashes", pa.table({"hash": more_often_than(least - 1, once_a_document)}))


class BoilerplateLines:
    """The lines of some records that belong to a passage in the file of boilerplate."""

    def __init__(self, records: pa.Table, file: Path) -> None:
        passages = Passages(records)
        self.records, self.lines, self.offsets = records, passages.lines, passages.offsets
        self.found = passages.lines_of(among(passages.hashes, numbers(read_table(file)["hash"])))
        self.has_any = run_sums(self.found, self.offsets) > 0

    def removed(self) -> pa.Table:
        """The records without them. A text that ended with no line end still does."""
        data, borders = utf8(self.lines)
        lasts = self.offsets[1:] - 1
        strip = self.found[lasts]
        strip[strip] = data[borders[lasts[strip] + 1] - 1] != ord("\n")
        offsets = offsets_of(~self.found)[self.offsets]
        return self._with(
            join_lines(self.lines.filter(~self.found), offsets[:-1], offsets[1:], strip)
        )

    def blanked(self) -> pa.Table:
        """The records with spaces for them, so that units keep their lines and their offsets."""
        found = self.lines.filter(self.found)
        data = utf8(found)[0]
        spaces = np.where(data == ord("\n"), data, ord(" "))[data & 0xC0 != 0x80]
        blank = strings(spaces, offsets_of(numbers(pc.utf8_length(found))))
        data, borders = utf8(pc.replace_with_mask(self.lines, self.found, blank))
        return self._with(strings(data, borders[self.offsets]))

    def _with(self, texts: pa.StringArray) -> pa.Table:
        return with_columns(self.records, texts=lists(texts, np.arange(len(texts) + 1)))

    def count(self, tally: Tally) -> CommonLines:
        """Note the lines and their characters, and return the commonest."""
        found = self.lines.filter(self.found)
        tally.note("characters of boilerplate", numbers(pc.utf8_length(found)).sum())
        has_text = ~is_blank(found)
        tally.note("lines of boilerplate", has_text.sum())
        texts = pc.utf8_trim_whitespace(found.filter(has_text))
        data, borders = utf8(texts)
        hashes = hash_spans(data, borders[:-1], borders[1:])
        _, firsts, counts = np.unique(hashes, return_index=True, return_counts=True)
        # Ties go by hash, so that all shards list the same lines of a long licence.
        top = np.argsort(-counts, kind="stable")[:LINES_LISTED]
        line_numbers = np.flatnonzero(self.found)[has_text]
        return [
            (self._excerpt(int(line_numbers[first]), texts[first].as_py()), count)
            for first, count in zip(firsts[top].tolist(), counts[top].tolist(), strict=True)
        ]

    def _excerpt(self, number: int, text: str) -> Excerpt:
        row = int(np.searchsorted(self.offsets, number, "right")) - 1
        file, line, verbatim = (self.records[c][row].as_py() for c in ("file", "line", "verbatim"))
        line += verbatim * (number - int(self.offsets[row]))
        return Excerpt("lines of boilerplate", file, line, text[:EXCERPT_CHARS])


def commonest_lines(of_shards: CommonLines) -> list[Excerpt]:
    """Add up the shards' lists. A count leaves out the shards in which the line was too rare."""
    counts: Counter[str] = Counter()
    first: dict[str, Excerpt] = {}
    for excerpt, count in of_shards:
        counts[excerpt.text] += count
        first.setdefault(excerpt.text, excerpt)
    return [
        msgspec.structs.replace(first[text], detail=f"removed {count:,} times or more")
        for text, count in counts.most_common(LINES_LISTED)
    ]
