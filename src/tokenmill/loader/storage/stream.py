"""The store that needs no cache: it reads row groups on demand, and holds a few in memory."""

import functools
import os
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import compress
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from tokenmill.arrays import Array, places_by_value
from tokenmill.loader.errors import ExportError
from tokenmill.loader.storage import kept, rows, store
from tokenmill.loader.storage.split import SplitIndex


@functools.cache
def _reader_threads(process: int, threads: int) -> ThreadPoolExecutor:
    """Long-lived threads reuse their memory. Each process has its own, as none survives a fork."""
    return ThreadPoolExecutor(threads)


class TokenBuffer:
    """Arrays like the cache's, in which each row group that is in memory has a slice.

    A slice is free again once nothing refers to it, so none is reused during a read or a batch.
    """

    def __init__(self, split: SplitIndex, size: int, with_flags: bool, with_tokens: bool) -> None:
        self.margin, self.with_tokens = store.margin(split.context_length), with_tokens
        self.tokens = np.empty(size + 2 * self.margin, split.manifest.vocabulary.dtype)
        self.flags = np.empty(len(self.tokens), np.uint8) if with_flags else None
        self._taken: WeakValueDictionary[int, Array] = WeakValueDictionary()

    def allocate(self, sizes: list[int]) -> Iterator[tuple[int, Array]]:
        """Yield the start and the tokens of a free slice of each size, while there is room."""
        ahead, start = sorted(self._taken.items(), reverse=True), self.margin
        for size in sizes:
            while ahead and ahead[-1][0] < start + size:
                begin, taken = ahead.pop()
                start = begin + len(taken)
            if start + size + self.margin > len(self.tokens):
                return
            tokens = self._taken[start] = self.tokens[start : start + size]
            yield start, tokens
            start += size


class LoadedGroup:
    """A row group that a thread reads into its slice of the buffer."""

    def __init__(
        self, split: SplitIndex, number: int, buffer: TokenBuffer, start: int, tokens: Array
    ) -> None:
        self.buffer, self.tokens = buffer, tokens
        threads = _reader_threads(os.getpid(), split.export.threads)
        self.index = threads.submit(_read_into, buffer, start, tokens, split, number)


Groups = dict[int, LoadedGroup]  # by number


def _read_into(
    buffer: TokenBuffer, start: int, tokens: Array, split: SplitIndex, group: int
) -> rows.RowIndex:
    wanted = tokens if buffer.with_tokens else None
    index, flags = rows.read_group(split, group, start, wanted, buffer.flags is not None)
    if buffer.flags is not None and flags is not None:
        buffer.flags[start : start + len(tokens)] = flags
    return index


class StreamedStore:
    """Holds the row groups that are prefetched, and those of each source that were used last.

    Each source has a limit of its own, or a busy one would push out those of a rare one.
    """

    def __init__(self, split: SplitIndex, with_flags: bool, with_tokens: bool = True) -> None:
        self.split, self.with_flags, self.with_tokens = split, with_flags, with_tokens
        self.span_type = kept.fetched_type(store.span_type(split.manifest))
        # For the lengths and the targets of other ranks' windows.
        self._without_tokens = StreamedStore(split, with_flags, False) if with_tokens else None
        self._most_unused_tokens = 4 * split.block_tokens  # see `prefetch`
        two_blocks = np.full(len(split.sources), 2 * split.block_tokens)
        self.set_limits(two_blocks, two_blocks)
        self._reset()

    def set_limits(self, own_tokens: Array, all_tokens: Array) -> None:
        """Say how many tokens of each source this rank, and all ranks, are reading at a time."""
        self.limits = own_tokens
        if self._without_tokens:
            self._without_tokens.set_limits(all_tokens, all_tokens)

    def hold_for_all_ranks(self) -> None:
        """Raise the limits to those of all ranks, whose tokens are about to be fetched too."""
        assert self._without_tokens
        self.limits = self._without_tokens.limits

    def _reset(self) -> None:
        self._process = os.getpid()
        self._buffer: TokenBuffer | None = None
        self._prefetched: Groups = {}
        self._used: Groups = {}  # the one used longest ago comes first

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_buffer": None, "_prefetched": {}, "_used": {}}

    def prefetch(self, numbers: list[int]) -> None:
        """Begin to read these row groups, and hold them in place of those of the last call.

        Some that were prefetched and never used stay too, since after a change of weights they are
        usually needed a little later.
        """
        held = self._held(numbers)
        unused = [n for n in self._prefetched if n not in held and n not in self._used]
        fits = np.cumsum(self.split.group_tokens[unused]) <= self._most_unused_tokens
        self._prefetched = held | self._held(compress(unused, fits))  # the oldest come last
        groups = self._read_missing(numbers)
        self._prefetched = groups | self._prefetched

    def fetch(self, indices: Array, with_tokens: bool = True) -> store.Windows:
        wanted = dict(places_by_value(self.split.group_of(indices)))
        if self._without_tokens and not with_tokens and len(self._held(wanted)) < len(wanted):
            return self._without_tokens.fetch(indices)
        groups = self._use(list(wanted))
        spans, in_row = np.empty(len(indices), self.span_type), np.empty_like(indices)
        try:
            for group, places in zip(groups, wanted.values(), strict=True):
                index = group.index.result()
                found, in_row[places] = index.find(indices[places])
                spans.put(places, kept.with_bytes(index.rows.take(found), index.kept_bytes))
        except ExportError:
            self._reset()  # so that the next try reads afresh: other reads may have failed too
            raise
        spans = rows.cut_to_windows(spans, in_row, self.split.context_length)
        return store.Windows(spans, groups[0].buffer.tokens, groups[0].buffer.flags, groups)

    def _held(self, numbers: Iterable[int]) -> Groups:
        if self._process != os.getpid():  # reads that were under way did not survive the fork
            self._reset()
        held = self._used | self._prefetched
        return {n: held[n] for n in numbers if n in held}

    def _use(self, wanted: list[int]) -> list[LoadedGroup]:
        """Make these the row groups that were used last, and forget those beyond the limits."""
        held = self._held(wanted)
        others = [n for n in self._used if n not in held]
        if any(n not in self._used for n in wanted):
            others = self._within_limits(others, wanted)
        self._used = {n: self._used[n] for n in others} | held
        groups = self._read_missing(wanted)
        self._used |= groups
        return [groups[n] for n in wanted]

    def _within_limits(self, numbers: list[int], wanted: list[int]) -> list[int]:
        """The most recently used of these row groups, as many as fit beside the wanted ones."""
        room, fitting = self.limits.tolist(), []
        for n in [*wanted, *reversed(numbers)]:
            source = self.split.group_sources[n]
            room[source] -= self.split.group_tokens[n]
            fitting.append(room[source] >= 0)
        return list(compress(numbers, reversed(fitting)))

    def _read_missing(self, numbers: list[int]) -> Groups:
        """Begin to read the row groups that are not held. Return all of them, in one buffer."""
        groups = self._held(numbers)
        groups |= self._begin([n for n in numbers if n not in groups])
        if len(groups) == len(numbers):
            return groups
        self._reset()
        tokens = self.split.group_tokens
        most_held = self.limits.sum() + tokens[numbers].sum() + self._most_unused_tokens
        needed = min(most_held, tokens.sum())
        # Twice the room, for gaps. What is never written to takes no memory.
        self._buffer = TokenBuffer(self.split, 2 * int(needed), self.with_flags, self.with_tokens)
        return self._begin(numbers)

    def _begin(self, numbers: list[int]) -> Groups:
        """Begin to read as many of these row groups as the buffer has room for."""
        if not (buffer := self._buffer) or not numbers:
            return {}
        free = buffer.allocate(self.split.group_tokens[numbers].tolist())
        return {
            n: LoadedGroup(self.split, n, buffer, *at) for n, at in zip(numbers, free, strict=False)
        }
