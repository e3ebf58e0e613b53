"""What a context length would do to a source: how much is too long, lost or padding."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from tokenmill.arrays import Array, items, run_starts
from tokenmill.format import PREDICT, File, Manifest, Role, Source
from tokenmill.inspect.page.stages import Stages
from tokenmill.inspect.params import window_params
from tokenmill.kinds import load_kind
from tokenmill.loader import Corpus
from tokenmill.params.kinds import TRAITS
from tokenmill.pipeline.window.packing import best_fit
from tokenmill.shards.outputs import Frame
from tokenmill.shards.tokens import TokenShard

MOST_PACKED = 50_000  # examples that are really packed; of more, an even sample


class Sizes(NamedTuple):
    """Each array has an entry for each example of one file."""

    needed: Array  # the context length that would hold it whole
    tokens: Array  # more than that, if its sides or branches each have the context to themselves
    too_long: Array
    kept: Array  # its tokens after any cut, or 0 if it is dropped


SizesAt = Callable[[int], Sizes]  # takes a context length


class Fit(NamedTuple):
    """What one context length would do to a source, as shares."""

    context_length: int
    too_long: float  # of the examples
    lost: float  # of the tokens
    padding_single: float  # of the batch, with an example a row, padded to the context length
    padding_packed: float


def has_separate_sides(source: Source) -> bool:
    """Whether it has pairs in which each side has the whole context length to itself."""
    return TRAITS[source.kind].two_sided and source.mode != "pack" and not source.joined


def files_to_measure(
    corpus: Corpus, name: str, stages: Stages
) -> tuple[list[Any], Callable[[Any], SizesAt]]:
    """A source's token shards, or else its exported files, and the function that reads one."""
    if stages.tokenized:
        frame = stages.tokenized.frames[name]
        return stages.token_shards(name), partial(_read_shard, corpus.manifest, name, frame)
    files = [file for file in corpus.manifest.files if file.source == name]
    return files, partial(_read_exported, corpus)


def _read_shard(manifest: Manifest, name: str, frame: Frame, path: Path) -> SizesAt:
    """Ask the code that the window stage runs, so that the page agrees with a build."""
    shard, source, window = TokenShard(path), manifest.sources[name], window_params(manifest, name)
    packed = source.mode == "pack"
    if (shard["split"] == PREDICT).any():
        window, packed = replace(window, examples="conversation"), False

    def at(context_length: int) -> Sizes:
        own = replace(window, context_length=context_length)
        found = load_kind(source.kind).examples(shard, own, frame, packed)
        kept = found.lengths.sum(axis=1) * found.fits
        return Sizes(found.context_needed, found.full_length, found.too_long, kept)

    return at


def _read_exported(corpus: Corpus, file: File) -> SizesAt:
    """An export does not tell where to cut its examples, so the long ones count as dropped."""
    names = [f"segment_{name}" for name in ("document", "offset", "start", "length", "role")]
    table, source = corpus.export.read_file(file).read(names), corpus.manifest.sources[file.source]
    columns = [items(table[name]) for name in names]
    order = np.lexsort((columns[1], columns[0]))
    document, offset, start, length, role = (column[order] for column in columns)
    record = np.cumsum(run_starts(document) | run_starts(offset)) - 1
    sides = np.zeros((record[-1] + 1, 2), np.int64)
    if TRAITS[source.kind].two_sided:
        np.add.at(sides, (record, (role == Role.TARGET).astype(int)), length)
    else:  # rows may overlap, and repeat a chat's history
        np.maximum.at(sides[:, 0], record, start + length)
    tokens = sides.sum(axis=1)
    needed = sides.max(axis=1) if has_separate_sides(source) else tokens
    return lambda context: Sizes(needed, tokens, needed > context, tokens * (needed <= context))


def fits(
    files: Iterable[SizesAt], context_lengths: list[int], examples: int, is_text: bool
) -> list[Fit]:
    """`examples` is how many the files have in all."""
    totals = [_FitTotals(length) for length in context_lengths]
    for sizes_at in files:
        for total in totals:
            total.add(sizes_at(total.context_length), is_text, -(-examples // MOST_PACKED))
    return [total.fit(examples) for total in totals]


@dataclass
class _FitTotals:
    context_length: int
    too_long: int = 0
    tokens: int = 0
    kept: int = 0
    rows: int = 0  # in mode single
    filled: int = 0  # of the places in those rows
    to_pack: list[Array] = field(default_factory=list)

    def add(self, sizes: Sizes, is_text: bool, sample_step: int) -> None:
        length = self.context_length
        self.too_long += int(sizes.too_long.sum())
        self.tokens += int(sizes.tokens.sum())
        self.kept += int(sizes.kept.sum())
        self.rows += int(np.count_nonzero(sizes.kept))
        self.filled += int(np.minimum(sizes.needed, sizes.kept).clip(max=length).sum())
        # Mode pack cuts text into pieces, and loses none of it.
        packed = sizes.tokens if is_text else sizes.kept[sizes.kept <= length]
        self.to_pack.append(packed[::sample_step].copy())

    def fit(self, examples: int) -> Fit:
        length, packed = self.context_length, np.concatenate(self.to_pack)
        full, rest = np.divmod(packed, length)
        packed_rows = full.sum() + len(np.unique(best_fit(rest[rest > 0], length)))

        def padding(tokens: int, rows: int) -> float:
            return float(1 - tokens / (rows * length)) if rows else 0.0

        return Fit(
            length,
            too_long=self.too_long / examples,
            lost=(self.tokens - self.kept) / max(self.tokens, 1),
            padding_single=padding(self.filled, self.rows),
            padding_packed=padding(packed.sum(), packed_rows),
        )
