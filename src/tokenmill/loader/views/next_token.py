"""The view `next_token`: a tuple `(context, target)` with one target a row, as for an MLP."""

from dataclasses import dataclass

from tokenmill.arrays import Array
from tokenmill.format import IGNORE, SLIDING, Source
from tokenmill.loader.errors import OptionError
from tokenmill.loader.storage.store import extent_of
from tokenmill.loader.views.padding import Padded, masked_fill
from tokenmill.loader.views.view import Columns, View


@dataclass(kw_only=True)
class NextToken(View):
    name = "next_token"
    shift = 1

    def settle_options(self) -> None:
        if self.pad not in (None, "context") or self.pad_side not in (None, "left"):
            raise OptionError(
                "view 'next_token' always pads on the left to the context length; leave out `pad` "
                "and `pad_side`"
            )
        self.pad, self.pad_side = "context", "left"

    def refusal(self, source: Source) -> str | None:
        if source.mode not in SLIDING or source.stride != 1:
            return (
                "the view scores one token of each window, so the others would be lost; set "
                "window.stride to 1 with mode concat or slide, or use view='shifted'"
            )
        return None

    def target_range(self, spans: Array) -> tuple[Array, Array]:
        return extent_of(spans).end - 1, extent_of(spans).end

    def token_columns(self, rows: Padded) -> Columns:
        tokens = rows.inputs.take(rows.tokens, extra=1)
        is_filler = rows.labels.first_label == rows.labels.width
        labels = masked_fill(tokens[:, -1], is_filler, IGNORE)
        return self.input_columns(rows, tokens[:, :-1]) | {"labels": labels}
