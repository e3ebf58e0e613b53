"""What all views share: the options for padding, and the layout of a window in its row."""

from abc import ABC, abstractmethod
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Literal

import numpy as np

from tokenmill.arrays import Array
from tokenmill.format import Source
from tokenmill.loader.errors import OptionError, check_choice, whole_number
from tokenmill.loader.storage.split import SplitIndex
from tokenmill.loader.storage.store import SECOND, Windows, extent_of
from tokenmill.loader.views.kept import count_present, decoded
from tokenmill.loader.views.padding import Padded, attention_mask, columns_before, masked_fill

Columns = dict[str, Array]


@dataclass
class View(ABC):
    """A view's fields are its options, which docs/loader.md describes. None takes the default.

    `spans` always means a record for each window, of the type `storage.store.span_type`.
    """

    name: ClassVar[str]
    default_for: ClassVar[str | None] = None  # a kind of data
    count_column: ClassVar[str] = "windows"  # says how many windows a row of the export holds
    shift: ClassVar[int] = 0  # how many tokens the labels are ahead of the inputs
    is_random: ClassVar[bool] = False  # whether it needs `Padded.seeds`
    rows_per_window: ClassVar[int] = 1  # more, if a window's branches get a row each

    split: SplitIndex
    _: KW_ONLY
    pad: Literal["longest", "context"] | int | None = None
    pad_side: Literal["left", "right"] | None = None
    token_type_ids: bool | None = None
    index: bool = False
    lengths: bool = False
    seeds: bool = False

    def __post_init__(self) -> None:
        self.context_length = self.split.context_length
        self.sources = list(self.split.sources.values())
        self.settle_options()
        for name, source in self.split.sources.items():
            if reason := self._branches_refusal(source) or self.refusal(source):
                raise OptionError(f"view {self.name!r} does not go with source {name!r}: {reason}")

    def _branches_refusal(self, source: Source) -> str | None:
        if len(source.branches) <= self.rows_per_window:
            return None
        return (
            f"each of its rows has a {' and a '.join(source.branches)} sequence; name it alone in "
            "`source` with the default view, or name only the other sources"
        )

    def settle_options(self) -> None:
        """Fill in the defaults, and raise OptionError for a wrong value."""
        if self.pad is None:
            full = all(source.mode in ("concat", "pack") for source in self.sources)
            self.pad = "context" if full else "longest"
        if not isinstance(self.pad, str):
            whole_number("pad", self.pad, 1)
        elif self.pad not in ("longest", "context"):
            raise OptionError(
                f"pad is {self.pad!r}; give 'longest', 'context', or a multiple such as 8"
            )
        self.pad_side = self.pad_side or "right"
        check_choice("pad_side", self.pad_side, ["left", "right"])

    @abstractmethod
    def refusal(self, source: Source) -> str | None:
        """Why this view cannot be used on a source, and what to do instead."""

    @abstractmethod
    def token_columns(self, rows: Padded) -> Columns:
        """The arrays of a batch that come from the tokens."""

    def batch_columns(self, columns: Columns) -> dict[str, Any]:
        """What a batch has that belongs to no single row."""
        return {}

    @property
    def needs_flags(self) -> bool:
        return bool(self.token_type_ids)

    @property
    def needs_seeds(self) -> bool:
        return self.is_random or self.seeds

    @property
    def targets_depend_on_ids(self) -> bool:
        """Whether `target_mask` and `count_targets` need the windows' tokens."""
        return False

    def saved_options(self) -> dict[str, Any]:
        """What a state must hold besides its own fields, for `trace` to open this view again."""
        return {}

    def used_spans(self, windows: Windows) -> Array:
        """The part of each window that goes into its row."""
        return windows.spans

    @property
    def keeps_apart(self) -> bool:
        """Whether positions restart at each document, in place of an attention mask."""
        return False

    def row_lengths(self, spans: Array) -> list[Array]:
        """The columns that each window fills in the inputs, then in the labels if those differ."""
        return [np.minimum(np.maximum(extent_of(spans).end - self.shift, 0), self.context_length)]

    def padded(self, lengths: Array) -> Array:
        pad = self.pad
        multiple = pad if isinstance(pad, int) else self.context_length if pad == "context" else 1
        return np.minimum(-(-np.maximum(lengths, 1) // multiple) * multiple, self.context_length)

    def widest(self) -> int:
        """The most entries that one window can take in a batch's inputs."""
        longest = max(source.splits[self.split.name].longest for source in self.sources)
        return int(self.padded(np.array(longest - self.shift))) * self.rows_per_window

    def layouts(self, spans: Array, lengths: list[Array], widths: list[Array]) -> list[Array]:
        """For each entry of `row_lengths`, the arrays of its Layout, stacked."""
        stop, lead_in = lengths[0], spans["padding"]
        columns = np.minimum([lead_in, stop, self.first_label(spans)], stop)
        indent = widths[0] - stop if self.pad_side == "left" else 0
        return [np.vstack([spans["start"] - lead_in - indent, columns + indent])]

    def scored_before(self, spans: Array) -> Array | int:
        """How many of each window's first tokens are context only, as the one before scored them.

        In train that is none. Without a shift, the window before did not reach its last token.
        """
        return spans["overlap"] - 1 + self.shift if self.split.name in ("valid", "test") else 0

    def first_label(self, spans: Array) -> Array:
        return extent_of(spans).first_target(self.scored_before(spans)) - self.shift

    def target_range(self, spans: Array) -> tuple[Array, Array]:
        """The places in each window from and up to which tokens may be targets."""
        first = extent_of(spans).first_target(self.scored_before(spans))
        return first, self.row_lengths(spans)[0] + self.shift

    def target_mask(self, windows: Windows) -> Array:
        """For each window, which of its places the loss is taken on. Places count the lead-in."""
        first, stop = self.target_range(windows.spans)
        width = max(int(stop.max()), 1)
        return columns_before(stop, width) & ~columns_before(np.minimum(first, stop), width)

    def count_targets(self, windows: Windows) -> int:
        """How many targets a loss on these windows is averaged over."""
        if windows.flags is not None:
            return int(np.count_nonzero(self.target_mask(windows)))
        first, stop = self.target_range(windows.spans)
        return int(np.maximum(stop - first, 0).sum())

    def row_columns(self, indices: Array, spans: Array, layouts: list[Array]) -> Columns:
        """The arrays of a batch that have one number for each row."""
        columns = {"index": indices} if self.index else {}
        if self.lengths:
            for name, layout in zip(["lengths", "label_lengths"], layouts, strict=False):
                _, start, stop, _ = layout
                columns[name] = stop - start
        return columns

    def finished(self, columns: Columns) -> Columns:
        """One batch, after the work that would take too much memory for many batches at once."""
        return columns

    def input_columns(self, rows: Padded, inputs: Array, *, with_mask: bool = False) -> Columns:
        """Pad the inputs, in place if they are int64, and add what has their shape."""
        layout, pad_id = rows.inputs, self.split.manifest.vocabulary.pad_id
        padding = layout.outside(layout.start)
        columns = {"input_ids": masked_fill(inputs, padding, pad_id)}
        if with_mask:
            columns["attention_mask"] = attention_mask(padding, layout)
        if self.token_type_ids and rows.flags is not None:
            columns["token_type_ids"] = masked_fill(
                layout.take(rows.flags) & SECOND > 0, padding, 0
            )
        return columns


@dataclass(kw_only=True)
class TransformersView(View):
    """Its batch is a dict for `model(**batch)`. It has the kept columns, and predict no labels."""

    labels: str | None = None  # the kept column that takes the place of the tokens' labels

    def settle_options(self) -> None:
        super().settle_options()
        columns = self.split.manifest.kept
        self.kept = {name: columns[name] for source in self.sources for name in source.keep}
        for name in ("index", "lengths", "seeds"):
            if name in self.kept and getattr(self, name):
                raise OptionError(f"{name}=True would hide the kept column {name!r}; leave it out")
        self.labels = self.labels or ("labels" if "labels" in self.kept else None)
        if self.labels:
            check_choice("labels", self.labels, self.kept)
            if self.kept[self.labels].dtype == "string":
                raise OptionError(
                    f"the kept column {self.labels!r} is text, so it cannot be the labels; keep it "
                    "as class or multi_label, or give it another name in a `map`"
                )
        self.labels_tokens = not (self.labels or self.predicts)

    @property
    def predicts(self) -> bool:
        return self.split.name == "predict"

    def target_mask(self, windows: Windows) -> Array:
        return super().target_mask(windows) & self.labels_tokens

    def count_targets(self, windows: Windows) -> int:
        if self.labels and not self.predicts:
            return count_present(windows.spans["kept"][self.labels], self.kept[self.labels])
        return super().count_targets(windows) if self.labels_tokens else 0

    def row_columns(self, indices: Array, spans: Array, layouts: list[Array]) -> Columns:
        columns = {name: spans["kept"][name] for name in self.kept}
        return columns | super().row_columns(indices, spans, layouts)

    def finished(self, columns: Columns) -> Columns:
        for name, column in self.kept.items():
            columns[name] = decoded(columns[name], column)
        if self.labels:
            labels = columns.pop(self.labels)
            columns |= {} if self.predicts else {"labels": labels}
        return columns
