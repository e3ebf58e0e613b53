"""The result of a diff, and its form in the terminal."""

import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from tokenmill.errors import counted, escape_controls
from tokenmill.format import Counts
from tokenmill.inspect.changes.moves import Amount, Move
from tokenmill.inspect.figures import percent
from tokenmill.inspect.params import as_param
from tokenmill.inspect.terminal import table

WIDTH = 100
COUNTED = ("documents", "windows", "tokens", "targets")
BySplit = dict[tuple[str, str], Amount]  # by source and split


@dataclass(frozen=True)
class Diff:
    """What changed between two exports. `print` shows it."""

    old: str  # its name, with the start of its fingerprint
    new: str
    same: bool  # whether both are the very same export
    unit: str  # what the amounts count: "documents", or "records" if any document has several
    held_out_to_train: Amount  # of the old valid and test
    train_to_held_out: Amount  # of the new valid and test
    moves: list[Move]
    removed: BySplit  # of the old export
    added: BySplit  # of the new one
    edited: BySplit  # of the old one: found again, but edited or cut at another place
    unknown: list[str]  # a sentence for each thing that the exports do not tell
    params: dict[str, tuple[Any, Any]]
    tokenizer: list[str]  # a sentence for each difference
    counts: dict[tuple[str, str], tuple[Counts, Counts]]  # only those that differ

    def __str__(self) -> str:
        lines = [f"old: {self.old}", f"new: {self.new}"]
        lines += ["", "They are the same export."] if self.same else self._sections()
        return "\n".join(map(escape_controls, lines))

    def _sections(self) -> Iterator[str]:
        sections = {
            "Text that moved between splits": self._moves(),
            f"{self.unit.capitalize()} removed, added or edited": self._records(),
            "Params": (f"{k}: {as_param(a)} -> {as_param(b)}" for k, (a, b) in self.params.items()),
            "Tokenizer": iter(self.tokenizer),
            "Counts": self._counts(),
        }
        for title, section in sections.items():
            yield from ("", title)
            yield from (f"  {line}".rstrip() for line in list(section) or ["No change."])

    def _moves(self) -> Iterator[str]:
        for label, amount in (
            ("Held out before, and in train now:", self.held_out_to_train),
            ("Held out now, and in train before:", self.train_to_held_out),
        ):
            text = f", with {_share(amount)} of their text" if amount.records else ""
            yield f"{label} {amount.records:,} of {counted(amount.of, self.unit)}{text}"
        if self.moves:
            yield ""
        yield from table(
            ["source", "from", "to", self.unit, "of the text", "for example"],
            [[*move[:3], *_cells(move.amount)] for move in self.moves],
        )
        for sentence in self.unknown:
            yield ""
            yield from textwrap.wrap(sentence, WIDTH - 2)

    def _records(self) -> Iterator[str]:
        changes = {"removed": self.removed, "added": self.added, "edited or cut": self.edited}
        return table(
            ["source", "split", "change", self.unit, "of the text", "for example"],
            [
                [*key, change, *_cells(amount)]
                for change, amounts in changes.items()
                for key, amount in amounts.items()
            ],
        )

    def _counts(self) -> Iterator[str]:
        def cell(old: int, new: int) -> str:
            return f"{old:,}" if old == new else f"{old:,} -> {new:,}"

        return table(
            ["source", "split", *COUNTED],
            [
                [*key, *(cell(getattr(old, name), getattr(new, name)) for name in COUNTED)]
                for key, (old, new) in self.counts.items()
            ],
        )


def _cells(amount: Amount) -> list[str]:
    return [f"{amount.records:,} of {amount.of:,}", _share(amount), amount.example]


def _share(amount: Amount) -> str:
    return "about " * amount.estimated + percent(amount.share)
