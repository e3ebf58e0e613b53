"""The view `masked`: a dict for BERT's masked language modelling."""

from dataclasses import dataclass

import numpy as np

from tokenmill.arrays import Array, mix
from tokenmill.format import IGNORE
from tokenmill.loader.errors import OptionError, number_between
from tokenmill.loader.storage.store import Windows
from tokenmill.loader.tokenizer import framing_ids, load_tokenizer, special_ids
from tokenmill.loader.views.denoising import DenoisingView, random_bits, text_of
from tokenmill.loader.views.padding import Padded, columns_before
from tokenmill.loader.views.view import Columns


@dataclass(kw_only=True)
class Masked(DenoisingView):
    name = "masked"

    # These have the names and the defaults of transformers' DataCollatorForLanguageModeling.
    mlm_probability: float = 0.15
    mask_replace_prob: float = 0.8
    random_replace_prob: float = 0.1

    def settle_options(self) -> None:
        super().settle_options()
        for name in ("mlm_probability", "mask_replace_prob", "random_replace_prob"):
            setattr(self, name, number_between(name, getattr(self, name), 0, 1))
        if self.mask_replace_prob + self.random_replace_prob > 1:
            raise OptionError(
                f"mask_replace_prob is {self.mask_replace_prob} and random_replace_prob is "
                f"{self.random_replace_prob}; lower one, as they must add up to 1 or less"
            )
        tokenizer, vocabulary = load_tokenizer(self.split.export), self.split.manifest.vocabulary
        self.mask_id = self.special_id("mask")
        self.is_ordinary = np.zeros(vocabulary.size, bool)
        self.is_ordinary[list(tokenizer.get_vocab().values())] = True
        self.is_ordinary[[*special_ids(tokenizer), *vocabulary.special.values()]] = False
        self.ordinary_ids = np.flatnonzero(self.is_ordinary)
        # In mode single, the build has framed each row.
        self.head, self.tail = ([], []) if self.is_single else framing_ids(tokenizer, vocabulary)
        self.frame = self.head + self.tail

    @property
    def targets_depend_on_ids(self) -> bool:
        return True

    def text_length(self) -> int:
        return self.context_length - len(self.frame)

    def lengths_of(self, text_lengths: Array) -> list[Array]:
        return [np.where(text_lengths > 0, text_lengths + len(self.frame), 0)]

    def _chosen(self, text: Array, lengths: Array, seeds: Array) -> Array:
        """The places of the tokens to predict, in the flattened text."""
        width = text.shape[1]
        drawn = random_bits(seeds, width, np.uint16) < round(self.mlm_probability * 2**16)
        places = np.flatnonzero(drawn & columns_before(lengths, width))
        return places[self.is_ordinary.take(text.take(places))]

    def hidden(self, text: Array, lengths: Array, seeds: Array) -> Array:
        hidden = np.zeros(text.shape, bool)
        hidden.put(self._chosen(text, lengths, seeds), True)
        return hidden

    def count_targets(self, windows: Windows) -> int:
        assert windows.seeds is not None
        spans = self.used_spans(windows)
        return len(self._chosen(text_of(windows.tokens, spans), spans["length"], windows.seeds))

    def corrupt(self, text: Array, rows: Padded) -> Columns:
        assert rows.seeds is not None
        lengths, first, width = rows.spans["length"], len(self.head), rows.inputs.width
        inputs = np.empty((len(text), width), np.int64)
        labels = np.full(inputs.shape, IGNORE)
        if lengths.any():  # or else the frame may not fit
            inputs[:, :first], inputs[:, first : first + text.shape[1]] = self.head, text
            tail = first + lengths[:, None] + np.arange(len(self.tail))
            np.put_along_axis(inputs, tail, self.tail, axis=1)

        chosen = self._chosen(text, lengths, rows.seeds)
        row = chosen // text.shape[1]
        column, ids = chosen - row * text.shape[1], text.take(chosen)
        places = row * width + column + first
        labels.ravel()[places] = ids
        inputs.ravel()[places] = self._replacements(ids, mix(~rows.seeds[row], column))
        return self.input_columns(rows, inputs, with_mask=True) | {"labels": labels}

    def _replacements(self, ids: Array, hashes: Array) -> Array:
        """For each chosen token: the mask token, a random token, or itself."""
        chance, pick = hashes.view(np.uint32).reshape(-1, 2).T
        ids = np.where(chance < self.mask_replace_prob * 2**32, np.int64(self.mask_id), ids)
        random = np.flatnonzero(chance >= (1 - self.random_replace_prob) * 2**32)
        ids[random] = self.ordinary_ids[pick[random] % len(self.ordinary_ids)]
        return ids
