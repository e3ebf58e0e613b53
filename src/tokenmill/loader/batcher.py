"""Join storage and a view: from the indices of windows to the arrays of batches."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from tokenmill.arrays import Array, mix, offsets_of
from tokenmill.loader.storage.cache import Cache
from tokenmill.loader.storage.cached import CachedStore
from tokenmill.loader.storage.kept import missing_values
from tokenmill.loader.storage.resized import ResizedIndex, ResizedStore
from tokenmill.loader.storage.store import (
    FILLER,
    DrawnWindows,
    Store,
    Windows,
    extent_of,
    set_extent,
)
from tokenmill.loader.storage.stream import StreamedStore
from tokenmill.loader.views.padding import Layout, Padded
from tokenmill.loader.views.view import Columns, View

TOKENS_AT_ONCE = 1 << 18  # small batches are made together, up to so many tokens in all

# glibc returns a freed array to the system unless it has freed a larger one before (see
# M_MMAP_THRESHOLD in `man mallopt`). Each batch would then fault in new pages, which takes five
# times as long as making it. This array is freed at once, and its pages are never touched.
np.empty(1 << 24, np.uint8)


class Batcher:
    def __init__(self, view: View, cache: Cache | None) -> None:
        """With no cache, it streams."""
        self.view, split, flags = view, view.split, view.needs_flags
        stored = (
            CachedStore(split.stored, cache, flags) if cache else StreamedStore(split.stored, flags)
        )
        self.stream = stored if isinstance(stored, StreamedStore) else None
        self.store: Store = (
            ResizedStore(split, stored) if isinstance(split, ResizedIndex) else stored
        )

    def widths(self, indices: Array) -> list[Array]:
        """The entries that each window would take in a batch of its own, by `View.row_lengths`."""
        spans = self.store.fetch(indices, with_tokens=False).spans
        view = self.view
        return [view.padded(each) * view.rows_per_window for each in view.row_lengths(spans)]

    def count_targets(self, drawn: DrawnWindows) -> int:
        """The targets of any rank's windows."""
        with_tokens = self.view.targets_depend_on_ids
        if self.stream and with_tokens:
            self.stream.hold_for_all_ranks()
        return self.view.count_targets(self.fetch(drawn, with_tokens))

    def row_groups(self, indices: Array) -> list[int]:
        """The row groups that hold these windows' tokens."""
        split, indices = self.view.split, indices[indices != FILLER]
        if isinstance(split, ResizedIndex) and len(indices):
            indices = split.parts(indices).stored_windows
        return np.unique(split.stored.group_of(indices)).tolist()

    def fetch(self, drawn: DrawnWindows, with_tokens: bool = True) -> Windows:
        # A filler row is any window, emptied. One of the same step costs a stream no further read.
        view, indices, filler = self.view, drawn.indices, drawn.indices == FILLER
        windows = self.store.fetch(np.where(filler, max(indices.max(), 0), indices), with_tokens)
        spans = windows.spans
        if drawn.skipped is not None:
            # Without a shift, a full window's last token is for the next window to show.
            seen = np.minimum(spans["length"], view.context_length + view.shift - spans["padding"])
            spans["length"] = np.where(drawn.skipped > 0, seen, spans["length"])
            set_extent(spans, extent_of(spans).without_first(drawn.skipped))
        if filler.any():
            for field in ("length", "padding", "overlap", "source_length", "reply_start"):
                spans[field][filler] = 0
            spans["kept"][filler] = missing_values(spans)
        return windows._replace(seeds=drawn.seeds)

    def batches(
        self, drawn: DrawnWindows, sizes: Array, windows: Windows | None = None
    ) -> Iterator[Columns]:
        """Yield a batch of each size. `windows` has their tokens, if those are fetched already.

        NumPy's overhead would dominate small batches, so most work is done for all steps at once.
        """
        view, (indices, seeds, _) = self.view, drawn
        windows, first_rows = windows or self.fetch(drawn), offsets_of(sizes)
        spans = view.used_spans(windows)
        lengths = view.row_lengths(spans)
        widths = [view.padded(np.maximum.reduceat(each, first_rows[:-1])) for each in lengths]
        layouts = view.layouts(spans, lengths, [np.repeat(w, sizes) for w in widths])
        row_columns = view.row_columns(indices, spans, layouts)
        if view.seeds and seeds is not None:  # unrelated to the view's own, and never negative
            row_columns["seeds"] = (mix(seeds, -1) >> 1).astype(np.int64)

        for shape, borders in _groups(first_rows, widths):
            rows = slice(borders[0], borders[-1])
            sides = [Layout._make([*a[:, rows], w]) for a, w in zip(layouts, shape, strict=True)]
            own_seeds = None if seeds is None else seeds[rows]
            padded = Padded(
                windows.tokens, windows.flags, sides[0], sides[-1], spans[rows], own_seeds
            )
            columns = view.token_columns(padded)
            columns |= {name: values[rows] for name, values in row_columns.items()}
            if len(borders) == 2:
                yield view.finished(columns)
            else:
                for start, stop in pairwise(border - rows.start for border in borders):
                    yield view.finished({name: each[start:stop] for name, each in columns.items()})


def _groups(first_rows: Array, widths: list[Array]) -> Iterator[tuple[list[int], list[int]]]:
    """Group consecutive steps of equal widths. Yield the widths, and the steps' borders in rows."""
    group = offsets_of(widths[0] * np.diff(first_rows))[:-1] // TOKENS_AT_ONCE
    firsts = np.flatnonzero(np.diff([group, *widths], prepend=-1).any(axis=0)).tolist()
    shapes, borders = np.transpose(widths).tolist(), first_rows.tolist()
    for first, stop in pairwise([*firsts, len(shapes)]):
        yield shapes[first], borders[first : stop + 1]
