"""Recognise text that was edited, or cut at other places, by a sample of its shingles.

A shingle is a run of SHINGLE_BYTES of folded text. Its hash decides whether it is sampled, so both
exports sample the same ones. Only shingles that occur once in each export are used, as common ones
say nothing about where a text went.
"""

from typing import NamedTuple

import numpy as np

from tokenmill.arrays import Array, offsets_of, run_starts, utf8
from tokenmill.inspect.changes.records import Records
from tokenmill.pipeline.hashing.sets import among
from tokenmill.pipeline.hashing.words import BASE

SHINGLE_BYTES = 24  # about five words of English
SAMPLE_SIZE = 1 << 20  # shingles of each export
PER_DOCUMENT = 16  # a document gets about this many all the same, however short it is
# Two documents are one if they share this much of the shorter, and more than they may by chance.
LEAST_SHARE, LEAST_BYTES, LEAST_SHINGLES = 0.5, 64, 3
NEAR_BYTES = 256  # text that is this near a shared shingle is taken to have gone with it
COMMON_BYTES = 1 << 18  # of a shard's unchanged text, searched for what many records share
BLOCK_BYTES = 1 << 16  # hashed at a time, to stay in the CPU's cache


class SharedShingles(NamedTuple):
    """What one export has of the shingles that both have. Both list them in the same order."""

    rows: Array  # the record that each lies in
    sizes: Array  # how many bytes of text each stands for
    unsure: Array  # the rows in recognised documents that are too short to be sure of a shingle


def match(
    old: Records, new: Records, old_rows: Array, new_rows: Array
) -> tuple[SharedShingles, SharedShingles]:
    """Compare the records at these rows, which must be ascending."""
    most = max(old.size[old_rows].sum(), new.size[new_rows].sum())
    rate = min(SAMPLE_SIZE / most, 1)
    ours, theirs = _Sample(old, old_rows, rate), _Sample(new, new_rows, rate)
    these = np.flatnonzero(among(ours.hashes, theirs.hashes))
    those = np.searchsorted(theirs.hashes, ours.hashes[these])
    these_documents, those_documents = ours.documents[these], theirs.documents[those]
    rates = np.minimum(ours.rates[these_documents], theirs.rates[those_documents])

    pair_keys = these_documents.astype(np.int64) << 32 | those_documents
    pairs = np.unique(pair_keys, return_inverse=True)[1]
    shared = np.bincount(pairs, ours.bytes_around(these, pairs, _reach(rates)))[pairs]
    shorter = np.minimum(ours.own_bytes[these_documents], theirs.own_bytes[those_documents])
    same = shared >= np.maximum(shorter * LEAST_SHARE, LEAST_BYTES)
    same &= np.bincount(pairs)[pairs] >= LEAST_SHINGLES
    return ours.matches(these[same], rates[same]), theirs.matches(those[same], rates[same])


class _Sample:
    """The shingles of some records, by hash. A *place* counts bytes through all their documents."""

    def __init__(self, records: Records, rows: Array, least_rate: float) -> None:
        self.rows = rows[np.argsort(records.document[rows], kind="stable")]
        self.row_offsets = offsets_of(records.size[self.rows])
        opens = run_starts(records.document[self.rows])
        self.document_of_row = np.cumsum(opens, dtype=np.int32) - 1
        self.offsets = self.row_offsets[np.append(opens, True)]  # where each document starts
        shingles = np.maximum(np.diff(self.offsets) - SHINGLE_BYTES + 1, 1)
        self.rates = np.clip(PER_DOCUMENT / shingles, least_rate, 1)

        hashes, places = self._draw(records)
        order = np.argsort(hashes)
        is_new = run_starts(hashes[order])
        order = order[is_new & np.append(is_new[1:], True)]
        self.hashes, self.places = hashes[order], places[order]  # a place is a shingle's middle
        self.documents = (np.searchsorted(self.offsets, self.places, "right") - 1).astype(np.int32)
        # About how much of each document no other has.
        self.own_bytes = np.bincount(self.documents, minlength=len(self.rates)) / self.rates

    def _draw(self, records: Records) -> tuple[Array, Array]:
        number = np.full(len(records.size), -1, np.int64)  # of each record, in self.rows
        number[self.rows] = np.arange(len(self.rows))
        all_hashes, all_places = [], []
        for rows, texts in records.read_again(number >= 0):
            chosen = number[rows] >= 0
            own = number[rows[chosen]]
            data, offsets = utf8(texts.filter(chosen))
            opens = run_starts(self.document_of_row[own])
            borders, firsts = offsets[np.append(opens, True)], own[opens]
            hashes, starts = _sample(data, borders, self.rates[self.document_of_row[firsts]])
            document = np.searchsorted(borders, starts, "right") - 1
            unchanged = utf8(texts.filter(~chosen))[0][:COMMON_BYTES]
            usable = starts + SHINGLE_BYTES <= borders[document + 1]
            usable &= ~among(hashes, np.sort(_hash_shingles(unchanged)))
            places = self.row_offsets[firsts][document] + starts - borders[document]
            all_hashes.append(hashes[usable])
            all_places.append(places[usable] + SHINGLE_BYTES // 2)
        return np.concatenate(all_hashes), np.concatenate(all_places)

    def bytes_around(self, shingles: Array, groups: Array, reach: Array) -> Array:
        """For each shingle, the bytes within `reach` that are nearer to no other of its group."""
        order = np.lexsort((self.places[shingles], groups))
        places, documents = self.places[shingles[order]], self.documents[shingles[order]]
        is_first = run_starts(groups[order])
        half_gaps = np.diff(places, prepend=0) / 2
        before = np.where(is_first, places - self.offsets[documents], half_gaps)
        to_end = self.offsets[documents + 1] - places
        after = np.where(np.roll(is_first, -1), to_end, np.roll(half_gaps, -1))
        sizes = np.empty(len(order))
        sizes[order] = np.minimum(before, reach[order]) + np.minimum(after, reach[order])
        return sizes

    def matches(self, shingles: Array, rates: Array) -> SharedShingles:
        documents = self.documents[shingles]
        sizes = self.bytes_around(shingles, documents, np.maximum(NEAR_BYTES, PER_DOCUMENT / rates))
        rows = self.rows[np.searchsorted(self.row_offsets, self.places[shingles], "right") - 1]
        expected = (np.diff(self.row_offsets) - SHINGLE_BYTES) * self.rates[self.document_of_row]
        unsure = np.isin(self.document_of_row, documents) & (expected < PER_DOCUMENT / 2)
        return SharedShingles(rows, sizes, self.rows[unsure])


def _reach(rates: Array) -> Array:
    """How far from its middle a shingle covers the text, with few gaps to its neighbours."""
    return SHINGLE_BYTES / 2 + 1.5 / rates


def _sample(data: Array, borders: Array, rates: Array) -> tuple[Array, Array]:
    """The hashes and starts of the shingles whose hash is below the rate of their document."""
    limits = np.ceil(rates * (2**32 - 1)).astype(np.uint64) << np.uint64(32)
    all_hashes, all_starts = [], []
    for start in range(0, len(data), BLOCK_BYTES):
        hashes = _hash_shingles(data[start : start + BLOCK_BYTES + SHINGLE_BYTES - 1])
        counts = np.diff(np.clip(borders - start, 0, len(hashes)))
        taken = np.flatnonzero(hashes <= np.repeat(limits, counts))
        all_hashes.append(hashes[taken])
        all_starts.append(start + taken)
    return np.concatenate(all_hashes), np.concatenate(all_starts)


def _hash_shingles(data: Array) -> Array:
    """A hash of the shingle at each place. Its high bits depend on all of its bytes."""
    hashes = np.zeros(max(len(data) - SHINGLE_BYTES + 1, 0), np.uint64)
    for offset in range(0, SHINGLE_BYTES if len(hashes) else 0, 8):
        hashes += np.ndarray(len(hashes), "<u8", data, offset, strides=(1,))
        hashes *= np.uint64(BASE)
    return hashes
