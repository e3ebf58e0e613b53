"""Gather the n-grams of evaluation text, and find them in other records."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from tokenmill.arrays import Array, numbers, offsets_of, ranges, run_starts, strings, utf8
from tokenmill.format import TEST, VALID
from tokenmill.params import Params
from tokenmill.pipeline.hashing.sets import among, distinct
from tokenmill.pipeline.hashing.words import BOILERPLATE, Words, blocks, joined_texts
from tokenmill.runner.jobs import Job, run_jobs
from tokenmill.shards.excerpts import EXCERPT_CHARS, Span
from tokenmill.shards.records import RecordFiles, read_records
from tokenmill.shards.tables import read_table, write_table

# An item of fewer words than an n-gram is looked for whole, if it has this many. Fewer words come
# together by chance, so such an item matches only a record that has no others.
SHORTEST_ITEM = 6


def write_ngrams(label: str, shards: list[RecordFiles], scratch: Path, params: Params) -> Path:
    """Gather these shards' `ngrams` and `openings`, sorted, in files that all workers can map."""
    folders, n = [scratch / str(i) for i in range(len(shards))], params.clean.ngram_words
    jobs = [Job((files, n), folder / "{}") for files, folder in zip(shards, folders, strict=True)]
    run_jobs(label, collect_ngrams, jobs, params.run, memo=False)
    for name in ("ngrams", "openings"):
        hashes = np.concatenate([_read(folder / name).copy() for folder in folders])
        hashes.sort()
        write_table(scratch / "known" / name, pa.table({"hash": hashes}), compressed=False)
    return scratch / "known"


def _read(path: Path) -> Array:
    return numbers(read_table(path)["hash"])


def collect_ngrams(folder: Path, files: RecordFiles, n: int) -> None:
    """Write the hashes of the n-grams, and of the first words of each item that is shorter."""
    ngrams, openings = [np.zeros(0, np.uint64)], [np.zeros(0, np.uint64)]
    for words, groups, _ in _word_groups(read_records(files, [VALID, TEST]), n):
        firsts, stops = words.ngrams(n, groups)
        ngrams.append(words.hash_runs(firsts, stops))
        short = firsts[(stops - firsts >= SHORTEST_ITEM) & (stops - firsts < n)]
        openings.append(words.hash_runs(short, short + SHORTEST_ITEM))
    for name, hashes in (("ngrams", ngrams), ("openings", openings)):
        write_table(folder / name, pa.table({"hash": distinct(np.concatenate(hashes))}))


class Matches:
    """The known n-grams in some records. `known` is the folder that `write_ngrams` has returned.

    An n-gram may run over several lines or paragraphs of a document, and then each of them has it.
    """

    def __init__(self, records: pa.Table, n: int, known: Path) -> None:
        self.records = records
        # Each n-gram runs from a character of one row to a character of the same or a later one.
        self._first_rows, self._starts, self._last_rows, self._ends = _search(records, n, known)
        counts = self._last_rows - self._first_rows + 1
        rows = ranges(self._first_rows, counts)
        self._by_row = np.repeat(np.arange(len(counts)), counts)[np.argsort(rows, kind="stable")]
        self._offsets = offsets_of(np.bincount(rows, minlength=len(records)))
        self.has_any = np.diff(self._offsets) > 0

    def spans(self, row: int) -> tuple[Array, Array]:
        """The characters of a record at which its n-grams start and end."""
        own = self._by_row[self._offsets[row] : self._offsets[row + 1]]
        starts = np.where(self._first_rows[own] == row, self._starts[own], 0)
        return starts, np.where(self._last_rows[own] == row, self._ends[own], 2**31 - 1)

    def describe(self, row: int) -> str:
        """Quote one of a record's n-grams."""
        return f"shares the words: {' '.join(self._words(row))[:EXCERPT_CHARS]}"

    def find(self, row: int, text: str) -> Span | None:
        """Where that n-gram is in the record's text, if all of it is."""
        found = re.search(r"\s+".join(map(re.escape, self._words(row))), text)
        return found.span() if found else None

    def _words(self, row: int) -> list[str]:
        match = self._by_row[self._offsets[row]]
        records = self.records[self._first_rows[match] : self._last_rows[match] + 1]
        *before, last = joined_texts(records, without=BOILERPLATE).to_pylist()
        return " ".join([*before, last[: self._ends[match]]])[self._starts[match] :].split()


def _search(records: pa.Table, n: int, known: Path) -> Array:
    ngrams, openings = _read(known / "ngrams"), _read(known / "openings")
    found = [np.zeros((4, 0), np.int32)]
    for words, groups, first_row in _word_groups(records, n):
        for firsts, stops in [words.ngrams(n, groups), *_short_runs(words, groups, n, openings)]:
            shared = among(words.hash_runs(firsts, stops), ngrams)
            firsts, lasts = firsts[shared], stops[shared] - 1
            first, last = words.owner[firsts], words.owner[lasts]
            starts = words.starts[firsts] - words.char_offsets[first]
            ends = words.ends[lasts] - words.char_offsets[last]
            found.append(np.array([first_row + first, starts, first_row + last, ends], np.int32))
    return np.concatenate(found, axis=1)


def _short_runs(
    words: Words, groups: Array, n: int, openings: Array
) -> Iterator[tuple[Array, Array]]:
    """The runs of fewer than n words that start as a short item does: their firsts and stops."""
    if len(openings):
        firsts, stops = words.ngrams(SHORTEST_ITEM, groups)
        firsts = firsts[among(words.hash_runs(firsts, stops), openings)]
        room = groups[np.searchsorted(groups, firsts, "right")] - firsts
        for length in range(SHORTEST_ITEM, n):
            yield firsts[room >= length], firsts[room >= length] + length


def _word_groups(records: pa.Table, n: int) -> Iterator[tuple[Words, Array, int]]:
    """The words of some records, the offsets of the groups of them that an n-gram may not leave,
    and the first record's row. The groups are the records, and then also the documents."""
    # Pieces of one record are joined again, as valid may end and test start inside a word.
    data, offsets = utf8(joined_texts(records, without=BOILERPLATE))
    is_first = run_starts(numbers(records["row"]))
    texts = strings(data, offsets[np.append(is_first, True)])
    documents = numbers(records["document"])[is_first]
    for block in blocks(texts):
        # An n-gram may run over several lines or paragraphs of a document, also past the block.
        beyond = documents[block.stop : block.stop + n] == documents[block.stop - 1]
        rows = slice(block.start, block.stop + int(beyond.sum()))
        words = Words(texts[rows])
        starts = np.append(run_starts(documents[rows]), True)
        for groups in [words.offsets] if starts.all() else [words.offsets, words.offsets[starts]]:
            yield words, groups, rows.start
