"""The view `prompt`: examples without their last reply, padded on the left, for `generate`."""

from dataclasses import dataclass

import numpy as np

from tokenmill.arrays import Array
from tokenmill.format import Source
from tokenmill.loader.views.causal import Causal


@dataclass(kw_only=True)
class Prompt(Causal):
    name = "prompt"

    @property
    def predicts(self) -> bool:
        return True

    def settle_options(self) -> None:
        self.pad_side = self.pad_side or "left"
        super().settle_options()

    def refusal(self, source: Source) -> str | None:
        if source.mode != "single":
            return "the view needs one example a row; set window.mode to single"
        return None

    def row_lengths(self, spans: Array) -> list[Array]:
        (lengths,) = super().row_lengths(spans)
        if self.split.name == "predict":  # its chats are stored without their last reply
            return [lengths]
        return [np.where(spans["reply_start"] > 0, spans["reply_start"], lengths)]
