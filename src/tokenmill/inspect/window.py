"""A decoded window, and its two forms in the terminal."""

from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

from tokenmill.errors import counted, escape_controls
from tokenmill.inspect.terminal import wrap

BORDER = "│"
PARTIAL = "…"
ENDS_CHARS = 160  # of each end of a passage, in a trace
GUTTER = 20
DIM, BOLD, GREEN, MAGENTA, PLAIN = "2", "1", "32", "35", "0"
# In the margin, "target" means that a token counts in the loss, so a pair's sides get other names.
SIDE_NAMES = {"source": "side 1", "target": "side 2"}


class Token(NamedTuple):
    id: int
    text: str  # where tokens share a character, the last has it and the others are empty
    role: str  # a Role's name, in lower case
    target: bool
    special: bool


class TokenRun(NamedTuple):
    """Neighbouring tokens of one role, all targets or none."""

    role: str
    target: bool
    tokens: list[Token]


@dataclass(frozen=True)
class Passage:
    """What a window has of one record."""

    file: str  # inside the source's path
    line: int  # from 1; for a table or a JSON list, the row
    last_line: int
    exact: bool  # else the passage lies at `line` or after: its line ends could not be counted
    document: int
    opens: bool  # whether it starts with the record or example
    tokens: list[Token] = field(repr=False)
    branch: str = ""  # its name, if the row has several

    @property
    def text(self) -> str:
        return "".join(token.text for token in self.tokens)

    @property
    def place(self) -> str:
        lines = f"-{self.last_line}" if self.last_line > self.line else ""
        branch = f" ({self.branch})" if self.branch else ""
        return f"{self.file}:{self.line}{lines}{'' if self.exact else ' or later'}{branch}"

    @property
    def runs(self) -> list[TokenRun]:
        alike = groupby(self.tokens, lambda token: (token.role, token.target))
        return [TokenRun(role, target, list(tokens)) for (role, target), tokens in alike]


@dataclass(frozen=True)
class Window:
    """One example as a view gives it. `print` shows it."""

    split: str
    source: str
    index: int  # in `corpus.dataset(split, view, source=source)`
    view: str
    passages: list[Passage]
    pad_before: int
    pad_after: int  # up to the context length; under seq2seq, of the source side
    pads_to_context: bool  # else a batch, by default, pads only up to its longest window
    rank: int | None = None  # that trained on it, if it came from a step

    @property
    def tokens(self) -> list[Token]:
        return [token for passage in self.passages for token in passage.tokens]

    @property
    def text(self) -> str:
        return "".join(passage.text for passage in self.passages)

    @property
    def title(self) -> str:
        rank = "" if self.rank is None else f"rank {self.rank}, "
        targets = sum(token.target for token in self.tokens)
        return (
            f"{rank}{self.source} {self.split} window {self.index} ({self.view}): "
            f"{counted(len(self.tokens), 'tokens')}, {counted(targets, 'targets')}"
        )

    def padding(self, count: int) -> str:
        at_most = "" if self.pads_to_context else " at most, as a batch pads to its longest"
        return f"× {count:,}{at_most}"

    def show(self, *, color: bool = False, ids: bool = False, width: int = 100) -> str:
        """Each token with its borders. The margin tells targets, context and padding apart."""

        def paint(style: str, text: str) -> str:
            return f"\x1b[{style}m{text}\x1b[0m" if color and style != PLAIN else text

        def padding(count: int) -> list[str]:
            return [paint(DIM, f"{'  padding':{GUTTER}}{self.padding(count)}")] if count else []

        lines = [paint(BOLD, self.title), *padding(self.pad_before)]
        for passage in self.passages:
            continued = "" if passage.opens else " (continued)"
            lines.append(paint(BOLD, f"── {escape_controls(passage.place)}{continued}"))
            for role, target, tokens in passage.runs:
                name = "" if role == "text" else SIDE_NAMES.get(role, role)
                label = f"  {'target' if target else 'context':8}{name}"
                style = GREEN if target else PLAIN
                cells = [str(t.id) if ids else escape_controls(t.text) or PARTIAL for t in tokens]
                for line in wrap(cells, width - GUTTER - 1):
                    shown = [paint(MAGENTA if tokens[n].special else style, cells[n]) for n in line]
                    margin = paint(GREEN if target else DIM, f"{label:{GUTTER}}")
                    lines.append(margin + paint(DIM, BORDER).join(["", *shown, ""]))
        return "\n".join(lines + padding(self.pad_after))

    def trace(self, *, full: bool = False) -> str:
        """Each passage's file and line, with its text, or the two ends of a long one."""
        lines = [self.title]
        for passage in self.passages:
            text = passage.text
            if not full and len(text) > 3 * ENDS_CHARS:
                text = f"{text[:ENDS_CHARS]} […] {text[-ENDS_CHARS:]}"
            lines += [f"  {escape_controls(passage.place)}", f"    {escape_controls(text)}"]
        return "\n".join(lines)

    def __str__(self) -> str:
        return self.show()
