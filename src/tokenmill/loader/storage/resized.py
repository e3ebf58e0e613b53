"""Windows of another length than the export's, the same that a rebuild at that length would have.

In the modes concat and slide, windows are cut from sequences: a file's tokens, or a record's. Their
sizes settle where all windows lie, and the stored windows hold all their tokens.
"""

from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from tokenmill import windows
from tokenmill.arrays import Array, offsets_of, ranges, run_sums
from tokenmill.format import SLIDING, Manifest
from tokenmill.loader.errors import OptionError
from tokenmill.loader.storage import rows, store
from tokenmill.loader.storage.cached import CachedStore
from tokenmill.loader.storage.export import Export
from tokenmill.loader.storage.split import SplitIndex
from tokenmill.loader.storage.stream import StreamedStore
from tokenmill.windows import Extent


def _param(manifest: Manifest, section: str, source: str, key: str) -> Any:
    params = manifest.params[section]
    return (params | params["overrides"].get(source, {}))[key]


def has_pieces(manifest: Manifest, source: str, length: int) -> bool:
    """Whether a source's windows of this length are its stored windows, each cut into pieces."""
    slides = manifest.sources[source].mode in SLIDING
    no_stride = _param(manifest, "window", source, "stride") is None
    return slides and no_stride and manifest.context_length % length == 0


class Sequences(NamedTuple):
    """The sequences of one source, in order."""

    sizes: Array
    first_windows: Array  # the number of each one's first stored window, then one past the last
    lead_in: bool

    def short_windows(self, length: int) -> tuple[Array, Array]:
        """The stored windows of under `length` targets, and their targets. No stride may be set."""
        rest = (self.sizes + self.lead_in - 1) % length
        return self.first_windows[1:][rest > 0] - 1, rest[rest > 0]


def sequences_of(stored: SplitIndex, source: int) -> Sequences:
    if source not in stored.sequences:
        name, about = list(stored.sources.items())[source]
        if about.mode == "concat":
            shared = stored.context_length + 1 - about.stride  # by each row with the one before
            files = [file.row_groups for file in stored.files_of(name)]
            sizes = np.array([shared + sum(g.tokens - g.rows * shared for g in f) for f in files])
            counts = np.array([sum(group.windows for group in file) for file in files])
        else:
            sizes, counts = _read_records(stored, source)
        first_windows = stored.source_starts[source] + offsets_of(counts)
        stored.sequences[source] = Sequences(sizes, first_windows, about.lead_in)
    return stored.sequences[source]


def _read_records(stored: SplitIndex, source: int) -> tuple[Array, Array]:
    """Each record's tokens and windows. The manifest does not have them, so this reads its rows."""

    def read(group: int) -> Array:
        index, _ = rows.read_group(stored, group, 0, None, with_flags=False)
        extent = store.extent_of(index.rows)
        return np.array([extent.overlap, extent.new_tokens(), np.diff(index.first_windows)])

    groups = range(*stored.source_groups[source : source + 2])
    overlaps, tokens, counts = np.hstack(list(stored.export.map(read, groups)))
    records = np.append(np.flatnonzero(overlaps == 0), len(overlaps))
    return run_sums(tokens, records), run_sums(counts, records)


class WindowParts(NamedTuple):
    """Where some windows' tokens lie: a run of tokens in each of some stored windows."""

    counts: Array  # how many parts each window has
    stored_windows: Array  # this and the rest have an entry for each part
    starts: Array  # counted from the stored window's first real token
    lengths: Array


class _Cutting(NamedTuple):
    """How sequences are cut into windows. Each array has an entry for each source."""

    stride: Array
    lead: Array

    @staticmethod
    def of(split: SplitIndex) -> "_Cutting":
        length, sources = split.context_length, split.sources.values()
        leads = [windows.lead_of(length, source.stride, source.lead_in) for source in sources]
        return _Cutting(np.array([source.stride for source in sources]), np.array(leads))

    def at(self, sources: Array) -> tuple[Array, Array]:
        return self.stride[sources], self.lead[sources]


class ResizedIndex(SplitIndex):
    """The windows of one split at another length. `sources` has their strides and counts."""

    def __init__(
        self, export: Export, name: str, sources: list[str], count_column: str, length: int
    ) -> None:
        super().__init__(export, name, sources, "windows")
        self.stored = stored = SplitIndex(export, name, sources, "windows")
        self.count_column, self.context_length = count_column, length
        self.sources = {n: replace(s, stride=self._stride_of(n)) for n, s in self.sources.items()}
        self._cutting, self._stored_cutting = _Cutting.of(self), _Cutting.of(stored)

        # These have an entry for each sequence of all the sources.
        each = [sequences_of(stored, n) for n in range(len(sources))]
        self._sizes = np.concatenate([own.sizes for own in each])
        firsts = [own.first_windows[:-1] for own in each]
        self._stored_firsts = np.concatenate([*firsts, [len(stored)]])
        counts = [self._count_windows(*pair) for pair in zip(sources, each, strict=True)]
        self._firsts = offsets_of(np.concatenate(counts))
        self.number_windows(np.append(self._group_firsts(), self._firsts[-1]))

    def _count_windows(self, name: str, sequences: Sequences) -> Array:
        """Each sequence's windows. It also brings the source's counts up to date."""
        source, length = self.sources[name], self.context_length
        sizes = sequences.sizes + windows.lead_of(length, source.stride, source.lead_in)
        plain, causal = windows.count_windows(sizes, length, source.stride)
        longest = min(int(sizes.max()), length + 1)
        counts = replace(source.splits[self.name], windows=int(plain.sum()), longest=longest)
        self.sources[name] = replace(source, splits={self.name: counts})
        return causal if self.count_column == "causal_windows" else plain

    def _group_firsts(self) -> Array:
        """Each row group's first window. A window belongs to the row group in which it starts."""
        stored_firsts = self.stored.group_starts[:-1]
        stride, lead = self._cutting.at(self.group_sources)
        stored_stride, stored_lead = self._stored_cutting.at(self.group_sources)
        sequence = np.searchsorted(self._stored_firsts[1:-1], stored_firsts, "right")
        token = (stored_firsts - self._stored_firsts[sequence]) * stored_stride - stored_lead
        earlier = np.where(token > 0, -(-(token + lead) // stride), 0)
        firsts = np.minimum(self._firsts[sequence] + earlier, self._firsts[sequence + 1])
        return np.where(stored_firsts < len(self.stored), firsts, self._firsts[-1])

    def _stride_of(self, source: str) -> int:
        """The stride that a rebuild would have. Raises OptionError if only a rebuild can tell."""
        manifest, length = self.manifest, self.context_length
        stride = _param(manifest, "window", source, "stride") or length
        limits = manifest.params["split"]["limit"], _param(manifest, "split", source, "limit")
        if (mode := self.sources[source].mode) not in SLIDING:
            cause = f"its window.mode is {mode}, and only concat and slide can be cut anew"
        elif stride > length:
            cause = f"its window.stride is {stride}, which would skip tokens"
        elif any(limit.get(self.name) if isinstance(limit, dict) else limit for limit in limits):
            cause = "split.limit counts windows, so at that length it would keep other text"
        else:
            return stride
        raise OptionError(
            f"context_length={length} does not go with source {source!r}: {cause}; leave the "
            "source out, or change the params and rebuild"
        )

    def extents(self, indices: Array) -> tuple[Array, Extent]:
        """Each window's sequence, and its extent in that."""
        sequence = np.searchsorted(self._firsts, indices, "right") - 1
        stride, lead = self._cutting.at(self.source_of(indices))
        whole = Extent(np.zeros_like(lead), self._sizes[sequence], lead, np.zeros_like(lead))
        number = indices - self._firsts[sequence]
        return sequence, windows.window_of(whole, number, self.context_length, stride)

    def stored_window_at(self, sequence: Array, token: Array) -> tuple[Array, Array]:
        """The last stored window that starts at or before a token, and the token's place in it."""
        first, stop = self._stored_firsts[sequence], self._stored_firsts[sequence + 1]
        stride, lead = self._stored_cutting.at(self.stored.source_of(first))
        number = np.minimum((token + lead) // stride, stop - first - 1)
        return first + number, token - np.maximum(number * stride - lead, 0)

    def parts(self, indices: Array) -> WindowParts:
        sequence, extent = self.extents(indices)
        stride, lead = self._stored_cutting.at(self.source_of(indices))
        # Take stored windows as far apart as leaves no gap, until one reaches the window's end.
        width, stop = self.stored.context_length + 1, extent.start + extent.length
        apart, first = width // stride * stride, (extent.start + lead) // stride * stride - lead
        counts = 1 + np.maximum(-((first + width - stop) // apart), 0)
        own = np.repeat(np.arange(len(indices)), counts)
        begins = np.maximum(first[own] + ranges(0, counts) * apart[own], extent.start[own])
        ends = np.append(begins[1:], 0)
        ends[np.cumsum(counts) - 1] = stop
        return WindowParts(counts, *self.stored_window_at(sequence[own], begins), ends - begins)


class ResizedStore:
    """Makes the windows of a ResizedIndex from those of a store."""

    def __init__(self, split: ResizedIndex, stored: CachedStore | StreamedStore) -> None:
        self.split, self.stored, self.margin = split, stored, store.margin(split.context_length)

    def fetch(self, indices: Array, with_tokens: bool = True) -> store.Windows:
        sequence, extent = self.split.extents(indices)
        if isinstance(self.stored, CachedStore) and self.margin <= self.stored.margin:
            # The cache holds each sequence in one piece, so nothing needs to be copied.
            first, offset = self.split.stored_window_at(sequence, extent.start)
            spans = self.stored.spans(first)
            store.set_extent(spans, extent._replace(start=spans["start"] + offset))
            return self.stored.windows(spans, with_tokens)

        parts = self.split.parts(indices)
        found = self.stored.fetch(parts.stored_windows, with_tokens)
        found.spans["start"] += parts.starts
        found.spans["length"] = parts.lengths
        is_longer = self.split.context_length > self.split.stored.context_length
        if is_longer or parts.counts.max() > 1:  # else the stored arrays and their margins will do
            found = store.compact(found, self.margin)
        spans = found.spans.take(offsets_of(parts.counts)[:-1])
        store.set_extent(spans, extent._replace(start=spans["start"]))
        return found._replace(spans=spans)
