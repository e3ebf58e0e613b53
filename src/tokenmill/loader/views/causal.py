"""The view `causal`: a dict for transformers' models, which shift the labels themselves."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tokenmill.arrays import Array
from tokenmill.format import Source
from tokenmill.loader.views.decoder import DecoderView
from tokenmill.loader.views.padding import Padded
from tokenmill.loader.views.view import Columns, TransformersView


@dataclass(kw_only=True)
class Causal(TransformersView, DecoderView):
    name = "causal"
    count_column = "causal_windows"

    def settle_options(self) -> None:
        kept = (self.split.manifest.kept[name] for source in self.sources for name in source.keep)
        if self.predicts and all(column.dtype == "string" for column in kept):
            # These are prompts, and `generate` goes on from the last column.
            self.pad = "longest" if self.pad is None else self.pad
            self.pad_side = self.pad_side or "left"
        super().settle_options()
        if self.cu_seqlens is None:  # flash attention goes by the positions only at batch size 1
            self.cu_seqlens = self.keep_apart

    def refusal(self, source: Source) -> str | None:
        if source.lead_in:
            return (
                "it was built with window.lead_in, which transformers' models cannot use; give "
                "view='shifted' or view='next_token'"
            )
        return super().refusal(source)

    def row_lengths(self, spans: Array) -> list[Array]:
        (lengths,) = super().row_lengths(spans)
        if self.predicts:  # a pair's prompt is its source side
            return [np.where(spans["source_length"] > 0, spans["source_length"], lengths)]
        return [lengths]

    def first_label(self, spans: Array) -> Array:
        if self.pad_side == "left":
            return super().first_label(spans)
        # The model drops the label in column 0, so that one may stay equal to its input.
        return np.maximum(spans["padding"], self.scored_before(spans))

    def token_columns(self, rows: Padded) -> Columns:
        inputs = rows.inputs.take(rows.tokens).astype(np.int64)
        labels = {"labels": self.masked_labels(rows, inputs.copy())} if self.labels_tokens else {}
        columns = self.input_columns(rows, inputs, with_mask=not self.keep_apart)
        if self.keep_apart:
            columns["position_ids"] = self.restarting_positions(rows)
        elif self.pad_side == "left" and not self.predicts:
            positions = np.arange(rows.inputs.width) - rows.inputs.start[:, None]
            columns["position_ids"] = np.maximum(positions, 0)
        return columns | labels

    def batch_columns(self, columns: Columns) -> dict[str, Any]:
        if not self.keep_apart:
            return {}
        # With a cache, transformers would let attention cross the borders between documents.
        return super().batch_columns(columns) | {"use_cache": False}
