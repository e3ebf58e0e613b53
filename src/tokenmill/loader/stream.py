"""Access with no cache: the row groups in use are read on demand and held in memory."""

import functools
import os
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

from tokenmill.loader import rows
from tokenmill.loader.shuffle import BLOCK_TOKENS
from tokenmill.loader.split import Array, Split, offsets_of, places_by_value

THREADS = 8  # enough to fetch a block at once


@functools.cache
def readers(process: int, threads: int) -> ThreadPoolExecutor:
    """Lasting threads reuse their memory. Each process has its own, as none survives a fork."""
    return ThreadPoolExecutor(threads)


class Group(NamedTuple):
    rows: Array
    first_windows: Array
    tokens: Array
    marks: Array | None


class StreamedWindows:
    """Holds each source's block and the one after it, and one more that is being read ahead."""

    def __init__(self, split: Split, with_marks: bool, extra_tokens: int) -> None:
        self.split, self.with_marks = split, with_marks
        self.limit_tokens = BLOCK_TOKENS * (2 * len(split.sources) + 1) + extra_tokens
        # More threads than cores pay only while they wait for a network.
        self.threads = THREADS if "://" in split.export.url else min(THREADS, os.cpu_count() or 1)
        self._groups: dict[int, Future[Group]] = {}  # the one used longest ago comes first

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_groups": {}}

    def _read(self, number: int) -> Group:
        split, manifest = self.split, self.split.manifest
        place, number_in_file = split.file_of(number)
        file = split.files[place]
        source = split.sources[file.source]
        columns = {*rows.columns_for_rows(source), *(rows.MARK_COLUMNS if self.with_marks else [])}
        table = split.export.read_row_group(file, number_in_file, sorted(columns))
        counts = rows.numbers(rows.column(table, split.count_column))
        return Group(
            rows.decode_rows(table, manifest, source, 0),
            split.group_starts[number] + offsets_of(counts),
            rows.items(table, "input_ids"),
            rows.decode_marks(table, source) if self.with_marks else None,
        )

    def _request(self, wanted: list[int]) -> None:
        """Begin to read the row groups that are not held, and forget others to make room."""
        held = {number: self._groups.pop(number) for number in wanted if number in self._groups}
        if missing := [number for number in wanted if number not in held]:
            tokens = self.split.group_tokens
            excess = tokens[[*self._groups, *wanted]].sum() - self.limit_tokens
            while excess > 0 and self._groups:
                oldest = next(iter(self._groups))
                excess -= tokens[oldest]
                del self._groups[oldest]
            threads = readers(os.getpid(), self.threads)
            held |= {number: threads.submit(self._read, number) for number in missing}
        self._groups |= held

    def prefetch(self, windows: Array) -> None:
        self._request(np.unique(self.split.group_of(windows)).tolist())

    def _by_group(self, windows: Array) -> Iterator[tuple[Group, Array, Array]]:
        """Each row group that has some of the windows, their places among them, and their spans."""
        wanted = dict(places_by_value(self.split.group_of(windows)))
        self._request(list(wanted))
        length = self.split.manifest.context_length
        for number, places in wanted.items():
            reading = self._groups.pop(number)  # so that a read that failed is tried again
            group = reading.result()
            self._groups[number] = reading
            spans = rows.find_spans(group.rows, group.first_windows, windows[places], length)
            yield group, places, spans

    def spans(self, windows: Array) -> Array:
        spans = np.empty(len(windows), rows.span_type(self.split.manifest))
        for _, places, found in self._by_group(windows):
            spans[places] = found
        return spans

    def fetch(self, windows: Array) -> rows.Windows:
        """Copy the windows out of their row groups, into arrays that look like the cache's."""
        manifest = self.split.manifest
        parts = list(self._by_group(windows))
        width = max(int(found["length"].max()) for _, _, found in parts)
        margin = rows.margin(manifest)
        size = margin + len(windows) * width + margin
        spans = np.empty(len(windows), rows.span_type(manifest))
        tokens = np.empty(size, manifest.vocabulary.dtype)
        marks = np.empty(size, np.uint8) if self.with_marks else None
        for group, places, found in parts:
            spans[places] = found
            # A window near the group's end is copied from further back, so as not to pass the end.
            reach = min(width, len(group.tokens))
            starts = np.minimum(found["start"], len(group.tokens) - reach)
            spans["start"][places] = margin + places * width + found["start"] - starts
            for copy, values in ((tokens, group.tokens), (marks, group.marks)):
                if copy is not None and values is not None:
                    slots = copy[margin:-margin].reshape(-1, width)
                    slots[places, :reach] = rows.take(values, starts, reach)
        return rows.Windows(spans, tokens, marks)
