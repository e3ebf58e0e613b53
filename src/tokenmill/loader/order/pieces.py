"""The order at a length that divides the export's, such that a run can change its length.

Each shorter window is a piece of one stored window, and the stored windows keep their order at
every length. They are taken in tiles. A tile gives the first piece of each of its windows, then the
second of each, and so on, so that a batch seldom has two pieces of one window.

When the length changes, all tiles before the cursor are done, and only one is partly used. The
state keeps how many tokens of each of its windows are used, and the new length goes on from there.
"""

from typing import NamedTuple

import msgspec
import numpy as np

from tokenmill.arrays import Array, offsets_of, parts_by_value, run_starts
from tokenmill.loader.order.passes import Passes
from tokenmill.loader.storage.resized import sequences_of

TILE_WINDOWS = 256  # saved states rely on it


class UsedTokens(msgspec.Struct, frozen=True):
    """The tile in which a source's cursor was when the length last changed."""

    pass_number: int
    tile: int
    tokens: list[int]  # of each of its windows, from the window's start


class ShortWindows(NamedTuple):
    """The stored windows that end a text early, and so may have fewer pieces than the others."""

    places: Array  # in ascending order
    tokens: Array  # a full window counts as `context_length`
    missing: Array  # how many pieces those before each one lack, then how many all do

    @staticmethod
    def of(places: Array, tokens: Array, length: int, pieces: int) -> "ShortWindows":
        order = np.argsort(places)
        lacking = pieces - -(-tokens[order] // length)
        return ShortWindows(places[order], tokens[order], offsets_of(lacking))


class SourcePieces:
    """One source's pieces of one length. Its cursor counts them."""

    def __init__(
        self, whole: Passes, source: int, length: int, used: UsedTokens | None = None
    ) -> None:
        self.whole, self.source, self.length, self.used = whole, source, length, used
        options, self.full = whole.options, whole.split.context_length
        self.pieces, self.windows = self.full // length, int(whole.sizes[source])
        self.tile = max(TILE_WINDOWS, int(options.lanes[source])) if options.shuffle else 1
        windows, tokens = sequences_of(whole.split, source).short_windows(self.full)
        self.unshuffled = ShortWindows.of(windows, tokens, length, self.pieces)
        numbers = whole.subset.numbers(windows)
        self._numbers, self._tokens = numbers[numbers >= 0], tokens[numbers >= 0]
        self._latest: tuple[int, ShortWindows] | None = None
        self.size = int(self._pieces_before(self._short(0), np.array(self.windows)))

    def locate(self, cursors: Array) -> tuple[Array, Array, Array]:
        """For each cursor: its stored window's cursor, its piece, and how much of that is used."""
        passes, places = np.divmod(cursors, self.size)
        found = np.zeros((3, len(cursors)), np.int64)
        for number, own in parts_by_value(passes):
            short = self._short(number)
            tile = self._tile_of(short, places[own])
            tiles = np.unique(tile[run_starts(tile)])
            which = np.searchsorted(tiles, tile)
            used, left = self._contents(number, tiles)
            # Counted from each tile's end, because the pieces at its start may be used.
            ends = np.cumsum(np.count_nonzero(left, axis=(1, 2))) - self._tile_ends(short, tiles)
            row, column = np.divmod(np.flatnonzero(left)[ends[which] + places[own]], self.tile)
            piece = row - which * self.pieces
            found[0, own] = number * self.windows + tile * self.tile + column
            found[1, own] = piece
            if self.used:
                found[2, own] = np.maximum(used[which, column] - piece * self.length, 0)
        return found[0], found[1], found[2]

    def piece_numbers(self, windows: Array, pieces: Array) -> Array:
        """The number in the source, at this length, of one piece of each stored window."""
        first = self.whole.split.source_starts[self.source]
        return self._pieces_before(self.unshuffled, windows) - first * self.pieces + pieces

    def used_at(self, cursor: int) -> UsedTokens:
        number, place = divmod(cursor, self.size)
        tiles = self._tile_of(self._short(number), np.array([place]))
        (used,), (left,) = self._contents(number, tiles)
        still_to_come = int(self._tile_ends(self._short(number), tiles)[0]) - place
        piece, column = np.divmod(np.flatnonzero(left)[:-still_to_come], self.tile)
        np.maximum.at(used, column, (piece + 1) * self.length)
        return UsedTokens(number, int(tiles[0]), used.tolist())

    def first_unused(self) -> int:
        """The cursor that goes on from `used`."""
        assert self.used
        number, tiles = self.used.pass_number, np.array([self.used.tile])
        left = np.count_nonzero(self._contents(number, tiles)[1])
        return int(number * self.size + self._tile_ends(self._short(number), tiles)[0] - left)

    def unused_pieces_of(self, windows: Array) -> Array:
        """The cursors of all pieces that are still to come of these stored windows' cursors."""
        assert self.used
        first = self.used.pass_number * self.windows + self.used.tile * self.tile
        cursors = self.first_unused() + np.arange((windows.max() + self.tile - first) * self.pieces)
        return cursors[np.isin(self.locate(cursors)[0], windows)]

    def _short(self, pass_number: int) -> ShortWindows:
        if not self._latest or self._latest[0] != pass_number:
            places = self.whole.places(self.source, pass_number, self._numbers)
            short = ShortWindows.of(places, self._tokens, self.length, self.pieces)
            self._latest = pass_number, short
        return self._latest[1]

    def _pieces_before(self, short: ShortWindows, places: Array) -> Array:
        return places * self.pieces - short.missing[np.searchsorted(short.places, places)]

    def _tile_ends(self, short: ShortWindows, tiles: Array) -> Array:
        return self._pieces_before(short, np.minimum((tiles + 1) * self.tile, self.windows))

    def _tile_of(self, short: ShortWindows, places: Array) -> Array:
        ends = (short.places + 1) * self.pieces - short.missing[1:]
        missing = short.missing[np.searchsorted(ends, places, "right")]
        return (places + missing) // (self.pieces * self.tile)

    def _contents(self, pass_number: int, tiles: Array) -> tuple[Array, Array]:
        """The used tokens by tile and window, and what is left by tile, piece and window."""
        short, places = self._short(pass_number), tiles[:, None] * self.tile + np.arange(self.tile)
        tokens, used = np.where(places < self.windows, self.full, 0), np.zeros_like(places)
        low, high = (np.searchsorted(short.places, places + n) for n in (0, 1))
        tokens[low < high] = short.tokens[low[low < high]]
        if self.used and self.used.pass_number == pass_number:
            used[tiles == self.used.tile] = self.used.tokens
        starts = np.arange(self.pieces)[:, None] * self.length
        unfinished = np.where(used < tokens, tokens, 0)
        return used, (starts < unfinished[:, None]) & (starts + self.length > used[:, None])
