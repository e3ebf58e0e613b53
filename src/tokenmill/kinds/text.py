"""Plain text: a document is one text, and every token of it is a target."""

from collections import Counter
from collections.abc import Callable
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa

from tokenmill.arrays import numbers, places_by_value, run_starts, unlist
from tokenmill.errors import BadRecordError, MissingColumnError
from tokenmill.format import Role
from tokenmill.kinds.chat.reader import main_column
from tokenmill.kinds.columns import advice_on_branches, fold, listing, names_in, texts
from tokenmill.kinds.examples import Examples, frame_lengths, truncate
from tokenmill.kinds.kind import Kind, Parts, Reader, TextEncoder, bos_and_eos
from tokenmill.params import SourceParams, TokenizeParams, WindowParams
from tokenmill.shards.excerpts import Excerpt
from tokenmill.shards.ids import Engine, Ids
from tokenmill.shards.ledger import Tally
from tokenmill.shards.outputs import Frame, Vocab
from tokenmill.shards.tokens import TokenShard

TEXT_COLUMNS = {"content", "contents", "body", "document", "sentence", "story", "review"}


class TextReader(Reader):
    found: str | None = None  # with no `field`, the file's first row settles the column

    def columns(self, header: dict[str, Any]) -> tuple[list[str], list[str]]:
        # A table's only column is not taken for granted: it may be the first row of the data.
        return names_in(self._column(header, take_only_column=False)), []

    def read(self, rows: list[Any], notes: Counter[str]) -> Parts:
        return Parts([1] * len(rows), bytes([Role.TEXT]) * len(rows), self._texts(rows, notes))

    def _texts(self, rows: list[Any], notes: Counter[str]) -> list[str]:
        if isinstance(rows[0], str):
            if set(map(type, rows)) == {str} or len(rows) == 1:
                return rows
            return [self._texts([row], notes)[0] for row in rows]
        field = self.found = self._column(rows[0], take_only_column=True)
        if not self.source.field and fold(field) != "text":
            if any(isinstance(row, dict) and "text" in row for row in rows):
                advice = f"only some rows have 'text', and the first has {field!r}; set `field`"
                raise MissingColumnError(advice)
            notes[f"from the column {field}"] += len(rows)
        return texts(rows, field)

    def _column(self, row: Any, *, take_only_column: bool) -> str:
        source = self.source
        if isinstance(settled := self.found or source.field, str):
            return settled
        if not isinstance(row, dict):
            raise BadRecordError("malformed", f"{str(row)[:60]} is neither a text nor an object")
        others = {fold(name) for name in [*source.keep, *source.where, source.group]}
        free = [key for key in row if fold(key) not in others]
        for found in (
            [key for key in row if fold(key) == "text"],
            [key for key in free if fold(key) in TEXT_COLUMNS],
            free if take_only_column and all(isinstance(row[key], str) for key in free) else [],
        ):
            if len(found) == 1:
                return str(found[0])
        advice = f"set `field` to the column with the text; the columns are {listing(row)}"
        if other_kind := advice_on_branches(row):
            advice += f". {other_kind}"
        elif main_column(row):
            advice += ". For conversations, set `kind` to chat"
        elif lists := [key for key, value in row.items() if isinstance(value, list)]:
            path = f"{source.records}.{lists[0]}" if source.records else lists[0]
            advice += f". If the rows are in the list {lists[0]!r}, set `records` to {path}"
        raise MissingColumnError(advice)


class Text(Kind):
    reader = TextReader

    def frame(
        self, source: SourceParams, params: TokenizeParams, vocab: Vocab, load_encoder: Callable
    ) -> Frame:
        return Frame(*bos_and_eos(params, vocab, bos=bool(vocab.head), eos=True))

    def encode(
        self,
        records: pa.Table,
        frame: Frame,
        encoder: TextEncoder,
        tally: Tally,
        dropped: list[Excerpt],
    ) -> tuple[pa.Table, Ids]:
        parts, rows = unlist(records["texts"])[0], numbers(records["row"])
        engine = encoder.engine_for(parts, tally)
        # A record that a split's border has cut keeps the ids that it has as a whole.
        cut = np.flatnonzero(np.isin(rows, rows[~run_starts(rows)]))
        pieces = (parts.take(cut[own]).to_pylist() for _, own in places_by_value(rows[cut]))
        as_whole = Ids.joined([_encode_as_one(each, engine) for each in pieces])
        return records, engine(parts).with_rows(cut, as_whole)

    def examples(
        self, shard: TokenShard, window: WindowParams, frame: Frame, packed: bool
    ) -> Examples:
        least, most = window.bounds()
        begin, sizes = shard.record_offsets[:-1], np.diff(shard.record_offsets)
        head, tail = frame_lengths(shard.ids, begin, begin + sizes, frame.head, frame.tail)
        head, tail = head * shard["starts"], tail * shard["ends"]
        starts, lengths = truncate(begin, sizes, head, tail, most, window.too_long)
        kept = lengths.sum(axis=1)
        return Examples(
            record=np.arange(len(sizes)), starts=starts, lengths=lengths,
            full_length=sizes, context_needed=sizes, too_long=sizes > most, fits=kept <= most,
            too_short=sizes < least, has_target=kept > 1,
        )  # fmt: skip


def _encode_as_one(pieces: list[str], engine: Engine) -> Ids:
    """Encode the pieces as one text. A token that lies across two of them goes to the later."""
    prefixes = engine(pa.array(list(accumulate(pieces))))
    *earlier, whole = np.split(prefixes.values, prefixes.offsets[1:-1])
    ends = [np.append(ids[: len(whole)] == whole[: len(ids)], False).argmin() for ids in earlier]
    return Ids(whole, np.maximum.accumulate(np.array([0, *ends, len(whole)])))


KIND = Text()
