"""The view `preference`: a dict with the chosen rows and then the rejected ones, as for DPO.

Until a batch is finished, its arrays keep one entry for each window, which holds both of its rows.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tokenmill.arrays import Array
from tokenmill.format import IGNORE, Source
from tokenmill.loader.storage.store import UNSCORED, Windows
from tokenmill.loader.views.padding import Padded, columns_before, masked_fill
from tokenmill.loader.views.view import Columns, TransformersView


@dataclass(kw_only=True)
class PreferenceView(TransformersView):
    name = "preference"
    default_for = "preference"
    rows_per_window = 2

    def refusal(self, source: Source) -> str | None:
        if source.kind != "preference":
            return (
                f"its kind is {source.kind}, and the view needs preferences; leave it out of "
                "`source`"
            )
        return None

    @property
    def needs_flags(self) -> bool:
        return True

    def row_lengths(self, spans: Array) -> list[Array]:
        """Both rows take the width of the longer, since they go into one tensor."""
        return [np.maximum(*_branch_lengths(spans))] * 2

    def layouts(self, spans: Array, lengths: list[Array], widths: list[Array]) -> list[Array]:
        """Padded has the first as its `inputs`, and the second as its `labels`."""
        starts = spans["start"], spans["start"] + spans["source_length"]
        layouts = []
        for start, length in zip(starts, _branch_lengths(spans), strict=True):
            indent = (widths[0] - length) * (self.pad_side == "left")
            layouts.append(np.array([start - indent, indent, indent + length, indent]))
        return layouts

    def target_mask(self, windows: Windows) -> Array:
        assert windows.flags is not None
        spans, width = windows.spans, max(int(windows.spans["length"].max()), 1)
        flags = windows.flags.take(spans["start"][:, None] + np.arange(width), mode="clip")
        return columns_before(spans["length"], width) & (flags & UNSCORED == 0) & self.labels_tokens

    def token_columns(self, rows: Padded) -> Columns:
        chosen, rejected = map(self._branch_columns, (rows, rows._replace(inputs=rows.labels)))
        return {name: np.stack([chosen[name], rejected[name]], axis=1) for name in chosen}

    def row_columns(self, indices: Array, spans: Array, layouts: list[Array]) -> Columns:
        columns = super().row_columns(indices, spans, layouts)
        if self.lengths:
            columns["lengths"] = np.stack([columns["lengths"], columns.pop("label_lengths")], 1)
        return columns

    def batch_columns(self, columns: Columns) -> dict[str, Any]:
        by_row = [name for name, values in columns.items() if values.ndim == 3 or name == "lengths"]
        return {name: np.concatenate(columns[name].swapaxes(0, 1)) for name in by_row}

    def _branch_columns(self, rows: Padded) -> Columns:
        assert rows.flags is not None
        layout = rows.inputs
        columns = self.input_columns(rows, layout.take(rows.tokens), with_mask=True)
        if self.pad_side == "left":
            columns["position_ids"] = np.maximum(np.arange(layout.width) - layout.start[:, None], 0)
        if self.labels_tokens:
            labels = np.where(layout.take(rows.flags) & UNSCORED, IGNORE, columns["input_ids"])
            columns["labels"] = masked_fill(labels, layout.outside(layout.start), IGNORE)
        return columns


def _branch_lengths(spans: Array) -> tuple[Array, Array]:
    return spans["source_length"], spans["length"] - spans["source_length"]
