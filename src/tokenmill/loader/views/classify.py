"""The view `classify`: each example whole as one input, and a kept column as its label."""

from dataclasses import dataclass

from tokenmill.format import Source
from tokenmill.loader.views.padding import Padded
from tokenmill.loader.views.view import Columns, TransformersView

HOW_TO_JOIN = "set tokenize.pairs to joined, and build again"


@dataclass(kw_only=True)
class Classify(TransformersView):
    name = "classify"

    def settle_options(self) -> None:
        super().settle_options()
        self.labels_tokens = False
        if self.token_type_ids is None:
            self.token_type_ids = any(source.token_types for source in self.sources)

    def refusal(self, source: Source) -> str | None:
        if source.mode != "single":
            return "the view needs one example a row; set window.mode to single"
        if source.kind == "pair" and not source.joined:
            return f"its pairs were built as two inputs; use view='seq2seq', or {HOW_TO_JOIN}"
        return None

    def token_columns(self, rows: Padded) -> Columns:
        return self.input_columns(rows, rows.inputs.take(rows.tokens), with_mask=True)
