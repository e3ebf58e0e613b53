"""The option `weights`: one set of weights, or a schedule of them by step."""

from collections.abc import Mapping
from numbers import Real
from typing import Any, Literal

import msgspec
import numpy as np

from tokenmill.arrays import Array
from tokenmill.loader.errors import OptionError, check_choice, whole_number
from tokenmill.loader.storage.split import SplitIndex

Weights = Mapping[str, float] | Mapping[int, Mapping[str, float]]
WeighBy = Literal["windows", "tokens"]


class Schedule(msgspec.Struct, frozen=True):
    """Each source's weight at some steps. Constant weights have the one step 0."""

    steps: list[int]
    weights: dict[str, list[float]]
    # States of version 1 hold the "shares" themselves, whose last bits must not change.
    weigh_by: Literal["windows", "tokens", "shares"]

    @staticmethod
    def of(weights: Any, weigh_by: WeighBy, sources: list[str]) -> "Schedule":
        """Check the user's options. A source that a step leaves out has weight 0 there."""
        is_schedule = isinstance(weights, Mapping) and any(
            isinstance(value, Mapping) for value in weights.values()
        )
        by_step = weights if is_schedule else {0: weights}
        steps = sorted(whole_number("a step in weights", step, 0) for step in by_step)
        for step in steps:
            _check(by_step[step], sources, f" at step {step:,}" * is_schedule)
        names = [name for name in sources if any(name in by_step[step] for step in steps)]
        table = {name: [float(by_step[step].get(name, 0)) for step in steps] for name in names}
        return Schedule(steps if len(steps) > 1 else [0], table, weigh_by)

    @property
    def changes(self) -> bool:
        return len(self.steps) > 1

    def shares(self, split: SplitIndex) -> Array:
        """Each source's share of the windows, at each of the steps."""
        nothing = [0.0] * len(self.steps)
        shares = np.column_stack([self.weights.get(name, nothing) for name in split.sources])
        for name, size in zip(split.sources, split.sizes, strict=True):
            if not size and any(self.weights.get(name, nothing)):
                raise OptionError(
                    f"source {name!r} is too short to hold a window; give it weight 0"
                )
        if self.weigh_by == "tokens":
            shares /= split.tokens_per_window()
        return shares if self.weigh_by == "shares" else shares / shares.sum(axis=1, keepdims=True)


def from_step(steps: list[int], shares: Array, first: int) -> tuple[Array, Array]:
    """The steps and shares of a schedule, cut so that it begins at the step `first`.

    >>> [a.tolist() for a in from_step([0, 4], np.array([[1, 0], [0, 1]]), first=1)]
    [[1, 4], [[0.75, 0.25], [0.0, 1.0]]]
    """
    later = int(np.searchsorted(steps, first, "right"))
    low, high = max(later - 1, 0), min(later, len(steps) - 1)
    part = (first - steps[low]) / (steps[high] - steps[low]) if high > low else 0
    now = shares[low] + (shares[high] - shares[low]) * part
    return np.array([first, *steps[later:]]), np.vstack([now, shares[later:]])


def _check(weights: object, sources: list[str], where: str) -> None:
    if not isinstance(weights, Mapping):
        raise OptionError(
            f"weights{where} is {weights!r}; give a dict, such as {{'web': 3, 'code': 1}}"
        )
    for name, weight in weights.items():
        check_choice(f"a source in weights{where}", name, sources)
        if not isinstance(weight, Real) or not 0 <= float(weight) < np.inf:
            raise OptionError(
                f"the weight of {name!r}{where} is {weight!r}; give a number, 0 or more"
            )
    if not any(weights.values()):
        raise OptionError(f"no source has a weight above 0{where}; raise at least one")
