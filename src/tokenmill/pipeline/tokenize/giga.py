"""The engine for BPE: gigatoken, with its gaps filled and its memory bounded."""

import unicodedata
from functools import partial
from itertools import pairwise

import msgspec
import numpy as np
import psutil
import pyarrow as pa

from tokenmill.arrays import (
    Array,
    code_points,
    distinct_non_ascii,
    offsets_of,
    run_starts,
    strings,
    utf8,
)
from tokenmill.pipeline.tokenize.characters import DoubtfulCharacters
from tokenmill.pipeline.tokenize.definition import Json, is_byte_level, lacking_bytes, steps
from tokenmill.pipeline.tokenize.engines import in_batches
from tokenmill.shards.ids import Engine, Ids
from tokenmill.shards.vocab import BYTE_SYMBOLS

BATCH_BYTES = 1 << 22
MIN_BATCH_TEXTS = 1 << 14  # for fewer, a call for each text costs less than importing awkward
CHECK_MEMORY_BYTES = 1 << 24  # the text to encode between two looks at the process's memory
MOST_MEMORY_BYTES = 450 << 20


def gigatoken_engine(definition: Json, reference: Engine) -> Engine | None:
    if definition["model"]["type"] != "BPE":
        return None
    # It needs a token for each byte. A text in whose ids a placeholder turns up is encoded again.
    vocab = definition["model"]["vocab"]
    first_free = 1 + max([*vocab.values(), *(token["id"] for token in definition["added_tokens"])])
    lacking = lacking_bytes(definition)
    placeholders = {BYTE_SYMBOLS[byte]: first_free + n for n, byte in enumerate(lacking)}
    try:
        fast = _load(definition | {"model": definition["model"] | {"vocab": vocab | placeholders}})
    except (ValueError, RuntimeError):  # a pre-tokenizer that it does not know
        return None
    if not is_byte_level(definition):  # then it splits by no Unicode table, and lacks no byte
        return fast
    doubtful = DoubtfulCharacters(definition, _load)

    def encode(texts: pa.StringArray) -> Ids:
        ids, rows = fast(texts), doubtful.rows_in(texts)
        if placeholders:
            rows = np.union1d(rows, ids.rows_with(ids.values >= first_free))
        return ids.with_rows(rows, reference(texts.take(rows)))

    return encode


def _load(definition: Json) -> Engine:
    """gigatoken has no step that sets each digit apart, as SmolLM2 needs, so that is done here."""
    splitters = steps(definition["pre_tokenizer"])
    digits_first = len(splitters) == 2 and splitters[0].get("individual_digits")
    added = "".join(token["content"] for token in definition["added_tokens"])
    if not digits_first or any(map(str.isnumeric, added)):
        return Gigatoken(definition)
    rest = Gigatoken(definition | {"pre_tokenizer": splitters[1]})
    return in_batches(partial(_with_digits_apart, rest), BATCH_BYTES)


class Gigatoken:
    """It remembers every word that it meets, so it is loaded afresh when memory runs high."""

    def __init__(self, definition: Json) -> None:
        from gigatoken.gigatoken_rs import load_hf_json

        self.load = partial(load_hf_json, msgspec.json.encode(definition))
        self.tokenizer, self.unchecked_bytes = self.load(), 0

    def __call__(self, texts: pa.StringArray) -> Ids:
        data, offsets = utf8(texts)
        ids = (self._each if len(texts) < MIN_BATCH_TEXTS else self._batch)(data, offsets)
        self.unchecked_bytes += len(data)
        if self.unchecked_bytes > CHECK_MEMORY_BYTES:
            self.unchecked_bytes = 0
            if psutil.Process().memory_info().rss > MOST_MEMORY_BYTES:
                self.tokenizer = self.load()
        return ids

    def _each(self, data: Array, offsets: Array) -> Ids:
        borders = pairwise(offsets.tolist())
        ids = [self.tokenizer.encode(data[start:end].tobytes()) for start, end in borders]
        return Ids(np.concatenate([np.zeros(0, np.uint32), *ids]), offsets_of(list(map(len, ids))))

    def _batch(self, data: Array, offsets: Array) -> Ids:
        import awkward as ak

        # This wraps Arrow's bytes with no copy. It needs no threads, as each core has a worker.
        content = ak.contents.NumpyArray(data, parameters={"__array__": "char"})
        wrapped = ak.contents.ListOffsetArray(
            ak.index.Index64(offsets), content, parameters={"__array__": "string"}
        )
        layout = self.tokenizer.encode_batch(ak.Array(wrapped), parallel=False).layout
        return Ids(layout.content.data, layout.offsets.data)


def _with_digits_apart(engine: Engine, texts: pa.StringArray) -> Ids:
    """Encode each digit, and each stretch between digits, as a text of its own."""
    data, offsets = utf8(texts)
    starts, ends = _digits(data)
    borders = np.sort(np.concatenate([offsets, starts, ends]), kind="stable")
    borders = borders[run_starts(borders)]
    ids = engine(strings(data, borders))
    return Ids(ids.values, ids.offsets[np.searchsorted(borders, offsets)])


def _digits(data: Array) -> tuple[Array, Array]:
    """The bytes at which the numeric characters start and end, in any script."""
    plain = np.flatnonzero(data - ord("0") < 10)
    numeric = [p for p in distinct_non_ascii(data) if unicodedata.category(chr(p)).startswith("N")]
    if not numeric:
        return plain, plain + 1
    points = code_points(data[data >= 0x80])
    found = np.isin(points, numeric)
    starts = np.flatnonzero(data >= 0xC0)[found]
    sizes = 2 + (points[found] >= 0x800) + (points[found] >= 0x10000)
    return np.concatenate([plain, starts]), np.concatenate([plain + 1, starts + sizes])
