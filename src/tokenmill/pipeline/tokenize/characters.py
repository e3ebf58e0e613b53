"""Find the characters that an engine treats differently from `tokenizers`.

Each library has the tables of its own Unicode version, so a character that is a letter to one may
be unassigned to the other. Asking both is right for any pair of versions.
"""

import functools
from collections.abc import Callable

import msgspec
import numpy as np
import pyarrow as pa
from tokenizers import Tokenizer

from tokenmill.arrays import Array, distinct_non_ascii, utf8
from tokenmill.kinds.spellings import any_of
from tokenmill.pipeline.tokenize.definition import Json
from tokenmill.pipeline.tokenize.engines import reference_engine
from tokenmill.pipeline.tokenize.search import matches
from tokenmill.shards.ids import Engine
from tokenmill.shards.vocab import BYTE_SYMBOLS

# Where this is split shows whether a character is a letter and of which case, a number, a mark or a
# space. How it is normalized shows the character's order among marks.
PROBE = "a{0}Aa 1{0} {0} !!{0} \u0345{0}\u0334"
# Pairs that only a recent NFC joins lie here. A probe of one character cannot show those.
RECENT_SCRIPTS = range(0x10000, 0x17000)


class DoubtfulCharacters:
    """For a byte-level BPE. `load` makes the engine in question from a definition."""

    def __init__(self, definition: Json, load: Callable[[Json], Engine]) -> None:
        self.definition, self.load = definition, load
        self.probed, self.doubtful = np.zeros((2, 0x110000), bool)
        if definition["normalizer"]:
            self.probed[RECENT_SCRIPTS] = self.doubtful[RECENT_SCRIPTS] = True

    def rows_in(self, texts: pa.StringArray) -> Array:
        """The indices of the texts that have such a character."""
        points = distinct_non_ascii(utf8(texts)[0])
        if len(new := points[~self.probed[points]]):
            probes = pa.array([PROBE.format(chr(point)) for point in new], pa.string())
            ours, theirs = (engine(probes) for engine in self._probing_engines)
            self.probed[new], self.doubtful[new] = True, ours.differs_from(theirs)
        found = points[self.doubtful[points]]
        return np.flatnonzero(matches(texts, any_of(map(chr, found))) if len(found) else [])

    @functools.cached_property
    def _probing_engines(self) -> tuple[Engine, Engine]:
        """Both engines, with merges that join a probe's character to any neighbour in its word."""
        merges = [
            (before, first) for before in "a1!Ġ" for first in BYTE_SYMBOLS[0xC2:0xF5]
        ]  # Ġ: space
        merges += [(last, "A") for last in BYTE_SYMBOLS[0x80:0xC0]]
        vocab = {token: i for i, token in enumerate([*BYTE_SYMBOLS, *map("".join, merges)])}
        model = {"type": "BPE", "vocab": vocab, "merges": merges}
        probing = self.definition | {"model": model, "added_tokens": []}
        return self.load(probing), reference_engine(
            Tokenizer.from_buffer(msgspec.json.encode(probing))
        )
