"""The ledger: what came into each stage, what it kept, and what it dropped and why."""

from collections.abc import Iterable
from typing import Literal, Self, SupportsInt

import msgspec

from tokenmill.errors import counted

# The report looks these notes up in the manifests of all releases, so their names are fixed.
BYTES, TOKENS = "bytes", "tokens"
UNKNOWN_TOKENS, SKIPPED_CHARS = "unknown tokens", "characters that have no token"
TOO_LONG, CUT_SHORT = "too long", "examples cut short"
ENCODED_WITH = "shards encoded with "  # the name of an engine follows
IN_SPLIT = "in {split}"
OVERLAP = "in {split} whose {what} is also in {earlier}"
# The values of its `what`.
Shared = Literal["text", "document in another unit", "group", "prompt", "source or target"]


class Tally(msgspec.Struct):
    """One stage's counts for one shard or source.

    Count `came` and `kept` independently, so that a loss with no reason is noticed.
    """

    unit: str  # plural: documents, records, tokens, ...
    came: int = 0
    kept: int = 0
    dropped: dict[str, int] = {}
    notes: dict[str, int] = {}  # other counts, which need not add up to anything

    def drop(self, reason: str, count: SupportsInt = 1) -> None:
        if count:
            self.dropped[reason] = self.dropped.get(reason, 0) + int(count)

    def note(self, name: str, count: SupportsInt = 1) -> None:
        if count:
            self.notes[name] = self.notes.get(name, 0) + int(count)

    def add(self, other: "Tally") -> Self:
        self.came += other.came
        self.kept += other.kept
        for reason, count in other.dropped.items():
            self.drop(reason, count)
        for name, count in other.notes.items():
            self.note(name, count)
        return self

    def __str__(self) -> str:
        line = f"kept {self.kept:,} of {counted(self.came, self.unit)}"
        if self.dropped:
            line += "; dropped " + ", ".join(counted(n, why) for why, n in self.dropped.items())
        if self.notes:
            line += "; " + ", ".join(counted(n, name) for name, n in self.notes.items())
        return line


Ledger = dict[str, dict[str, Tally]]  # by stage, then by source


def add_up(tallies: Iterable[tuple[str, Tally]]) -> dict[str, Tally]:
    """Sum the tallies that have the same key, such as those of one source's shards."""
    totals: dict[str, Tally] = {}
    for key, tally in tallies:
        totals.setdefault(key, Tally(tally.unit)).add(tally)
    return totals
