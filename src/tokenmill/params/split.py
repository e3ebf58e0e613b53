"""The section `split`."""

from typing import Any, Literal

from tokenmill.errors import InputError
from tokenmill.params.section import Overridable, Positive

SplitName = Literal["train", "valid", "test", "predict"]


class SplitParams(Overridable, frozen=True, kw_only=True):
    valid: int | float = 0.05
    """The size of valid: a share of each source, or a number of documents."""
    test: int | float = 0.05
    """The size of test, given in the same way."""
    by: Literal["auto", "document", "unit", "position"] = "auto"
    """Hold out whole documents, paragraphs or lines (`unit`), or the end of each source. `auto`
    uses the first of these that divides the source into at least 100 groups."""
    stratify: str | None = None
    """A kept column whose labels each get their share of valid and test."""
    seed: int = 0
    """The seed that chooses which text is held out."""
    limit: Positive | dict[SplitName, Positive] | None = None
    """The most windows in each split but predict, or in some splits, such as `{valid: 500}`."""

    def limit_of(self, split: Any) -> int | None:
        if split == "predict":
            return None
        return self.limit.get(split) if isinstance(self.limit, dict) else self.limit

    def check_stratify(self, kept: dict[str, list[str]]) -> None:
        """A column that is set for all sources is a mistake only if none of them keeps it."""
        for name, own in kept.items():
            column, is_own = self.of(name).stratify, "stratify" in self.overrides.get(name, {})
            if column and not any(column in keep for keep in ([own] if is_own else kept.values())):
                raise InputError(
                    f"split.stratify is {column!r}, which is no kept column; "
                    f"add it to sources.{name}.keep"
                )

    def check(self, place: str) -> None:
        for name, size in (("valid", self.valid), ("test", self.test)):
            if not (size >= 0 if isinstance(size, int) else 0 <= size < 1):
                raise InputError(
                    f"{place}.{name} is {size}; give a share below 1, or a whole number of "
                    "documents"
                )
        if self.stratify and self.by == "position":
            raise InputError(f"{place}.stratify cannot go with by: position; set `by` to auto")
        if isinstance(self.limit, dict) and "predict" in self.limit:
            raise InputError(
                f"{place}.limit cannot cap predict, which keeps every row; remove that key, and "
                "choose its rows with the source's `where`"
            )
        if sum(size for size in (self.valid, self.test) if isinstance(size, float)) >= 1:
            raise InputError(f"{place}.valid and {place}.test leave nothing to train on; lower one")
