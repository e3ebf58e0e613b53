"""Settle what `tokenize` means for one source and this tokenizer."""

from pathlib import Path

import msgspec

from tokenmill.base.errors import InputError
from tokenmill.base.layout import TOKENIZERS, local_file
from tokenmill.base.params import Source, Tokenize
from tokenmill.base.tokens import CONFIG_FILE, TEMPLATE_FILE, Frame, VocabFacts
from tokenmill.format import Kind

TEMPLATES = {
    "builtin": (
        "{% for message in messages %}"
        "{{ '<|' + message.role + '|>\\n' + message.content + eos_token + '\\n' }}"
        "{% endfor %}"
        "{% if add_generation_prompt %}{{ '<|assistant|>\\n' }}{% endif %}"
    ),
    "plain": (
        "{% for message in messages %}"
        "{% if message.role == 'assistant' %}{{ sep_token + message.content + eos_token }}"
        "{% else %}{{ message.content }}"
        "{% if not loop.last and loop.nextitem.role != 'assistant' %}{{ '\\n' }}{% endif %}"
        "{% endif %}"
        "{% endfor %}"
        "{% if add_generation_prompt %}{{ sep_token }}{% endif %}"
    ),
}


class Plan(msgspec.Struct, frozen=True):
    kind: Kind
    dtype: str
    frame: Frame
    prefix: str = ""
    template: str = ""
    spellings: dict[str, str] = {}  # for the template: bos_token, eos_token, ...
    skip_errors: bool = False


def plan_source(source: Source, settings: Tokenize, vocab: VocabFacts, folder: Path) -> Plan:
    kind = source.kind
    bos, eos = settings.bos, settings.eos
    if bos == "auto":
        bos = kind == "pair" if vocab.fitted else kind != "chat" and bool(vocab.head)
    if eos == "auto":
        eos = kind != "chat"
    frame = Frame(
        (vocab.head or [_special(vocab, "bos", "tokenize.bos")]) if bos else [],
        (vocab.tail or [_special(vocab, "eos", "tokenize.eos")]) if eos else [],
    )
    if kind != "chat":
        return Plan(kind, vocab.dtype, frame, settings.prefix if kind == "pair" else "")
    config = msgspec.json.decode((folder / CONFIG_FILE).read_bytes())
    spellings = {key: value for key, value in config.items() if key.endswith("_token")}
    template = _template(settings.template, vocab, folder)
    return Plan(kind, vocab.dtype, frame, "", template, spellings, source.on_error == "skip")


def _template(name: str, vocab: VocabFacts, folder: Path) -> str:
    if name == "auto" and (folder / TEMPLATE_FILE).exists():
        return (folder / TEMPLATE_FILE).read_text("utf-8")
    if name in ("auto", *TEMPLATES):
        for role in ("eos", "sep") if name == "plain" else ("eos",):
            _special(vocab, role, "the chat template")
        return TEMPLATES.get(name, TEMPLATES["builtin"])
    path = local_file(name, "tokenize.template")
    if path is None:
        raise InputError(
            f"tokenize.template cannot be {name!r}; "
            f"choose auto, builtin, plain or a file in {TOKENIZERS}"
        )
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"tokenize.template: {path} is not UTF-8; save it as that") from None


def _special(vocab: VocabFacts, role: str, user: str) -> int:
    if role not in vocab.special:
        raise InputError(
            f"{user} needs a {role} token, and the tokenizer has none; "
            f"set vocab.special to {{{role}: <{role}>}}"
        )
    return vocab.special[role]
