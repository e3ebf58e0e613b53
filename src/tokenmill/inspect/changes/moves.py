"""Follow each record of one export into another, by its text alone.

Ids, file names and lines take no part: they change when a file is renamed or a line is inserted.
"""

from dataclasses import dataclass
from itertools import permutations, product
from typing import NamedTuple

import numpy as np

from tokenmill.arrays import Array, mix, places_by_value, run_starts
from tokenmill.format import SPLITS, TEST, VALID
from tokenmill.inspect.changes import shingles
from tokenmill.inspect.changes.records import Records

HELD_OUT = [VALID, TEST]


@dataclass(frozen=True)
class Amount:
    """Some of the records of one export."""

    records: int  # that are concerned, wholly or in part
    of: int  # all records that could have been
    share: float  # of the text of all those
    estimated: bool  # whether `share` rests on a sample, as some of the text is edited or cut
    example: str  # the file and line of one, or ""


class Move(NamedTuple):
    source: str  # in the old export
    old_split: str
    new_split: str
    amount: Amount  # of that source's old split


class Side:
    """One export's records, and their links to the other's.

    Records with equal text have one *text number*, in both exports. A *link* joins a text to
    itself if both exports have it, or else to a text with which it shares a passage.
    """

    def __init__(self, records: Records, texts: Array, count: int) -> None:
        self.records, self.texts = records, texts
        self.has_text = records.size > 0
        self.splits = np.zeros(count, np.uint8)  # for each text, a bit for each split that has it
        own = self.has_text
        np.bitwise_or.at(self.splits, texts[own], 1 << records.split[own].astype(np.uint8))

    def rows_not_in(self, other: "Side") -> Array:
        """The first row of each text that the other export lacks."""
        rows = np.flatnonzero(self.has_text & (other.splits[self.texts] == 0))
        return np.sort(rows[np.unique(self.texts[rows], return_index=True)[1]])

    def link(self, shared: Array, matches: shingles.SharedShingles) -> None:
        """The links are those of the `shared` texts, and then those of the shingles."""
        sizes = np.zeros(len(self.splits), np.float32)
        sizes[self.texts] = self.records.size
        self.linked = np.concatenate([shared, self.texts[matches.rows]])
        self.link_sizes = np.concatenate([sizes[shared], matches.sizes], dtype=np.float32)
        self.is_edited = np.isin(self.texts, self.texts[matches.rows])
        self.is_unsure = np.isin(self.texts, self.texts[matches.unsure]) & ~self.is_edited

    def link_has(self, splits: list[int]) -> Array:
        """A mask of the links whose text this export has in one of these splits."""
        return self.splits[self.linked] & sum(1 << split for split in splits) > 0

    def bytes_on(self, links: Array) -> Array:
        """For each record, how much of its text these links stand for."""
        return np.bincount(self.linked[links], self.link_sizes[links], len(self.splits))[self.texts]

    def amount(self, rows: Array, sizes: Array) -> Amount:
        """`sizes` has the bytes that are concerned of each record, and `rows` those to count."""
        found = rows[sizes[rows] > 0]
        share = min(float(sizes[found].sum() / max(self.records.size[rows].sum(), 1)), 1.0)
        example = self.records.place(found[0]) if len(found) else ""
        return Amount(len(found), len(rows), share, bool(self.is_edited[found].any()), example)

    def by_source_and_split(self, sizes: Array) -> dict[tuple[str, str], Amount]:
        records = self.records
        groups = places_by_value(records.source * len(SPLITS) + records.split)
        names = list(product(records.sources, SPLITS))
        return {names[key]: self.amount(rows, sizes) for key, rows in groups if sizes[rows].any()}

    def whole(self, mask: Array) -> dict[tuple[str, str], Amount]:
        return self.by_source_and_split(self.records.size * mask)


class Comparison:
    """Text has moved to a split if the new export has it there, and the old one did not."""

    def __init__(self, old: Records, new: Records) -> None:
        hashes, texts = np.unique(np.concatenate([old.hash, new.hash]), return_inverse=True)
        texts = texts.astype(np.min_scalar_type(-len(hashes)))
        self.old = Side(old, texts[: len(old.hash)], len(hashes))
        self.new = Side(new, texts[len(old.hash) :], len(hashes))

        rows = self.old.rows_not_in(self.new), self.new.rows_not_in(self.old)
        none = shingles.SharedShingles(*np.zeros((3, 0), int))
        matches = shingles.match(old, new, *rows) if all(map(len, rows)) else (none, none)
        shared = np.flatnonzero((self.old.splits > 0) & (self.new.splits > 0)).astype(texts.dtype)
        self.old.link(shared, matches[0])
        self.new.link(shared, matches[1])

    def _arrives_in(self, split: int) -> Array:
        return self.new.link_has([split]) & ~self.old.link_has([split])

    def moves(self) -> list[Move]:
        found = []
        for split, name in enumerate(SPLITS):
            amounts = self.old.by_source_and_split(self.old.bytes_on(self._arrives_in(split)))
            found += [Move(source, old, name, amount) for (source, old), amount in amounts.items()]
        order = list(permutations(SPLITS, 2))
        return sorted(found, key=lambda move: (move.source, order.index(move[1:3])))

    def left_for(self, old_splits: list[int], new_split: int) -> Amount:
        """How much of what the old export has in these splits has moved to that one."""
        rows = np.flatnonzero(np.isin(self.old.records.split, old_splits))
        return self.old.amount(rows, self.old.bytes_on(self._arrives_in(new_split)))

    def came_from(self, old_split: int, new_splits: list[int]) -> Amount:
        """How much of what the new export has in these splits has moved there from that one."""
        was_there, sizes = self.old.link_has([old_split]), np.zeros(len(self.new.texts))
        for split in new_splits:
            moved = self.new.bytes_on(was_there & self._arrives_in(split))
            sizes += moved * (self.new.records.split == split)
        return self.new.amount(np.flatnonzero(np.isin(self.new.records.split, new_splits)), sizes)

    def removed_and_added(self) -> list[Array]:
        """A mask of each export's records that have no counterpart in the other.

        Of the copies of a text, those are paired off first that are most clearly the same record.
        """
        sides = self.old, self.new
        left = [side.has_text & ~side.is_edited & ~side.is_unsure for side in sides]
        for columns in (["document", "split"], ["source", "split"], ["split"], []):
            keys = [
                _keys(side.records, columns, own) for side, own in zip(sides, left, strict=True)
            ]
            for own, these, those in zip(left, keys, keys[::-1], strict=True):
                own[own] = _surplus(these, those)
        return left


def _keys(records: Records, columns: list[str], mask: Array) -> Array:
    keys = records.hash[mask]
    for name in columns:
        keys = mix(keys, getattr(records, name)[mask])
    return keys


def _surplus(these: Array, those: Array) -> Array:
    """A mask of the keys that are left when each of `those` has taken an equal one of `these`.

    >>> _surplus(np.array([7, 8, 7, 9]), np.array([9, 7, 9])).tolist()
    [False, True, True, False]
    """
    order, those = np.argsort(these, kind="stable"), np.sort(those)
    ordered, places = these[order], np.arange(len(these))
    copies_before = places - np.maximum.accumulate(places * run_starts(ordered))
    others = np.searchsorted(those, ordered, "right") - np.searchsorted(those, ordered)
    surplus = np.empty(len(these), bool)
    surplus[order] = copies_before >= others
    return surplus
