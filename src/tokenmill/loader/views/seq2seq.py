"""The view `seq2seq`: a dict with a pair's source as the inputs and its target as the labels."""

from dataclasses import dataclass

import numpy as np

from tokenmill.arrays import Array
from tokenmill.format import IGNORE, Source
from tokenmill.loader.views.classify import HOW_TO_JOIN
from tokenmill.loader.views.padding import Padded, masked_fill
from tokenmill.loader.views.view import Columns, TransformersView


@dataclass(kw_only=True)
class Seq2Seq(TransformersView):
    name = "seq2seq"
    default_for = "pair"

    def refusal(self, source: Source) -> str | None:
        if source.kind != "pair":
            return f"its kind is {source.kind}, and the view needs pairs; use view='causal'"
        if source.mode != "single":
            return "the view needs one pair a row; set window.mode to single, or use view='causal'"
        if source.joined:
            return (
                "its pairs were built as one input; use view='classify', or set tokenize.pairs to "
                "apart, and build again"
            )
        if self.labels:
            return (
                f"with {self.labels!r} as labels it would leave out the second text; {HOW_TO_JOIN}"
            )
        return None

    def row_lengths(self, spans: Array) -> list[Array]:
        return [spans["source_length"], spans["length"] - spans["source_length"]]

    def layouts(self, spans: Array, lengths: list[Array], widths: list[Array]) -> list[Array]:
        (source, target), zeros = lengths, np.zeros(len(spans), np.int64)
        labels = np.array([spans["start"] + source, zeros, target, zeros])  # padded on the right
        return [*super().layouts(spans, lengths, widths), labels]

    def target_range(self, spans: Array) -> tuple[Array, Array]:
        return spans["source_length"], spans["source_length" if self.predicts else "length"]

    def token_columns(self, rows: Padded) -> Columns:
        columns = self.input_columns(rows, rows.inputs.take(rows.tokens), with_mask=True)
        if self.labels_tokens:
            padding = rows.labels.outside(rows.labels.start)
            columns["labels"] = masked_fill(rows.labels.take(rows.tokens), padding, IGNORE)
        return columns
