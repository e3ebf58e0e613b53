"""What the stages after vocab need to know of the tokenizer."""

from typing import Literal

import msgspec

VOCAB_FACTS = "facts.json"
TOKENIZER_FILE = "tokenizer.json"
TEMPLATE_FILE = "chat_template.jinja"
CONFIG_FILE = "tokenizer_config.json"

_PRINTABLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_OTHERS = [byte for byte in range(256) if byte not in _PRINTABLE]

# A printable byte stands for itself; the others take the characters from U+0100 on.
BYTE_SYMBOLS = "".join(chr(b if b in _PRINTABLE else 0x100 + _OTHERS.index(b)) for b in range(256))


class VocabFacts(msgspec.Struct, frozen=True):
    fitted: bool
    size: int  # as reported: rounded up to `vocab.pad_to_multiple`
    dtype: Literal["uint8", "uint16", "uint32"]
    special: dict[str, int]  # by role: bos, eos, pad, ...
    head: list[int]  # what the tokenizer itself puts before a text
    tail: list[int]  # and after it


class Frame(msgspec.Struct, frozen=True):
    """The ids around each text of one source. Cutting a text short leaves them in place."""

    head: list[int] = []
    tail: list[int] = []
    prefix_tokens: int = 0  # of `tokenize.prefix`, which follows the head of a pair's source side
    replies_alike: bool = True  # whether a chat template prints the last reply like the others
