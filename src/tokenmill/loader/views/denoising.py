"""What `masked` and `span_corruption` share: they frame a row's text, and hide parts of it."""

from abc import abstractmethod
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from tokenmill.arrays import Array, mix
from tokenmill.format import SLIDING, Source
from tokenmill.loader.errors import OptionError
from tokenmill.loader.storage.recut import RecutIndex
from tokenmill.loader.storage.store import Windows
from tokenmill.loader.views.padding import Padded, take_runs
from tokenmill.loader.views.view import Columns, View


@dataclass(kw_only=True)
class DenoisingView(View):
    """A row holds more or fewer tokens of text than its width, so `split` is cut to fit."""

    is_random = True

    def __post_init__(self) -> None:
        self.is_single = all(source.mode == "single" for source in self.split.sources.values())
        self.frame: list[int] = []  # the ids that the view adds, and so drops from a text's ends
        super().__post_init__()
        if (length := self.text_length()) < 1:
            raise OptionError(
                f"context_length is {self.context_length}, which leaves view {self.name!r} no "
                "room for text; raise it"
            )
        if not self.is_single:
            split = self.split
            self.split = RecutIndex(split.export, split.name, [*split.sources], "windows", length)

    @abstractmethod
    def text_length(self) -> int:
        """The most tokens of text that a row has room for."""

    @abstractmethod
    def lengths_of(self, text_lengths: Array) -> list[Array]:
        """As `row_lengths`, for texts of these lengths. An empty text gives an empty row."""

    @abstractmethod
    def hidden(self, text: Array, lengths: Array, seeds: Array) -> Array:
        """Which tokens of these rows of text the model must predict."""

    @abstractmethod
    def corrupt(self, text: Array, rows: Padded) -> Columns:
        """The batch's arrays, padded on the right."""

    def refusal(self, source: Source) -> str | None:
        if source.kind != "text":
            return f"its kind is {source.kind}, and the view needs text; leave it out of `source`"
        if source.mode == "pack":
            return "packed documents would see each other; set window.mode to concat or slide"
        if source.mode not in SLIDING and not self.is_single:
            return (
                "its window.mode is single, and the view cannot mix that with concat or slide; "
                "give all the sources the same mode, or leave it out of `source`"
            )
        if source.lead_in or source.stride != self.context_length:
            return (
                "the view cuts the text into rows that do not overlap; set window.stride to null "
                "and window.lead_in to false"
            )
        longest, room = source.splits[self.split.name].longest, self.text_length()
        if self.is_single and longest > room:
            return (
                f"its longest example has {longest:,} tokens, and a row has room for {room:,}; "
                "raise window.context_length"
            )
        return None

    def special_id(self, role: str) -> int:
        special = self.split.manifest.vocabulary.special
        if role not in special:
            raise OptionError(
                f"view {self.name!r} needs the special token {role!r}, and the tokenizer has none; "
                f"set vocab.special to {{{role}: <{role}>}} and run `dvc repro`"
            )
        return special[role]

    @property
    def needs_flags(self) -> bool:
        return False

    @property
    def targets_depend_on_ids(self) -> bool:
        return bool(self.frame)

    def saved_options(self) -> dict[str, Any]:
        own = (field.name for field in fields(self)[len(fields(View)) :])
        return {name: getattr(self, name) for name in ("context_length", *own)}

    def used_spans(self, windows: Windows) -> Array:
        """A text that starts or ends with a document's own frame must not get a second one."""
        spans = windows.spans.copy()
        start, length = spans["start"], spans["length"]
        for _ in self.frame:
            opens = (length > 0) & np.isin(windows.tokens[start], self.frame)
            start += opens
            length -= opens
            length -= (length > 0) & np.isin(windows.tokens[start + length - 1], self.frame)
        return spans

    def row_lengths(self, spans: Array) -> list[Array]:
        return self.lengths_of(spans["length"])

    def longest_text(self) -> int:
        longest = max(source.splits[self.split.name].longest for source in self.sources)
        return longest if longest < self.context_length else self.text_length()

    def widest(self) -> int:
        return int(self.padded(np.max(self.lengths_of(np.array(self.longest_text())))))

    def layouts(self, spans: Array, lengths: list[Array], widths: list[Array]) -> list[Array]:
        zeros = np.zeros(len(spans), np.int64)
        return [np.array([spans["start"], zeros, stop, zeros]) for stop in lengths]

    def target_mask(self, windows: Windows) -> Array:
        assert windows.seeds is not None
        spans, width = self.used_spans(windows), max(int(windows.spans["length"].max()), 1)
        text = take_runs(windows.tokens, spans["start"], width)
        hidden = self.hidden(text, spans["length"], windows.seeds)
        return _rolled(hidden, spans["start"] - windows.spans["start"])

    def token_columns(self, rows: Padded) -> Columns:
        columns = self.corrupt(text_of(rows.tokens, rows.spans), rows)
        if self.token_type_ids:
            columns["token_type_ids"] = np.zeros_like(columns["input_ids"])
        if self.pad_side == "left":
            # Labels that have a width of their own stay padded on the right.
            for name in columns.keys() - ({"labels"} if rows.labels is not rows.inputs else set()):
                columns[name] = _rolled(columns[name], rows.inputs.width - rows.inputs.stop)
        return columns


def text_of(tokens: Array, spans: Array) -> Array:
    """A row for each span. Past its end, a row holds arbitrary values."""
    return take_runs(tokens, spans["start"], max(int(spans["length"].max()), 1))


def random_bits(seeds: Array, count: int, dtype: type[np.unsignedinteger]) -> Array:
    """So many random numbers for each seed. A larger count gives the same ones, and more.

    >>> random_bits(np.array([7]), 3, np.uint8).tolist()
    [[215, 13, 50]]
    """
    hashes = -(-count * np.dtype(dtype).itemsize // 8)
    return mix(seeds[:, None], np.arange(hashes)).view(dtype)[:, :count]


def _rolled(rows: Array, shifts: Array) -> Array:
    """`np.roll` with a shift for each row."""
    return np.take_along_axis(rows, np.arange(rows.shape[1]) - shifts[:, None], axis=1)
