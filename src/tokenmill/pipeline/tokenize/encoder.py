"""Choose an engine for each shard, by checking it against `tokenizers` on that shard's text."""

import functools
import re
from collections.abc import Callable, Iterable
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from tokenizers import Tokenizer

from tokenmill.arrays import code_points, utf8
from tokenmill.format import digest
from tokenmill.kinds.spellings import any_of
from tokenmill.pipeline.tokenize.definition import (
    ALIAS_START,
    alias,
    is_byte_level,
    lacking_bytes,
    load_aliased,
)
from tokenmill.pipeline.tokenize.engines import reference_engine, table_engine
from tokenmill.pipeline.tokenize.giga import gigatoken_engine
from tokenmill.pipeline.tokenize.search import occurs_in
from tokenmill.pipeline.tokenize.words import words_engine
from tokenmill.shards.ids import Engine, Ids
from tokenmill.shards.ledger import ENCODED_WITH, SKIPPED_CHARS, UNKNOWN_TOKENS, Tally

SAMPLE_TEXTS = 256
SAMPLE_CHARS = 16_000
# Engines are known to go wrong on texts like these, so they are added to each sample.
HARD_TEXTS = [
    "",
    " \n\t ",
    " a  b \n\nc\r\n\u00a0d \u3000 e\u2028f ",
    "It's I'LL 12345 3.14 don’t…\x04\u200b e\u0301 ﬁ ß İ 東京 の 한글 Привет 👩‍👩‍👧",
]


class Encoder:
    """One tokenizer, with all the engines that might serve it."""

    alias = staticmethod(alias)

    def __init__(self, path: Path) -> None:
        self.definition, self.special = load_aliased(path)
        self.tokenizer = Tokenizer.from_buffer(msgspec.json.encode(self.definition))
        self.reference = reference_engine(self.tokenizer)
        engines: dict[str, Callable[[], Engine | None]] = {
            "a lookup table": lambda: table_engine(self.definition),
            "gigatoken": lambda: gigatoken_engine(self.definition, self.reference),
            "tokenizers, word by word": lambda: words_engine(self.definition, self.reference),
        }
        self.fast = {name: functools.cache(make) for name, make in engines.items()}

    def with_aliases(self, texts: list[str], spellings: Iterable[str]) -> list[str]:
        """The texts, changed so that these spellings of special tokens give the real tokens."""
        aliases = {spelling: alias(self.special[spelling]) for spelling in spellings}
        pattern = re.compile(any_of(aliases))
        return [pattern.sub(lambda match: aliases[match[0]], text) for text in texts]

    def engine_for(self, texts: pa.StringArray, tally: Tally, aliases: bool = False) -> Engine:
        """The fastest engine that gives the reference's ids for a sample of these texts."""
        rows = np.unique(np.linspace(0, len(texts) - 1, min(len(texts), SAMPLE_TEXTS), dtype=int))
        (data, offsets), chars = utf8(texts), SAMPLE_CHARS // max(len(rows), 1)
        heads = (data[offsets[row] : offsets[row + 1]][: 4 * chars] for row in rows)
        sample = [str(head.data, "utf-8", "ignore")[:chars] for head in heads]
        sample += [*HARD_TEXTS, " ".join(self.special)[:200]]
        if aliases or occurs_in(texts, [ALIAS_START]):
            added = (token for token in self.definition["added_tokens"] if token["special"])
            by_habits = {(t["lstrip"], t["rstrip"], t["normalized"]): t["content"] for t in added}
            sample += [f"a {token} b\n{token}\nc" for token in by_habits.values()]
        sampled = pa.array(sample, pa.string())
        expected = self.reference(sampled)
        for name, make in self.fast.items():
            if (engine := make()) and engine(sampled).equals(expected):
                tally.note(ENCODED_WITH + name)
                return engine
        tally.note(ENCODED_WITH + "tokenizers")
        return self.reference

    def count_unknown(self, texts: pa.StringArray, ids: Ids, tally: Tally) -> None:
        """Count in the ledger what the tokenizer cannot represent."""
        model = self.definition["model"]
        unknown = model.get("unk_id")
        if model.get("unk_token"):
            unknown = self.tokenizer.token_to_id(model["unk_token"])
        if unknown is not None:
            tally.note(UNKNOWN_TOKENS, np.count_nonzero(ids.values == unknown))
        elif model["type"] == "BPE" and not model["byte_fallback"]:  # it skips what it lacks
            tally.note(SKIPPED_CHARS, self._count_skipped(texts))

    def _count_skipped(self, texts: pa.StringArray) -> int:
        if is_byte_level(self.definition):
            data, lacking = utf8(texts)[0], lacking_bytes(self.definition)
            return sum(int(np.count_nonzero(data == byte)) for byte in lacking)
        texts = pc.replace_substring_regex(texts, f"{ALIAS_START}[^>]*>", "")
        counts = np.bincount(code_points(utf8(texts)[0]))
        visible = [point for point in np.flatnonzero(counts) if not chr(point).isspace()]
        lengths = self.reference(pa.array(map(chr, visible), pa.string())).lengths
        return int(counts[visible][lengths == 0].sum())


def load_encoder(path: Path) -> Encoder:
    """The encoder for a tokenizer.json, which a process loads once for all its shards."""
    return _load(path, digest(path.read_bytes()))


@functools.lru_cache(maxsize=1)
def _load(path: Path, content: str) -> Encoder:
    return Encoder(path)  # `content` only keys the cache, as the file may be rewritten
