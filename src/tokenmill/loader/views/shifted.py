"""The view `shifted`: a tuple `(x, y)` in which `y` is one token ahead of `x`, as in nanoGPT."""

from dataclasses import dataclass

from tokenmill.loader.views.decoder import DecoderView
from tokenmill.loader.views.padding import Padded
from tokenmill.loader.views.view import Columns


@dataclass(kw_only=True)
class Shifted(DecoderView):
    name = "shifted"
    shift = 1

    def token_columns(self, rows: Padded) -> Columns:
        tokens = rows.inputs.take(rows.tokens, extra=1)
        columns = self.input_columns(rows, tokens[:, :-1])
        if self.cu_seqlens:
            columns["position_ids"] = self.restarting_positions(rows)
        columns["labels"] = self.masked_labels(rows, tokens[:, 1:])
        return columns
