"""Write an export's tokens as the files of another trainer. docs/convert.md describes it.

refusals.py  says what the files cannot hold
tokens.py    reads each token once, in the documents' order, whatever the windows
formats.py   writes one split in each trainer's format
folder.py    gives the files their names once all are whole
"""

import os
from collections.abc import Iterable
from pathlib import Path

from tokenmill.convert.folder import CONVERTED_SPLITS, Conversion, replace_conversion
from tokenmill.convert.formats import FORMATS, SplitTokens
from tokenmill.convert.refusals import refuse_more_than_tokens
from tokenmill.convert.tokens import read_tokens
from tokenmill.loader import Corpus, OptionError
from tokenmill.loader.errors import check_choice

__all__ = ["Conversion", "convert"]


def convert(
    corpus: Corpus,
    out: str | os.PathLike[str],
    *,
    to: str,
    source: str | Iterable[str] | None = None,
) -> Conversion:
    """Write train, valid and test of these sources, or of all, into the folder `out`.

    `to` is megatron, nanogpt or llmc. An earlier conversion in that folder is replaced.
    """
    check_choice("the format", to, FORMATS)
    if "://" in os.fspath(out):
        raise OptionError("the files are written to a local folder; upload them afterwards")
    source = corpus.sources if source is None else source
    wanted = [source] if isinstance(source, str) else list(source)
    for name in wanted or [""]:
        check_choice("the source", name, corpus.sources)
    sources = {name: about for name, about in corpus.manifest.sources.items() if name in wanted}
    for name in sources:
        refuse_more_than_tokens(corpus, name)
    dtype = _id_type(corpus, to)

    def write(folder: Path) -> Conversion:
        counts = {}
        for split in CONVERTED_SPLITS:
            if names := [name for name, about in sources.items() if split in about.splits]:
                counts[split] = sum(sources[name].splits[split].tokens for name in names)
                chunks = read_tokens(corpus, split, names, dtype)
                FORMATS[to].write(folder, SplitTokens(split, counts[split], dtype, chunks))
        files = sorted(file.name for file in folder.iterdir())
        return Conversion(
            to, corpus.manifest.fingerprint, list(sources), corpus.vocab_size, dtype, counts, files
        )

    return replace_conversion(Path(out), write)


def _id_type(corpus: Corpus, to: str) -> str:
    if corpus.manifest.vocabulary.dtype != "uint32":
        return "uint16"
    if wide := FORMATS[to].wide_dtype:
        return wide
    raise OptionError(
        f"{to} reads ids below 65,536, but the vocabulary has {corpus.vocab_size:,} tokens; "
        "convert to another format, or build with a smaller vocabulary"
    )
