"""The section `window`."""

from typing import Literal

from tokenmill.errors import InputError
from tokenmill.params.section import NonNegative, Overridable, Positive

Side = Literal["source", "target"]


class WindowParams(Overridable, frozen=True, kw_only=True):
    context_length: Positive = 256
    """The most tokens that the model sees at once."""
    stride: Positive | None = None
    """The distance between window starts in `concat` and `slide`. By default, it is
    `context_length`."""
    mode: Literal["auto", "concat", "slide", "pack", "single"] = "auto"
    """How tokens are cut into windows. `auto` means `concat` for text that keeps no columns, and
    `single` for everything else."""
    lead_in: bool = False
    """In `slide`, pad before each record so that its first tokens are targets too."""
    examples: Literal["conversation", "turn"] = "conversation"
    """Whether a chat gives as few examples as possible, or one for each reply."""
    loss: Literal["assistant", "last", "all"] = "assistant"
    """Which tokens of a chat are targets: all replies, the last reply, or every token."""
    too_long: Literal["fail", "drop", "keep_start", "keep_end"] = "fail"
    """What to do with an example that does not fit."""
    cut_side: Literal["both", "source", "target"] = "both"
    """Which side of a pair may be truncated. If the other is too long, the pair is dropped."""
    min_length: NonNegative | dict[Side, NonNegative] = 0
    """Drop examples with fewer tokens. For pairs, this applies to each side, and may differ:
    `{source: 4, target: 2}`."""
    max_length: Positive | dict[Side, Positive] | None = None
    """Examples with more tokens are too long. It may differ by side too. By default, it is
    `context_length`."""

    @property
    def step(self) -> int:
        return self.stride or self.context_length

    def bounds(self, side: Side = "source") -> tuple[int, int]:
        """Return the fewest and the most tokens of an example, or of one side of a pair."""
        low, high = self.min_length, self.max_length
        least = low.get(side) if isinstance(low, dict) else low
        most = high.get(side) if isinstance(high, dict) else high
        return least or 0, min(most or self.context_length, self.context_length)

    def check(self, place: str) -> None:
        if self.context_length > 1 << 24:
            raise InputError(f"{place}.context_length is over the limit of {1 << 24:,}; lower it")
        if self.step > self.context_length:
            raise InputError(
                f"{place}.stride is {self.stride}, which would skip tokens; "
                f"set it from 1 to the context length, {self.context_length}"
            )
        for least, most in (self.bounds("source"), self.bounds("target")):
            if least > most:
                raise InputError(f"{place}.min_length is {least}; set it to {most} or less")
