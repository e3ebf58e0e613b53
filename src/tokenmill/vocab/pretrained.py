"""Take a tokenizer from data/tokenizers or from the Hugging Face Hub."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers

from tokenmill.base.errors import InputError
from tokenmill.base.layout import TOKENIZERS, local_file
from tokenmill.base.tokens import CONFIG_FILE, TEMPLATE_FILE, TOKENIZER_FILE
from tokenmill.vocab.folder import USUAL_SPELLINGS, TokenizerFolder

Finder = Callable[[str], Path | None]


def load_pretrained(name: str, revision: str | None) -> TokenizerFolder:
    path = local_file(name, "vocab.name")
    try:
        if path is None:
            return _from_files(name, lambda file: _from_hub(name, revision, file))
        if path.is_dir():
            return _from_files(name, lambda file: path / file if (path / file).exists() else None)
        if path.suffix.lower() == ".json":
            return _from_files(name, {TOKENIZER_FILE: path}.get)
        return _from_token_list(path)
    except ValueError as error:  # not UTF-8, or not JSON
        raise InputError(f"vocab.name: {name} cannot be read ({error}); save it again") from None


def _from_files(name: str, find: Finder) -> TokenizerFolder:
    path = find(TOKENIZER_FILE)
    if path is None:
        raise InputError(
            f"vocab.name: {name} has no {TOKENIZER_FILE}; load it with transformers' "
            f"AutoTokenizer, and `save_pretrained` it in {TOKENIZERS}"
        )
    tokenizer = Tokenizer.from_buffer(path.read_bytes())
    tokenizer.no_truncation()
    tokenizer.no_padding()
    config: dict[str, Any] = {}
    for file in ("special_tokens_map.json", CONFIG_FILE):
        if found := find(file):
            config |= json.loads(found.read_bytes())
    template = config.get("chat_template")
    if isinstance(template, list):
        template = {entry["name"]: entry["template"] for entry in template}.get("default")
    if found := find(TEMPLATE_FILE):
        template = found.read_text("utf-8")
    kept = {key: config[key] for key in ("model_max_length", "padding_side") if key in config}
    return TokenizerFolder(tokenizer, _special_tokens(tokenizer, config), template, kept)


def _special_tokens(tokenizer: Tokenizer, config: dict[str, Any]) -> dict[str, str]:
    """As the config names them. Old configs leave them to a class, and so to their spelling."""
    added = {t.content for t in tokenizer.get_added_tokens_decoder().values() if t.special}
    special = {}
    for role, usual in USUAL_SPELLINGS.items():
        token = config.get(f"{role}_token", next((t for t in usual if t in added), None))
        if token:
            special[role] = token["content"] if isinstance(token, dict) else token
    tokenizer.add_special_tokens([token for token in special.values() if token not in added])
    return special


def _from_hub(name: str, revision: str | None, file: str) -> Path | None:
    from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

    try:
        # The cache also knows which files a model lacks, so a second build needs no network.
        found = try_to_load_from_cache(name, file, revision=revision)
        if found is None:
            found = hf_hub_download(name, file, revision=revision)
        return Path(found) if isinstance(found, str) else None
    except Exception as error:  # the Hub's errors, and those of its HTTP library
        offline = isinstance(error, errors.LocalEntryNotFoundError)
        if isinstance(error, errors.EntryNotFoundError) and not offline:
            return None
        raise InputError(
            f"vocab.name: {name!r} is not in {TOKENIZERS}, and the Hub did not give its {file} "
            f"({type(error).__name__}); check the name, the network and, for a gated model, HF_TOKEN"
        ) from None


def _from_token_list(path: Path) -> TokenizerFolder:
    """A token a line, perhaps with its count, for text that is already cut into `@@` subwords."""
    lines = path.read_text("utf-8-sig").split("\n")
    tokens = [re.split("[ \t]", line.strip(" \t"))[0] for line in lines if line.strip(" \t")]
    if not tokens:
        raise InputError(f"vocab.name: {path} lists no tokens; give one a line")
    if "[UNK]" in tokens and any(token.startswith("##") for token in tokens):
        raise InputError(f"vocab.name: {path} is a WordPiece list; name its {TOKENIZER_FILE}")
    special = {
        role: next((t for t in USUAL_SPELLINGS[role] if t in tokens), USUAL_SPELLINGS[role][0])
        for role in ("bos", "eos", "pad", "unk")
    }
    vocab = {token: i for i, token in enumerate(dict.fromkeys([*tokens, *special.values()]))}
    tokenizer = Tokenizer(models.WordLevel(vocab, unk_token=special["unk"]))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    joined = [decoders.Replace(Regex(r"(?<=.)\z"), " "), decoders.Replace("@@ ", "")]
    tokenizer.decoder = decoders.Sequence([*joined, decoders.Fuse(), decoders.Strip(" ", right=1)])
    tokenizer.add_special_tokens(list(special.values()))
    return TokenizerFolder(tokenizer, special)
