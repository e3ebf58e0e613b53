"""The section `tokenize`."""

from typing import Any, Literal

from tokenmill.errors import InputError
from tokenmill.params.section import Overridable


class TokenizeParams(Overridable, frozen=True, kw_only=True):
    bos: bool | Literal["auto"] = "auto"
    """Start each record with BOS. With `auto`, a pretrained tokenizer adds it if it normally would,
    and a fitted one adds it only to pairs. Chats follow their template."""
    eos: bool | Literal["auto"] = "auto"
    """End each record with EOS. `auto` adds it to all but chats, which follow their template."""
    template: str = "auto"
    """The chat template: `builtin`, `plain`, a Jinja file in data/tokenizers, or one of the
    tokenizer's by name. `auto` uses the tokenizer's own, or else `builtin`."""
    template_args: dict[str, Any] = {}
    """Arguments for the chat template, such as `{enable_thinking: false}`."""
    prefix: str = ""
    """Text to put before the source side of each pair."""
    pairs: Literal["auto", "joined", "apart"] = "auto"
    """Whether a pair is `joined` into one input to classify, or kept `apart` to translate. `auto`
    joins labelled pairs if the tokenizer is an encoder's, such as BERT's."""
    languages: list[str] = []
    """The source and target language tokens for NLLB or mBART, such as `[eng_Latn, deu_Latn]`."""
    specials_in_text: Literal["auto", "text", "tokens"] | list[str] = "auto"
    """Whether special tokens in the data stay `text` or become real `tokens`. A list converts only
    those. `auto` keeps them as text, but stops the build if EOS or chat markers are common."""

    def check(self, place: str) -> None:
        if len(self.languages) > 2:
            raise InputError(
                f"{place}.languages is {self.languages}; give only the source's and the target's. "
                "For several directions, make each a source, and use tokenize.overrides"
            )
