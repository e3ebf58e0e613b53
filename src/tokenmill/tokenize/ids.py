"""The ids of many texts, as two flat arrays."""

from itertools import chain
from typing import NamedTuple

import numpy as np

from tokenmill.base.arrays import Array, gather, offsets_of


class Ids(NamedTuple):
    values: Array
    offsets: Array  # where each text's ids start, then where the last ones end

    @property
    def lengths(self) -> Array:
        return np.diff(self.offsets)

    @staticmethod
    def of(lists: list[list[int]]) -> "Ids":
        offsets = offsets_of(np.fromiter(map(len, lists), np.int64, len(lists)))
        return Ids(np.fromiter(chain.from_iterable(lists), np.uint32, offsets[-1]), offsets)

    @staticmethod
    def joined(pieces: list["Ids"]) -> "Ids":
        pieces = pieces or [Ids.of([])]
        lengths = np.concatenate([piece.lengths for piece in pieces])
        return Ids(np.concatenate([piece.values for piece in pieces]), offsets_of(lengths))

    def take(self, rows: Array) -> "Ids":
        lengths = self.lengths[rows]
        return Ids(gather(self.values, self.offsets[rows], lengths), offsets_of(lengths))

    def equals(self, other: "Ids") -> bool:
        return all(map(np.array_equal, self, other))
