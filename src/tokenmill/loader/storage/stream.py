"""The store that needs no cache: it reads row groups on demand, and holds a few in memory."""

import functools
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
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


def _read_into(
    buffer: TokenBuffer, start: int, tokens: Array, split: SplitIndex, group: int
) -> rows.RowIndex:
    wanted = tokens if buffer.with_tokens else None
    index, flags = rows.read_group(split, group, start, wanted, buffer.flags is not None)
    if buffer.flags is not None and flags is not None:
        buffer.flags[start : start + len(tokens)] = flags
    return index


class StreamedStore:
    """Holds two shuffle blocks of each source, and four more for what is prefetched."""

    def __init__(self, split: SplitIndex, with_flags: bool, with_tokens: bool = True) -> None:
        self.split, self.with_flags, self.with_tokens = split, with_flags, with_tokens
        self.span_type = kept.fetched_type(store.span_type(split.manifest))
        # For the lengths and the targets of other ranks' windows.
        self._without_tokens = StreamedStore(split, with_flags, False) if with_tokens else None
        self.reserve(0, 0)
        self._reset()

    def reserve(self, own_tokens: int, all_tokens: int) -> None:
        """Hold more row groups than those blocks: so many tokens of this rank, and of all ranks."""
        limit = self.split.block_tokens * (2 * len(self.split.sources) + 4) + own_tokens
        self.limit_tokens = min(limit, int(self.split.group_tokens.sum()))
        if self._without_tokens:
            self._without_tokens.reserve(all_tokens, all_tokens)

    def _reset(self) -> None:
        self._process = os.getpid()
        self._buffer: TokenBuffer | None = None
        self._groups: dict[int, LoadedGroup] = {}  # the one used longest ago comes first

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_buffer": None, "_groups": {}}

    def _request(self, wanted: list[int]) -> None:
        """Begin to read the row groups that are not held, and forget others to make room."""
        if self._process != os.getpid():  # reads that were under way did not survive the fork
            self._reset()
        held = {number: self._groups.pop(number) for number in wanted if number in self._groups}
        if missing := [number for number in wanted if number not in held]:
            tokens = self.split.group_tokens
            excess = tokens[[*self._groups, *wanted]].sum() - self.limit_tokens
            while excess > 0 and self._groups:
                oldest = next(iter(self._groups))
                excess -= tokens[oldest]
                del self._groups[oldest]
            held |= self._begin(missing)
            if len(held) < len(wanted):
                # Twice the room, for gaps. What is never written to takes no memory.
                size = 2 * max(self.limit_tokens, int(tokens[wanted].sum()))
                self._buffer = TokenBuffer(self.split, size, self.with_flags, self.with_tokens)
                self._groups = {}
                held = self._begin(wanted)
        self._groups |= held

    def _begin(self, numbers: list[int]) -> dict[int, LoadedGroup]:
        """Begin to read as many of these row groups as the buffer has room for."""
        if not (buffer := self._buffer):
            return {}
        free = buffer.allocate(self.split.group_tokens[numbers].tolist())
        return {
            n: LoadedGroup(self.split, n, buffer, *at) for n, at in zip(numbers, free, strict=False)
        }

    def prefetch(self, indices: Array) -> None:
        self._request(np.unique(self.split.group_of(indices)).tolist())

    def fetch(self, indices: Array, with_tokens: bool = True) -> store.Windows:
        wanted = dict(places_by_value(self.split.group_of(indices)))
        if self._without_tokens and not (with_tokens or wanted.keys() <= self._groups.keys()):
            return self._without_tokens.fetch(indices)
        self._request(list(wanted))
        spans = np.empty(len(indices), self.span_type)
        groups, length = [self._groups[n] for n in wanted], self.split.context_length
        try:
            for group, places in zip(groups, wanted.values(), strict=True):
                index = group.index.result()
                own = index.spans(indices[places], length)
                spans.put(places, kept.with_bytes(own, index.kept_bytes))
        except ExportError:
            self._reset()  # so that the next try reads afresh: other reads may have failed too
            raise
        return store.Windows(spans, groups[0].buffer.tokens, groups[0].buffer.flags, groups)
