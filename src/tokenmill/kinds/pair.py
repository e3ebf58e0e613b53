"""Pairs: a source side that is read and a target side that is predicted, as in translation.

Or the sides are joined into one input, of which a model predicts a kept label.
"""

from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from tokenmill.arrays import Array, items, lists, unlist, with_columns
from tokenmill.errors import InputError, MissingColumnError
from tokenmill.format import Role
from tokenmill.kinds.columns import has_columns, key_of, listing, names_in, template_of, texts
from tokenmill.kinds.examples import Examples, frame_lengths, truncate
from tokenmill.kinds.kind import Kind, Parts, Reader, TextEncoder, bos_and_eos, special_id
from tokenmill.kinds.languages import for_columns
from tokenmill.params import SourceParams, TokenizeParams, WindowParams
from tokenmill.shards.excerpts import Excerpt
from tokenmill.shards.ids import Ids
from tokenmill.shards.ledger import Tally
from tokenmill.shards.outputs import Frame, Vocab
from tokenmill.shards.tokens import TokenShard

PAIR_COLUMNS = [["source", "target"], ["src", "tgt"], ["input", "target"], ["input", "output"]]
SIDES = bytes([Role.SOURCE, Role.TARGET])


class PairReader(Reader):
    has_known_forms = True

    def columns(self, header: dict[str, Any]) -> tuple[list[str], list[str]]:
        source, target = map(names_in, self._sides(header))
        return source + ([] if self.predict else target), target

    def field_with(self, row: Any, columns: list[str]) -> list[str]:
        source, target = self._sides(row)
        return [template_of([*columns, source]), target]

    def read(self, rows: list[Any], notes: Counter[str]) -> Parts:
        source, target = self._sides(rows[0])
        sources = texts(rows, source)
        if not self.predict:
            parts = [""] * (2 * len(rows))
            parts[::2], parts[1::2] = sources, texts(rows, target)
            return Parts([2] * len(rows), SIDES * len(rows), parts)
        counts, parts = [], []
        for row, text in zip(rows, sources, strict=True):
            sides = [text, *texts([row], target)] if has_columns(row, target) else [text]
            parts += sides
            counts.append(len(sides))
        return Parts(counts, b"".join(SIDES[:count] for count in counts), parts)

    def _sides(self, row: Any) -> list[str]:
        """The fields of the source and of the target."""
        if isinstance(field := self.source.field, list):
            nested = not has_columns(row, field[0]) and key_of(row, "translation")
            return [f"translation.{side}" for side in field] if nested else field
        if isinstance(row, list | tuple) and len(row) <= 2:
            return ["0", "1"]
        for sides in PAIR_COLUMNS:
            if key_of(row, sides[0]) and (self.predict or key_of(row, sides[1])):
                return sides
        names = listing(row if isinstance(row, dict) else [])
        advice = f"set `field` to [SOURCE, TARGET], two of the columns {names}"
        if key_of(row, "translation"):
            advice += ", or two languages of the translation, such as [en, de]"
        raise MissingColumnError(advice)


class Pair(Kind):
    reader = PairReader

    def frame(
        self, source: SourceParams, params: TokenizeParams, vocab: Vocab, load_encoder: Callable
    ) -> Frame:
        bos, vocab = vocab.fitted or bool(vocab.head), for_columns(vocab, source.field)
        head, tail = bos_and_eos(params, vocab, bos=bos, eos=True)
        tokens = 0
        if words := params.prefix.rstrip(" "):  # a last space belongs to the word after it
            encoder = load_encoder()
            tokens = len(encoder.tokenizer.encode(_aliased(words, encoder)))
        for_classifier = source.has_labels and vocab.is_encoder
        if params.pairs == "joined" or (params.pairs == "auto" and for_classifier):
            # GPT-2's own form has nothing between the sides, so no model could tell them apart.
            separator = vocab.separator or [special_id(vocab, "eos", "tokenize.pairs")]
            frame = Frame(head, separator, [], tail, params.prefix, tokens)
            return replace(frame, joined=True, token_types=vocab.token_types)
        target_head, target_tail = bos_and_eos(params, vocab, bos=bos, eos=True, target=True)
        return Frame(head, tail, target_head, target_tail, params.prefix, tokens)

    def encode(
        self,
        records: pa.Table,
        frame: Frame,
        encoder: TextEncoder,
        tally: Tally,
        dropped: list[Excerpt],
    ) -> tuple[pa.Table, Ids]:
        parts, offsets = unlist(records["texts"])
        for n in np.flatnonzero(frame.joined & (np.diff(offsets) == 1))[:1]:
            raise InputError(
                f"{records['file'][n]}:{records['line'][n]} lacks the pair's second text, which "
                "is part of the input; add it, under the name that `field` gives it"
            )
        if frame.prefix:
            import pyarrow.compute as pc

            prefix = _aliased(frame.prefix, encoder)
            prefixes = pc.if_else(items(records["roles"]) == Role.SOURCE, prefix, "")
            parts = pc.binary_join_element_wise(prefixes, parts, "")
            records = with_columns(records, texts=lists(parts, offsets))
        return records, encoder.engine_for(parts, tally)(parts)

    def examples(
        self, shard: TokenShard, window: WindowParams, frame: Frame, packed: bool
    ) -> Examples:
        """Each side has the context to itself, unless the pair is packed or joined."""
        begin, end = shard.record_offsets[:-1], shard.record_offsets[1:]
        middle = shard.part_offsets[shard.first_parts[:-1] + 1]
        source, target = middle - begin, end - middle
        source_least, source_most = window.bounds("source")
        target_least, target_most = window.bounds("target")
        head, tail = frame_lengths(shard.ids, begin, middle, frame.head, frame.tail)
        head, rule = head + frame.prefix_tokens, window.too_long
        target_head, target_tail = frame_lengths(
            shard.ids, middle, end, frame.target_head, frame.target_tail
        )
        together = packed or frame.joined
        room = window.context_length if together else 1 << 40  # for the two sides together
        half: Array | int = room // 2
        if frame.joined:
            room = room if isinstance(window.max_length, dict) else source_most
            # As in transformers, the texts share what the special tokens leave, and the longer one
            # gets an odd token.
            around, around_target = head + tail, target_head + target_tail
            is_longer = source - around > target - around_target
            half = around + (room - around - around_target + is_longer) // 2

        # A side that may not be truncated has its own length as its limit. If both may be, the
        # source is sure of half the room.
        source_share = source if window.cut_side == "target" else np.minimum(source, half)
        limit = np.minimum(target_most, room - source_share)
        limit = target if window.cut_side == "source" else limit
        target_spans = truncate(middle, target, target_head, target_tail, limit, rule)
        target_kept = target_spans[1].sum(axis=1)
        limit = np.minimum(source_most, room - target_kept)
        limit = source if window.cut_side == "target" else limit
        source_spans = truncate(begin, source, head, tail, limit, rule)

        def fit(source: Array, target: Array) -> Array:
            return (source <= source_most) & (target <= target_most) & (source + target <= room)

        starts, lengths = map(np.hstack, zip(source_spans, target_spans, strict=True))
        return Examples(
            record=np.arange(len(begin)), starts=starts, lengths=lengths,
            full_length=source + target,
            context_needed=source + target if together else np.maximum(source, target),
            too_long=~fit(source, target),
            fits=fit(source_spans[1].sum(axis=1), target_kept),
            too_short=(source < max(source_least, 1)) | (target < target_least),
            has_target=target_kept > 0,
        )  # fmt: skip


def _aliased(prefix: str, encoder: TextEncoder) -> str:
    """A prefix comes from the params and not from the data, so its special tokens are real."""
    return encoder.with_aliases([prefix], encoder.special)[0]


KIND = Pair()
