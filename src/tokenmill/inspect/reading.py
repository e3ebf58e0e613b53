"""Decode windows for people. The loader's own view says which tokens are targets."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import accumulate, groupby
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from tokenizers.decoders import DecodeStream

from tokenmill.arrays import offsets_of
from tokenmill.format import Role
from tokenmill.inspect.lines import LineCounter
from tokenmill.inspect.window import Passage, Token, Window
from tokenmill.loader import Corpus, OptionError, trace
from tokenmill.loader.batcher import Batcher
from tokenmill.loader.errors import whole_number
from tokenmill.loader.order import state
from tokenmill.loader.order.passes import window_seeds
from tokenmill.loader.storage.split import choose_sources
from tokenmill.loader.storage.store import DrawnWindows
from tokenmill.loader.tokenizer import special_ids
from tokenmill.loader.views import Sources, View, open_view


def windows(
    corpus: Corpus,
    split: str,
    indices: Iterable[int],
    view: str | None = None,
    *,
    source: Sources = None,
) -> list[Window]:
    """The windows at these indices of `corpus.dataset(split, view, source=source)`."""
    chosen = _open(corpus, split, source, view)
    dataset = chosen.split
    wanted = [int(index) for index in indices]
    for index in wanted:
        if not -len(dataset) <= index < len(dataset):
            raise OptionError(
                f"there is no window {index:,}; those of {split} go from 0 to {len(dataset) - 1:,}"
            )
    numbers = np.array(wanted, np.int64) % len(dataset)
    located = trace.locate(dataset, DrawnWindows(numbers, window_seeds(dataset, 0, 0, numbers)))
    return _WindowDecoder(corpus, split, chosen.name).read(located)


def sample(
    corpus: Corpus,
    split: str = "train",
    count: int = 1,
    view: str | None = None,
    *,
    source: Sources = None,
) -> list[Window]:
    """`count` windows of each source, evenly spread from its first to its last."""
    found = []
    for name in choose_sources(corpus.manifest, split, source):
        size = len(_open(corpus, split, name, view).split)
        indices = np.linspace(0, size - 1, min(whole_number("count", count, 1), size), dtype=int)
        found += windows(corpus, split, indices, view, source=name)
    return found


def step_windows(corpus: Corpus, saved: dict[str, Any], step: int = 0) -> list[Window]:
    """All ranks' windows in the batch `step` steps after a loader's state; 0 is the next one."""
    shares, run = corpus.locate_step(saved, step), state.parse(saved)
    ranks = [rank for rank, share in enumerate(shares) for _ in share]
    decoder = _WindowDecoder(corpus, run.settings.split, run.view, **run.options_of_view())
    found = decoder.read([at for share in shares for at in share])
    return [replace(window, rank=rank) for window, rank in zip(found, ranks, strict=True)]


def _open(corpus: Corpus, split: str, source: Sources, view: str | None) -> View:
    names = choose_sources(corpus.manifest, split, source)
    if view is None and any(corpus.manifest.sources[name].lead_in for name in names):
        view = "shifted"  # the loader's default refuses a lead-in
    return open_view(corpus.export, split, names, view)


class _StoredToken(NamedTuple):
    id: int
    role: str
    record: tuple[int, int]  # its document, and where the record starts in that
    in_record: int
    opens: bool
    file: str
    line: int


class _WindowDecoder:
    def __init__(self, corpus: Corpus, split: str, view: str, **options: Any) -> None:
        self.corpus, self.split, self.view, self.options = corpus, split, view, options
        self.lines = LineCounter(corpus)
        self.special = set(special_ids(corpus.tokenizer))
        self.open_source = lru_cache(1)(self._open_source)
        self.read_rows = lru_cache(2)(self._read_rows)
        self.files = {file.path: file for file in corpus.manifest.files}

    def read(self, located: list[trace.Location]) -> list[Window]:
        def row_group(place: int) -> tuple[str, int]:
            return located[place].file.path, located[place].row_group

        found = {n: self._window(located[n]) for n in sorted(range(len(located)), key=row_group)}
        return [found[place] for place in range(len(located))]

    def _open_source(self, source: str) -> Batcher:
        view = open_view(self.corpus.export, self.split, source, self.view, **self.options)
        return Batcher(view, None)

    def _read_rows(self, path: str, row_group: int) -> pa.Table:
        return trace.read_rows(self.corpus.export, self.files[path], row_group)

    def _stored_tokens(self, at: trace.Location) -> Iterator[_StoredToken]:
        (row,) = self.read_rows(at.file.path, at.row_group).slice(at.row, 1).to_pylist()
        borders = offsets_of(row["segment_length"]).tolist()
        for place in range(at.start, at.stop):
            segment = bisect_right(borders, place) - 1
            inside = place - borders[segment]
            yield _StoredToken(
                row["input_ids"][place],
                Role(row["segment_role"][segment]).name.lower(),
                (row["segment_document"][segment], row["segment_offset"][segment]),
                row["segment_start"][segment] + inside,
                row["segment_opens"][segment] and not inside,
                row["segment_file"][segment],
                row["segment_line"][segment],
            )

    def _window(self, at: trace.Location) -> Window:
        batcher = self.open_source(at.source)
        seeds, view = np.array([at.seed], np.uint64), batcher.view
        drawn = DrawnWindows(np.array([at.window]), seeds, np.array([at.skipped]))
        fetched = batcher.fetch(drawn, view.targets_depend_on_ids)
        passages = self._passages(at, view.target_mask(fetched)[0, at.lead :].tolist())
        filled = int(view.row_lengths(view.used_spans(fetched))[0][0])
        before, after = at.lead, view.context_length - filled
        if view.pad_side == "left":
            before, after = before + after, 0
        full = view.pad == "context"
        return Window(self.split, at.source, at.window, self.view, passages, before, after, full)

    def _passages(self, at: trace.Location, targets: list[bool]) -> list[Passage]:
        stored = [token for part in (at, *at.more) for token in self._stored_tokens(part)]
        examples = list(accumulate(token.opens for token in stored))
        passages, branches = [], iter(self.corpus.manifest.sources[at.source].branches)
        places = range(len(targets))
        for _, group in groupby(places, lambda n: (stored[n].record, examples[n])):
            own = list(group)
            ids = [stored[n].id for n in own]
            tokens = [
                Token(id, text, stored[n].role, targets[n], id in self.special)
                for n, id, text in zip(own, ids, self._texts(ids), strict=True)
            ]
            _, _, record, _, opens, file, line = stored[own[0]]
            passage = Passage(file, line, line, True, record[0], opens, tokens, next(branches, ""))
            if self.lines.spans_lines(at.source, file, record[1], line):
                # From the text's first token: a cut may lie between a BOS and that.
                text = (n for n, token in zip(own, tokens, strict=True) if not token.special)
                start = stored[next(text, own[0])].in_record
                passage = _moved(passage, self.lines.before(at.file, *record, start))
            passages.append(passage)
        return passages

    def _texts(self, ids: list[int]) -> list[str]:
        """Each token's part of the text. Alone, a token may be half a letter, or lose its space."""
        tokenizer, decoder = self.corpus.tokenizer, DecodeStream(skip_special_tokens=False)
        texts, pending = [], []
        for id in ids:
            pending.append(id)
            try:
                text = decoder.step(tokenizer, id)
            except Exception:  # the decoder went back on text that it gave, as WordPiece's may
                decoder = DecodeStream(skip_special_tokens=False)
                text = decoder.step(tokenizer, id)
            texts.append(text or "")
            pending = [] if text else pending
        if pending:
            texts[-1] = tokenizer.decode(pending, skip_special_tokens=False)
        return texts


def _moved(passage: Passage, line_ends: int | None) -> Passage:
    """From its record's first line to its own lines, if the line ends before it are known."""
    if line_ends is None:
        return replace(passage, exact=False)
    line = passage.line + line_ends
    text = "".join(token.text for token in passage.tokens if not token.special)
    return replace(passage, line=line, last_line=line + text.count("\n", 0, -1))
