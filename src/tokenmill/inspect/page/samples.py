"""Lay out sample windows for the page. Long ones are shortened, but never where the loss starts."""

import unicodedata
from collections import Counter
from itertools import groupby
from typing import NamedTuple

from tokenmill.format import SPLITS
from tokenmill.inspect.reading import sample
from tokenmill.inspect.window import Passage, Token, TokenRun, Window
from tokenmill.loader import Corpus, OptionError

WINDOWS = 2  # of each source
WINDOW_TOKENS, MOST_PASSAGES = 400, 8  # past either, no further record of a window is shown
HEAD_BOXES, TAIL_BOXES = 90, 30  # shown of a long run of tokens
FIRST_TURNS, LATER_TURNS = 3, 7  # shown from a record's start, and from its first target on


class Box(NamedTuple):
    """A token, or all the tokens that one character needs."""

    ids: list[int]
    text: str
    target: bool
    special: bool


class Gap(NamedTuple):
    """Tokens that are not shown."""

    tokens: int
    targets: int


class ShownTurn(NamedTuple):
    """Neighbouring tokens of one role."""

    role: str
    has_loss: bool
    direction: str
    pieces: list[Box | Gap]


class Sample(NamedTuple):
    window: Window
    first_target: int | None  # counted from 1
    labels: list[str]  # the kept columns that the loss can be taken on
    passages: list[tuple[Passage, list[ShownTurn | Gap]]]
    rest: Gap  # in the records that are not shown


def of_source(corpus: Corpus, name: str) -> list[Sample]:
    source, kept = corpus.manifest.sources[name], corpus.manifest.kept
    split = next(split for split in SPLITS if split in source.splits)
    labels = [column for column in source.keep if kept[column].dtype != "string"]
    try:
        return [_lay_out(window, labels) for window in sample(corpus, split, WINDOWS, source=name)]
    except OptionError:  # the default view refuses this source, but the rest of the page is of use
        return []


def direction_of(text: str) -> str:
    """The direction of most letters. A browser goes by the first, which may be a template's.

    >>> direction_of("<s> مرحبا"), direction_of("Say مرحبا to them")
    ('rtl', 'ltr')
    """
    kinds = Counter(map(unicodedata.bidirectional, text))
    return "rtl" if kinds["R"] + kinds["AL"] > kinds["L"] else "ltr"


def _lay_out(window: Window, labels: list[str]) -> Sample:
    shown: list[Passage] = []
    for passage in window.passages[:MOST_PASSAGES]:
        if passage.branch or sum(len(each.tokens) for each in shown) < WINDOW_TOKENS:
            shown.append(passage)
    rest = _gap([token for passage in window.passages[len(shown) :] for token in passage.tokens])
    first = next((n for n, token in enumerate(window.tokens, 1) if token.target), None)
    return Sample(window, first, labels, [(passage, _turns(passage)) for passage in shown], rest)


def _turns(passage: Passage) -> list[ShownTurn | Gap]:
    by_role = [list(runs) for _, runs in groupby(passage.runs, lambda run: run.role)]
    first = next((n for n, runs in enumerate(by_role) if any(run.target for run in runs)), 0)

    def is_shown(number: int) -> bool:
        return number < FIRST_TURNS or first - FIRST_TURNS < number < first + LATER_TURNS

    turns: list[ShownTurn | Gap] = []
    for shown, numbers in groupby(range(len(by_role)), is_shown):
        own = [by_role[number] for number in numbers]
        if shown:
            turns += map(_turn, own)
        else:
            turns.append(_gap([token for runs in own for run in runs for token in run.tokens]))
    return turns


def _turn(runs: list[TokenRun]) -> ShownTurn:
    pieces: list[Box | Gap] = []
    for _, own in groupby(_boxes(runs), lambda box: box.target):
        boxes = list(own)
        if len(boxes) > HEAD_BOXES + 2 * TAIL_BOXES:
            count = sum(len(box.ids) for box in boxes[HEAD_BOXES:-TAIL_BOXES])
            pieces += [
                *boxes[:HEAD_BOXES],
                Gap(count, count * boxes[0].target),
                *boxes[-TAIL_BOXES:],
            ]
        else:
            pieces += boxes
    text = "".join(token.text for run in runs for token in run.tokens if not token.special)
    return ShownTurn(runs[0].role, any(run.target for run in runs), direction_of(text), pieces)


def _boxes(runs: list[TokenRun]) -> list[Box]:
    """A token that holds only the start of a character shares the box of the token that ends it."""
    tokens, boxes, ids = [token for run in runs for token in run.tokens], [], []
    for number, token in enumerate(tokens, 1):
        ids.append(token.id)
        if token.text or number == len(tokens):
            boxes.append(Box(ids, token.text, token.target, token.special))
            ids = []
    return boxes


def _gap(tokens: list[Token]) -> Gap:
    return Gap(len(tokens), sum(token.target for token in tokens))
