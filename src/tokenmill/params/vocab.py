"""The section `vocab`."""

from collections.abc import Collection
from typing import Annotated, Literal

from msgspec import Meta

from tokenmill.errors import InputError
from tokenmill.params.section import Positive, Section, check_keys


class VocabParams(Section, frozen=True, kw_only=True):
    type: Literal["char", "byte", "word", "bpe", "unigram", "wordpiece", "pretrained"] = "bpe"
    """The kind of tokenizer. All but `pretrained` are made from your data."""
    size: Positive = 8192
    """The most tokens in a fitted vocabulary, including special tokens. `char` and `byte` ignore
    it."""
    name: str | None = None
    """The pretrained tokenizer: a Hub name, or a folder or file in data/tokenizers."""
    revision: str | None = None
    """The Hub branch, tag or commit of `name`."""
    special: dict[str, str] = {}
    """Special tokens to add or rename, by role, such as `{pad: <pad>, sep: <sep>}`."""
    pad_to_multiple: Positive = 1
    """Round the reported vocabulary size up to a multiple of this."""
    sample_bytes: Positive = 100_000_000
    """The most bytes of training text to fit on."""
    weights: dict[str, Annotated[float, Meta(ge=0, le=1e15)]] = {}
    """Each source's share of the text to fit on, such as `{english: 1, hindi: 1}`. Small sources
    are repeated to fill their share."""
    digits: Literal["auto", "whole", "triples", "single"] = "auto"
    """How `bpe` and `unigram` split numbers. `auto` means `whole`, or `triples` for scripts with
    combining marks, such as Hindi."""

    def check(self, place: str) -> None:
        if self.type == "pretrained" and not self.name:
            raise InputError(
                f"{place}.type is pretrained, so set {place}.name to a Hub name such as "
                "openai-community/gpt2, or to a folder or file in data/tokenizers"
            )
        if self.type != "pretrained" and self.name:
            raise InputError(
                f"{place}.name is {self.name!r} but {place}.type is {self.type}; "
                "set the type to pretrained, or the name to null"
            )
        if self.digits != "auto" and self.type in ("word", "wordpiece"):
            raise InputError(
                f"{place}.digits is for bpe and unigram, and {place}.type is {self.type}; "
                "set it to auto"
            )
        for role, token in self.special.items():
            if role.endswith("_token"):
                raise InputError(f"{place}.special.{role}: name the role {role[:-6]}")
            if not token:
                raise InputError(f"{place}.special.{role} is empty; spell it, such as <{role}>")

    def check_weights(self, sources: Collection[str]) -> None:
        if not self.weights:
            return
        check_keys("vocab.weights", self.weights, sources)
        for name in sorted(set(sources) - set(self.weights)):
            raise InputError(f"vocab.weights.{name} is missing; add it, with 0 to leave it out")
        if not any(self.weights.values()):
            raise InputError("vocab.weights are all 0; raise one, or remove them")
