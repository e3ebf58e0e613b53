"""What the loader needs to know of an export's tokenizer."""

import json
import re
from typing import TYPE_CHECKING

import numpy as np

from tokenmill.arrays import Array
from tokenmill.format import Vocabulary
from tokenmill.loader.storage.export import Export

if TYPE_CHECKING:
    from tokenizers import Tokenizer

BYTE_TOKEN = re.compile("<0x([0-9A-Fa-f]{2})>")


def load_tokenizer(export: Export) -> "Tokenizer":
    from tokenizers import Tokenizer

    return Tokenizer.from_str(export.tokenizer_json)


def special_ids(tokenizer: "Tokenizer") -> list[int]:
    return [id for id, token in tokenizer.get_added_tokens_decoder().items() if token.special]


def framing_ids(tokenizer: "Tokenizer", vocabulary: Vocabulary) -> tuple[list[int], list[int]]:
    """The ids that the tokenizer puts before and after a text, or if it puts none, BOS and EOS."""
    from tokenizers import Encoding

    text = Encoding()
    text.pad(1, pad_id=vocabulary.size)  # a text of one id, which no token has
    ids = tokenizer.post_process(text).ids
    if len(ids) > 1:
        place = ids.index(vocabulary.size)
        return ids[:place], ids[place + 1 :]
    special = vocabulary.special
    head, tail = ([special[role]] if role in special else [] for role in ("bos", "eos"))
    return head, tail


def decoder_steps(tokenizer: "Tokenizer") -> set[str | None]:
    """The types of its decoder's steps, such as ByteLevel."""
    top = json.loads(tokenizer.decoder.__getstate__()) if tokenizer.decoder else {}
    return {step.get("type") for step in top.get("decoders", [top])}


def token_bytes(tokenizer: "Tokenizer", size: int) -> Array:
    """How many bytes of UTF-8 text each id stands for. A special token stands for none."""
    decode = tokenizer.decoder.decode if tokenizer.decoder else " ".join
    steps, around = decoder_steps(tokenizer), len(decode(["a", "a"]))

    def count(token: str) -> int:
        # These two may spell a part of a character, which does not decode by itself.
        if "ByteLevel" in steps:
            return len(token)
        if "ByteFallback" in steps and BYTE_TOKEN.fullmatch(token):
            return 1
        # Between others, since a decoder treats the space at a text's ends differently.
        return len(decode(["a", token, "a"]).encode()) - around

    counts, ids = np.zeros(size, np.int64), tokenizer.get_vocab(with_added_tokens=False)
    counts[list(ids.values())] = list(map(count, ids))
    for id, added in tokenizer.get_added_tokens_decoder().items():
        counts[id] = 0 if added.special else len(added.content.encode())
    return counts
