"""What a store gives for some windows. There are two stores: the cache and the stream."""

from typing import NamedTuple, Protocol

import numpy as np

from tokenmill.arrays import Array, offsets_of, take_ranges
from tokenmill.format import Manifest
from tokenmill.loader.storage.kept import kept_type
from tokenmill.windows import Extent

# Each token has a byte of these flags.
UNSCORED = 1
OPENS = 2  # the first token of a record or an example
OPENS_PACKED = 4  # the same, in mode pack only
SECOND = 8  # its token type is 1

FILLER = -1  # the index of a row that only makes up a rank's batch, and has no target


def span_type(manifest: Manifest) -> np.dtype:
    """A span is the record that says where a row or a window lies among a store's tokens.

    Its first four fields are an Extent's. `source_length` is that of a pair's source side, or of a
    row's first branch.
    """
    sizes = ("length", "padding", "overlap", "stride", "source_length")
    fields = [(name, np.int32) for name in (*sizes, "reply_start")]  # of a chat's last reply
    return np.dtype([("start", np.int64), *fields, ("kept", kept_type(manifest))])


def extent_of(spans: Array) -> Extent:
    return Extent(spans["start"], spans["length"], spans["padding"], spans["overlap"])


def set_extent(spans: Array, extent: Extent) -> None:
    spans["start"], spans["length"], spans["padding"], spans["overlap"] = extent


class Windows(NamedTuple):
    """Some windows: their spans, and the arrays that those point into."""

    spans: Array
    tokens: Array  # with a margin, so that a padded row may reach past either end of its span
    flags: Array | None
    row_groups: object = None  # while these live, a stream does not reuse their part of the arrays
    seeds: Array | None = None  # those of the DrawnWindows


class DrawnWindows(NamedTuple):
    """The windows that some rows of batches are to hold."""

    indices: Array
    seeds: Array | None = None  # if the view is random
    skipped: Array | None = None  # leading tokens that the run has had at another length

    def take(self, rows: slice) -> "DrawnWindows":
        return DrawnWindows._make(None if values is None else values[rows] for values in self)


class Store(Protocol):
    def fetch(self, indices: Array, with_tokens: bool = True) -> Windows:
        """Without tokens, the spans and the flags are still right, and far less is read."""


def margin(context_length: int) -> int:
    """How many spare tokens a store keeps at each end of its arrays."""
    return context_length + 1


def compact(windows: Windows, margin: int) -> Windows:
    """A copy whose arrays hold only these windows, end to end."""
    spans = windows.spans.copy()

    def copied(values: Array) -> Array:
        spare = np.zeros(margin, values.dtype)
        return np.concatenate([spare, take_ranges(values, spans["start"], spans["length"]), spare])

    tokens, flags = copied(windows.tokens), None if windows.flags is None else copied(windows.flags)
    spans["start"] = margin + offsets_of(spans["length"])[:-1]
    return Windows(spans, tokens, flags)
