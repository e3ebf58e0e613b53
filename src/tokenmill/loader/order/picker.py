"""Give each draw its window: a whole one by `Passes`, or a piece of one by `SourcePieces`."""

import numpy as np

from tokenmill.arrays import Array, parts_by_value
from tokenmill.loader.order.mixture import Draws
from tokenmill.loader.order.passes import Passes, PassOptions, window_seeds
from tokenmill.loader.order.pieces import SourcePieces, UsedTokens
from tokenmill.loader.storage.recut import RecutIndex
from tokenmill.loader.storage.resized import has_pieces
from tokenmill.loader.storage.split import SplitIndex
from tokenmill.loader.storage.store import DrawnWindows


class WindowPicker:
    def __init__(
        self, split: SplitIndex, options: PassOptions, used: dict[int, UsedTokens] | None = None
    ) -> None:
        self.split, self.options, self.used = split, options, used or {}
        length = split.context_length
        shorter = length < split.manifest.context_length and not options.replacement
        divides = all(has_pieces(split.manifest, name, length) for name in split.sources)
        self.in_pieces = in_pieces = shorter and divides and not isinstance(split, RecutIndex)
        self._passes = Passes(split.stored if in_pieces else split, options)
        # At the export's own length, a window is its one piece, but part of that may be used.
        sources = np.flatnonzero(split.sizes).tolist() if in_pieces else self.used
        self._pieces = {n: SourcePieces(self._passes, n, length, self.used.get(n)) for n in sources}
        self.sizes = self._passes.sizes.copy()  # the draws of each source's pass
        for n, pieces in self._pieces.items():
            self.sizes[n] = pieces.size

    def windows(self, draws: Draws, with_seeds: bool = False) -> DrawnWindows:
        whole, parts = self._locate(draws)
        windows, skipped = self._passes.windows(whole), np.zeros_like(draws.cursors)
        for n, own, pieces, used in parts:
            numbers = self._pieces[n].piece_numbers(windows[own], pieces)
            windows[own], skipped[own] = self.split.source_starts[n] + numbers, used
        seeds = None
        if with_seeds:
            # With replacement, a window may come twice in a pass.
            passes = draws.cursors // (1 if self.options.replacement else self.sizes[draws.sources])
            seeds = window_seeds(self.split, self.options.seed, passes, windows)
        return DrawnWindows(windows, seeds, skipped if skipped.any() else None)

    def partly_used(self, cursors: Array) -> Array:
        """For each source, the tokens after its cursor that an earlier length gave, in windows."""
        counts = np.zeros_like(cursors)
        for n in self.used:
            pieces = self._pieces[n]
            used = pieces.locate(cursors[n] + np.arange(pieces.tile * pieces.pieces))[2]
            counts[n] = round(used.sum() / pieces.length)
        return counts

    def whole_draws(self, draws: Draws) -> Draws:
        """The same draws, with cursors that count whole windows in place of pieces."""
        return self._locate(draws)[0]

    def _locate(self, draws: Draws) -> tuple[Draws, list[tuple[int, Array | slice, Array, Array]]]:
        """Also list each source in pieces, with its places among the draws and its pieces."""
        if not self._pieces:
            return draws, []
        cursors, parts = draws.cursors.copy(), []
        for n, own in parts_by_value(draws.sources):
            if n in self._pieces:
                cursors[own], pieces, used = self._pieces[n].locate(cursors[own])
                parts.append((n, own, pieces, used))
        return Draws(draws.sources, cursors), parts
