"""The view `span_corruption`: a dict for T5, whose labels are the spans that its inputs lack.

The text `a b c d e f` may give the inputs `a <0> d e <1> EOS` and the labels `<0> b c <1> f EOS`.
As in T5, a text's length settles how many tokens and spans are noise, and a text ends with noise.
"""

import bisect
import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from tokenmill.arrays import Array, offsets_of, ranges
from tokenmill.format import IGNORE
from tokenmill.loader.errors import OptionError, number_between, whole_number
from tokenmill.loader.storage.store import Windows
from tokenmill.loader.tokenizer import load_tokenizer
from tokenmill.loader.views.denoising import DenoisingView, random_bits
from tokenmill.loader.views.padding import Padded, columns_before
from tokenmill.loader.views.view import Columns


@dataclass(kw_only=True)
class SpanCorruption(DenoisingView):
    name = "span_corruption"

    noise_density: float = 0.15
    mean_noise_span_length: float = 3
    sentinels: Sequence[int] | None = None

    def settle_options(self) -> None:
        self.pad = "longest" if self.pad is None else self.pad  # the labels are far shorter
        super().settle_options()
        self.noise_density = number_between("noise_density", self.noise_density, 0.001, 0.999)
        self.mean_noise_span_length = number_between(
            "mean_noise_span_length", self.mean_noise_span_length, 1, 2**24
        )
        self.eos = self.special_id("eos")
        # In a stream of text, EOS is a token like any other, as in T5.
        self.frame = [self.eos] * any(source.mode != "concat" for source in self.sources)
        self.sentinels = self._checked_sentinels()

    def _checked_sentinels(self) -> list[int]:
        given: object = self.sentinels
        if given is None:
            tokenizer = load_tokenizer(self.split.export)
            ids = (tokenizer.token_to_id(f"<extra_id_{n}>") for n in itertools.count())
            given = itertools.takewhile(lambda id: id is not None, ids)
        if not isinstance(given, Iterable):
            raise OptionError(f"sentinels is {given!r}; give a list or a range of ids")
        found = [whole_number("an id in sentinels", id, 0) for id in given]
        needed = self._counts(np.array(self.longest_text()))[1]
        size = self.split.manifest.vocabulary.size
        if len(found) < needed:
            raise OptionError(
                f"a row may have {needed} spans, and there are {len(found)} sentinels such as "
                f"<extra_id_0>; give sentinels=range({size}, {size + needed}), and the model a "
                f"vocabulary of {size + needed}"
            )
        return found

    def _counts(self, lengths: Array) -> tuple[Array, Array]:
        """The noise tokens and the noise spans of texts of these lengths."""
        noise = np.round(lengths * self.noise_density).clip(1, np.maximum(lengths - 1, 0))
        spans = np.round(noise / self.mean_noise_span_length)
        return noise.astype(int), spans.clip(1, np.minimum(noise, lengths - noise)).astype(int)

    def lengths_of(self, text_lengths: Array) -> list[Array]:
        noise, spans = self._counts(text_lengths)
        added = spans + (text_lengths > 0)  # a sentinel for each span, and EOS
        return [text_lengths - noise + added, noise + added]

    def text_length(self) -> int:
        def longer_side(length: int) -> int:
            return np.max(self.lengths_of(np.array(length)))

        room = self.context_length
        return bisect.bisect_right(range(2 * room), room, key=longer_side) - 1

    def count_targets(self, windows: Windows) -> int:
        return int(self.row_lengths(self.used_spans(windows))[1].sum())

    def _noise(self, lengths: Array, seeds: Array, width: int) -> tuple[Array, Array, Array]:
        """Each noise span's start in flattened rows of this width, its length and its number."""
        noise, spans = self._counts(lengths)
        # The other tokens and the noise are each cut into as many parts, which then take turns.
        totals, both_seeds = np.append(lengths - noise, noise), np.append(seeds, ~seeds)
        others, noisy = _random_borders(totals, np.tile(spans, 2), both_seeds).reshape(
            2, len(spans), -1
        )
        real = columns_before(spans, others.shape[1] - 1)
        starts = others[:, 1:] + noisy[:, :-1] + np.arange(len(spans))[:, None] * width
        return starts[real], np.diff(noisy)[real], ranges(0, spans)

    def hidden(self, text: Array, lengths: Array, seeds: Array) -> Array:
        starts, sizes, _ = self._noise(lengths, seeds, text.shape[1])
        hidden = np.zeros(text.shape, bool)
        hidden.put(ranges(starts, sizes), True)
        return hidden

    def corrupt(self, text: Array, rows: Padded) -> Columns:
        assert rows.seeds is not None and self.sentinels is not None
        # Each text is followed by its EOS and its padding, so that all rows come out equally wide.
        lengths, inputs, labels = rows.spans["length"], rows.inputs, rows.labels
        ends = lengths + inputs.width - np.maximum(inputs.stop - 1, 0)
        width = int(ends.max())
        ids = np.empty(len(text) * width, np.int32)
        ids.reshape(-1, width)[:, : text.shape[1]] = text
        ids[np.arange(len(text)) * width + lengths] = self.eos
        starts, sizes, numbers = self._noise(lengths, rows.seeds, width)
        sentinels, offsets = np.take(self.sentinels, numbers), offsets_of(sizes + 1)
        # This is `ranges(starts - 1, sizes + 1)`, which is slower on such short ranges.
        noise = np.ones(offsets[-1], np.int64)
        noise[offsets[:-1]] += np.diff(starts - offsets[:-1], prepend=2)
        noise.cumsum(out=noise)

        # In the labels, a sentinel takes the place of the token before its span.
        spelled = ids.take(noise)
        spelled[offsets[:-1]] = sentinels
        targets = np.where(columns_before(labels.stop, labels.width), self.eos, IGNORE)
        targets[columns_before(np.maximum(labels.stop - 1, 0), labels.width)] = spelled

        # In the inputs, it takes the place of the span's first token.
        kept = columns_before(ends, width).ravel()
        kept[noise] = False
        kept[starts] = kept[starts - 1] = True
        ids[starts] = sentinels
        left = ids.take(np.flatnonzero(kept), mode="clip").reshape(-1, inputs.width)
        return self.input_columns(rows, left, with_mask=True) | {"labels": targets}


def _random_borders(totals: Array, counts: Array, seeds: Array) -> Array:
    """Cut each total into so many parts of 1 or more. Each way to do that is equally likely.

    >>> _random_borders(np.array([9, 4]), np.array([3, 1]), np.array([0, 1])).tolist()
    [[0, 4, 8, 9], [0, 4, 4, 4]]
    """
    # Draw the cuts without replacement: each is one of the places that the earlier ones left free.
    small = np.min_scalar_type(2 * totals.max() + 1)  # all this is far quicker than on int64
    turns = np.arange(max(counts.max(), 1))
    free = np.maximum(totals[:, None] - 1 - turns, 0)
    cuts = (random_bits(seeds, len(turns), np.uint32) * free >> 32).astype(small).T.copy()
    for turn in reversed(range(len(turns) - 1)):
        later = cuts[turn + 1 :]
        later += (later >= cuts[turn]).view(np.uint8)
    borders = np.zeros((len(totals), len(turns) + 1), np.int32)
    borders[:, 1:] = np.where(turns[:, None] < counts - 1, cuts + 1, totals.astype(small)).T
    borders.sort()
    return borders
