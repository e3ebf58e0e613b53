"""What came into a stage, what it kept, and what it dropped and why."""

from collections import Counter
from collections.abc import Iterable
from typing import Self, SupportsInt

import msgspec

EXAMPLES_PER_REASON = 20
EXAMPLE_CHARS = 500


class Example(msgspec.Struct, frozen=True):
    """Something that was dropped or passed over, for the user to read."""

    reason: str
    file: str
    line: int
    text: str


class Tally(msgspec.Struct):
    """One stage's account of one shard or source. Count `came` and `kept` apart from each other."""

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

    def check(self, stage: str) -> None:
        if self.came != self.kept + sum(self.dropped.values()):
            raise AssertionError(f"the ledger of {stage} does not add up: {self}")

    def __str__(self) -> str:
        line = f"kept {self.kept:,} of {self.came:,} {self.unit}"
        if self.dropped:
            line += "; dropped " + ", ".join(f"{n:,} {why}" for why, n in self.dropped.items())
        if self.notes:
            line += "; " + ", ".join(_counted(n, name) for name, n in self.notes.items())
        return line


def _counted(count: int, things: str) -> str:
    noun, space, rest = things.partition(" ")
    return f"{count:,} {noun.removesuffix('s') if count == 1 else noun}{space}{rest}"


Ledger = dict[str, dict[str, Tally]]  # stage, then source


def by_source(tallies: Iterable[tuple[str, Tally]]) -> dict[str, Tally]:
    totals: dict[str, Tally] = {}
    for source, tally in tallies:
        totals.setdefault(source, Tally(tally.unit)).add(tally)
    return totals


def first_examples(examples: Iterable[Example]) -> list[Example]:
    """The first few for each reason, each cut to a length that one can read."""
    seen: Counter[str] = Counter()
    first = []
    for example in examples:
        seen[example.reason] += 1
        if seen[example.reason] <= EXAMPLES_PER_REASON:
            first.append(msgspec.structs.replace(example, text=example.text[:EXAMPLE_CHARS]))
    return first
