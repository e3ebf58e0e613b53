"""The tokenizer that `vocab` asks for."""

from tokenmill.errors import InputError
from tokenmill.params import RunParams, VocabParams
from tokenmill.pipeline.vocab.folder import USUAL_SPELLINGS, TokenizerFolder
from tokenmill.pipeline.vocab.pretrained import load_pretrained
from tokenmill.shards.outputs import Shard

FITTED_SPECIAL = {role: USUAL_SPELLINGS[role][0] for role in ("unk", "pad", "bos", "eos", "sep")}
# What the built-in chat template puts before each turn.
CHAT_SPECIAL = {role: f"<|{role}|>" for role in ("system", "user", "assistant", "tool")}


def build_tokenizer(
    vocab: VocabParams, shards: list[Shard], chats: bool, run: RunParams
) -> tuple[TokenizerFolder, str]:
    """The tokenizer, and a few words on where it came from."""
    if vocab.name:
        folder = load_pretrained(vocab.name, vocab.revision)
        folder.add_special(vocab.special)
        return folder, f"from {vocab.name}"

    from tokenmill.pipeline.vocab import fit, sample  # only fitting needs Arrow

    special = FITTED_SPECIAL | (CHAT_SPECIAL if chats else {}) | vocab.special
    unknown = special["unk"]
    if vocab.type == "byte":
        tokenizer, origin = fit.raw_bytes(), "for bytes"
    elif vocab.type == "char":
        letters = sorted({*sample.alphabet(shards, run), *("\n" if chats else "")})
        tokenizer, origin = fit.characters(letters, unknown), f"for {len(letters):,} characters"
    else:
        texts = sample.training_sample(shards, vocab.sample_bytes, vocab.weights, run)
        if not texts:
            raise InputError(
                f"vocab.type {vocab.type} is fitted on training text, and no source has any; "
                "add a train split, or use a pretrained tokenizer"
            )
        size = vocab.size - len(set(special.values()))
        if vocab.type in ("bpe", "unigram"):
            tokenizer = (fit.bpe if vocab.type == "bpe" else fit.unigram)(texts, size, vocab.digits)
        else:  # these models hold the unknown token themselves
            size += 1
            tokenizer = (fit.word if vocab.type == "word" else fit.wordpiece)(texts, size, unknown)
        origin = f"by {vocab.type}, fitted on {sum(map(len, texts)):,} characters"
        if short := size - tokenizer.get_vocab_size():
            origin += (
                f"; that is {short:,} fewer than vocab.size, as the text has no more to give: "
                "fit on more text, or lower vocab.size"
            )
    ordinary = tokenizer.get_vocab().keys() - {getattr(tokenizer.model, "unk_token", None)}
    tokenizer.add_special_tokens([token for token in special.values() if token not in ordinary])
    return TokenizerFolder(tokenizer, special, fitted=True), origin
