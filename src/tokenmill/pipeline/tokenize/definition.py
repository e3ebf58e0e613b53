"""Read tokenizer.json, and change it so that no text can spell a special token.

Each special token keeps its id, but is renamed to an alias that holds a secret. Text that says
`</s>` is then plain text to every engine, and whoever wants the real token writes its alias.
"""

import secrets
from pathlib import Path
from typing import Any

import msgspec

from tokenmill.shards.vocab import BYTE_SYMBOLS

Json = dict[str, Any]  # the content of tokenizer.json, or a part of it
# An alias has letters in place of digits, because an engine may cut the text at each digit.
NO_DIGITS = str.maketrans("0123456789", "ghijklmnop")
ALIAS_START = f"<{secrets.token_hex(6)}:".translate(NO_DIGITS)  # no id depends on it


def alias(token_id: int) -> str:
    return f"{ALIAS_START}{token_id}>".translate(NO_DIGITS)


def load_aliased(path: Path) -> tuple[Json, dict[str, int]]:
    """The definition with its special tokens renamed, and their ids by their real spelling."""
    definition = msgspec.json.decode(path.read_bytes())
    definition |= {"truncation": None, "padding": None, "post_processor": None}
    model, added = definition["model"], definition["added_tokens"]
    special = {token["content"]: token["id"] for token in added if token["special"]}
    if model["type"] == "BPE":
        model["dropout"] = None
        # A special token that merges can reach is an ordinary piece too, and must stay one.
        special = {s: token_id for s, token_id in special.items() if not _is_merged(s, model)}
        added[:] = [token for token in added if not token["special"] or token["content"] in special]
    aliases = {spelling: alias(token_id) for spelling, token_id in special.items()}
    for token in added:
        if token["special"]:
            token |= {"content": aliases[token["content"]], "single_word": False}
    if model["type"] == "Unigram":
        model["vocab"] = [[aliases.get(piece, piece), score] for piece, score in model["vocab"]]
    else:
        for spelling in aliases.keys() & model["vocab"].keys():
            model["vocab"][aliases[spelling]] = model["vocab"].pop(spelling)
        model["unk_token"] = aliases.get(model["unk_token"], model["unk_token"])
    return definition, special


def _is_merged(token: str, model: Json) -> bool:
    vocab, merges = model["vocab"], model["merges"]
    halves = ([token[:n], token[n:]] for n in range(1, len(token)) if token in vocab)
    known = (pair for pair in halves if pair[0] in vocab and pair[1] in vocab)
    return any(pair in merges or " ".join(pair) in merges for pair in known)


def steps(component: Json | None) -> list[Json]:
    """A normalizer or pre-tokenizer as a flat list of its steps."""
    if component is None:
        return []
    if component["type"] != "Sequence":
        return [component]
    inner = component.get("normalizers") or component.get("pretokenizers") or []
    return [step for each in inner for step in steps(each)]


def is_byte_level(definition: Json) -> bool:
    return any(step["type"] == "ByteLevel" for step in steps(definition["pre_tokenizer"]))


def lacking_bytes(definition: Json) -> list[int]:
    """The bytes for which a byte-level BPE has no token."""
    vocab = definition["model"]["vocab"] if is_byte_level(definition) else BYTE_SYMBOLS
    return [byte for byte, symbol in enumerate(BYTE_SYMBOLS) if symbol not in vocab]
