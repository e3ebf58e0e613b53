"""An export's text, in a form that depends on neither the tokenizer nor the windows.

The tokens of each record are put back in order, and spelled out as UTF-8. That text is then
*folded*: it is put in lower case, and loses its white space, accents and control characters. Those
are what most cleaning changes, and what some tokenizers do not keep.
"""

import unicodedata
from collections.abc import Iterator
from itertools import groupby
from pathlib import PurePosixPath
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from tokenizers import Tokenizer

from tokenmill.arrays import (
    Array,
    items,
    mix,
    numbers,
    offsets_of,
    run_starts,
    strings,
    take_ranges,
    unlist,
    utf8,
)
from tokenmill.format import SPLITS, File, Role
from tokenmill.loader.storage.export import Export
from tokenmill.loader.tokenizer import BYTE_TOKEN, decoder_steps, load_tokenizer
from tokenmill.pipeline.hashing.hashes import hash_spans
from tokenmill.pipeline.hashing.sets import comes_first, first_places
from tokenmill.shards.vocab import BYTE_SYMBOLS

# A template or a param writes these, so they can change while the data does not.
NOT_COMPARED = (Role.SYSTEM, Role.SEPARATOR, Role.TRAILER)
SEGMENT_KEYS = ("document", "offset", "start", "role", "line")
BYTE_OF_SYMBOL = {symbol: byte for byte, symbol in enumerate(BYTE_SYMBOLS)}
ASCII_BLANKS = bytes([*range(0x21), 0x7F])


class ShardText(NamedTuple):
    """The records of one shard, by document and then in the order of their text.

    A record that a split's border has cut is one record in each of its splits.
    """

    source: str
    records: pa.Table  # document, offset, split (its index in SPLITS), file, line
    texts: pa.StringArray  # folded


class ExportText:
    """Reads an export's text, one shard at a time."""

    def __init__(self, export: Export) -> None:
        self.export, manifest = export, export.manifest
        self.tokenizer = load_tokenizer(export)
        self._spellings = _spellings(self.tokenizer, manifest.vocabulary.size)
        # A shard has a file of the same name in each of its splits.
        by_name = groupby(sorted(manifest.files, key=_name), _name)
        self.shards = [list(files) for _, files in by_name]

    def read(self, shards: list[list[File]]) -> Iterator[ShardText]:
        return self.export.map(self._read_shard, shards)

    def _read_shard(self, files: list[File]) -> ShardText:
        tables, arrays_of_ids = zip(*map(self._read_segments, files), strict=True)
        segments, ids = pa.concat_tables(tables), np.concatenate(arrays_of_ids)
        del arrays_of_ids
        lengths = numbers(segments["length"])
        begins = offsets_of(lengths)[:-1]
        keys = ("document", "offset", "split", "start")
        order = np.lexsort([numbers(segments[key]) for key in reversed(keys)])
        opens = np.any([run_starts(numbers(segments[key])[order]) for key in keys[:-1]], axis=0)

        roles = numbers(segments["role"])[order]
        wanted = ~np.isin(roles, NOT_COMPARED)
        if (roles != Role.TEXT).any():
            # A chat's examples repeat its history, and both branches of a preference its prompt.
            size = ids.itemsize
            hashes = hash_spans(ids.view(np.uint8), begins * size, (begins + lengths) * size)
            wanted &= comes_first(first_places(mix(hashes[order], np.cumsum(opens))))
        lengths = lengths[order] * wanted
        data, token_offsets = utf8(self._spellings.take(take_ranges(ids, begins[order], lengths)))
        first_tokens = offsets_of(lengths)[np.append(opens, True)]
        places = segments.select(["document", "offset", "split", "file", "line"])
        records = places.take(order[opens])
        return ShardText(files[0].source, records, _fold(data, token_offsets[first_tokens]))

    def _read_segments(self, file: File) -> tuple[pa.Table, Array]:
        """A file's segments and their ids, without the tokens that the row before has too."""
        names = [f"segment_{name}" for name in (*SEGMENT_KEYS, "length", "file")]
        rows = self.export.read_file(file).read(["input_ids", "padding", "overlap", *names])
        stored_lengths, first_segments = unlist(rows["segment_length"])
        borders = offsets_of(numbers(stored_lengths))
        repeated = np.maximum(numbers(rows["overlap"]) - numbers(rows["padding"]), 0)
        first_new = np.repeat(borders[first_segments[:-1]] + repeated, np.diff(first_segments))
        begins = np.clip(first_new, borders[:-1], borders[1:])
        columns = {name: items(rows[f"segment_{name}"]) for name in SEGMENT_KEYS}
        columns["start"] = columns["start"] + begins - borders[:-1]
        columns["length"] = borders[1:] - begins
        columns["split"] = np.full(len(begins), SPLITS.index(file.split), np.int8)
        table = pa.table(columns | {"file": unlist(rows["segment_file"])[0].dictionary_encode()})
        return table, take_ranges(items(rows["input_ids"]), begins, columns["length"])


def _name(file: File) -> str:
    return PurePosixPath(file.path).name


def _spellings(tokenizer: Tokenizer, size: int) -> pa.StringArray:
    """The bytes of each id, with its ASCII folded. A special token has none."""
    decoder, steps = tokenizer.decoder, decoder_steps(tokenizer)

    def spell(token: str) -> bytes:
        # These two may spell a part of a character, which does not decode by itself.
        if "ByteLevel" in steps and set(token) <= BYTE_OF_SYMBOL.keys():
            return bytes(map(BYTE_OF_SYMBOL.__getitem__, token))
        if "ByteFallback" in steps and (byte := BYTE_TOKEN.fullmatch(token)):
            return bytes.fromhex(byte[1])
        # After another token, since WordPiece leaves the ## on a text's first.
        return (decoder.decode(["a", token])[1:] if decoder else token).encode()

    spellings = [b""] * size
    for token, id in tokenizer.get_vocab(with_added_tokens=False).items():
        spellings[id] = spell(token)
    for id, added in tokenizer.get_added_tokens_decoder().items():
        spellings[id] = b"" if added.special else added.content.encode()
    return pa.array([each.lower().translate(None, ASCII_BLANKS) for each in spellings], pa.binary())


class _FoldedCharacters(dict[int, str]):
    """A table for `str.translate`, which fills as it is used.

    >>> "Ça ﬁle".translate(_FoldedCharacters())
    'cafile'
    """

    def __missing__(self, code: int) -> str:
        letters = unicodedata.normalize("NFKD", chr(code)).casefold()
        dropped = ("Z", "Cc", "Cf", "Mn")
        self[code] = "".join(c for c in letters if not unicodedata.category(c).startswith(dropped))
        return self[code]


def _fold(data: Array, offsets: Array) -> pa.StringArray:
    """Fold the characters beyond ASCII. Only now are those whole that tokens have divided."""
    beyond_ascii = data >= 0x80
    borders = np.union1d(np.flatnonzero(run_starts(beyond_ascii)), offsets)
    runs, chosen = strings(data, borders).view(pa.binary()), beyond_ascii[borders[:-1]]
    distinct, table = runs.filter(chosen).dictionary_encode(), _FoldedCharacters()
    # A truncated record may end inside a character.
    texts = (run.decode(errors="ignore") for run in distinct.dictionary.to_pylist())
    folded = pa.array([text.translate(table) for text in texts], pa.binary()).take(distinct.indices)
    data, run_offsets = utf8(pc.replace_with_mask(runs, chosen, folded))
    return strings(data, run_offsets[np.searchsorted(borders, offsets)])
