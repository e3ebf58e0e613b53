"""All that the page says about how long a source's examples are."""

from typing import NamedTuple, TypeVar

import numpy as np

from tokenmill.arrays import Array
from tokenmill.format import SLIDING
from tokenmill.inspect.page.fits import Fit, files_to_measure, fits, has_separate_sides
from tokenmill.inspect.page.stages import Stages
from tokenmill.inspect.params import window_params
from tokenmill.loader import Corpus
from tokenmill.params.kinds import TRAITS

MOST_FILES = 32  # of a source; of more, an even sample is read
MOST_EXAMPLES = 1 << 22  # after which no further file is read
MOST_LABELS = 6  # under a chart
T = TypeVar("T")


class Bar(NamedTuple):
    low: int  # the lengths above this
    high: int  # and up to this
    examples: int


class Lengths(NamedTuple):
    noun: str  # plural
    examples: int
    sampled: bool
    longer_of: str  # "side" or "reply", if only the longer one is measured
    keeps_all: bool  # whether the source's mode carries a long record over to the next window
    may_pack: bool
    max_length: object  # as in the params
    quantiles: list[int]  # the median, 95% and the longest
    bars: list[Bar]
    labels: list[int]  # the bars' upper ends to write under the chart
    fits: list[Fit]


def describe(corpus: Corpus, name: str, stages: Stages) -> Lengths:
    source, context = corpus.manifest.sources[name], corpus.context_length
    traits, window = TRAITS[source.kind], window_params(corpus.manifest, name)
    files, read = files_to_measure(corpus, name, stages)
    taken, lengths = [], []
    for file in _spread(files):
        taken.append(file)
        lengths.append(read(file)(context).needed)
        if sum(map(len, lengths)) > MOST_EXAMPLES:
            break
    needed = np.concatenate(lengths)

    keeps_all = source.mode in SLIDING or (source.mode == "pack" and traits.plain_text)
    by_turn = traits.templated and not traits.branches and window.examples == "turn"
    bars = histogram(needed, context)
    powers = [bar.high for bar in bars if bar.high.bit_count() == 1]
    return Lengths(
        noun="records" if traits.plain_text else "examples" if by_turn else f"{source.kind}s",
        examples=len(needed),
        sampled=len(taken) < len(files),
        longer_of="reply" if traits.branches else "side" if has_separate_sides(source) else "",
        keeps_all=keeps_all,
        may_pack=not (traits.branches or source.keep or source.joined),
        max_length=window.max_length,
        quantiles=np.quantile(needed, [0.5, 0.95, 1], method="inverted_cdf").tolist(),
        bars=bars,
        labels=powers[:: -(-len(powers) // MOST_LABELS)],
        fits=fits(map(read, taken), _choices(needed, context), len(needed), traits.plain_text),
    )


def _spread(items: list[T]) -> list[T]:
    """An even sample, in an order of which any start is an even sample too."""
    chosen = items[:: -(-len(items) // MOST_FILES)]
    return [chosen[n] for n in sorted(range(len(chosen)), key=lambda n: f"{n:08b}"[::-1])]


def histogram(lengths: Array, context_length: int) -> list[Bar]:
    """Bins of equal ratio, with an edge at each power of two and at the context length."""
    low = (max(min(int(lengths.min()), context_length), 2) - 1).bit_length() - 1
    high = (max(int(lengths.max()), context_length) - 1).bit_length()
    low = max(min(low, high - 3), 0)
    steps = min(max(32 // max(high - low, 1), 2), 8)  # bins to a doubling
    edges = (2 ** (np.arange(low * steps, high * steps + 1) / steps)).astype(np.int64)
    edges = np.union1d(edges, [context_length])
    edges = np.insert(edges, 0, 0) if min(lengths.min(), context_length) <= edges[0] else edges
    counts = np.bincount(np.maximum(np.searchsorted(edges, lengths), 1), minlength=len(edges))
    return list(map(Bar, edges[:-1].tolist(), edges[1:].tolist(), counts[1:].tolist()))


def _choices(needed: Array, context_length: int) -> list[int]:
    """The powers of two around the examples' lengths, and the present context length."""
    top = min((max(int(needed.max()), 1) - 1).bit_length(), 17)
    middle = min(max(int(np.median(needed)), 1).bit_length() - 1, 9)
    powers = range(middle, max(min(top, middle + 6), middle + 2) + 1)
    return sorted({context_length, *(1 << power for power in powers)})
