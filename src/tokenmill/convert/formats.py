"""Each trainer's files, as its own source code reads them. All numbers are little-endian."""

import shutil
import struct
import tempfile
from collections.abc import Callable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tokenmill.arrays import Array
from tokenmill.convert.tokens import IdChunk
from tokenmill.loader import OptionError

# The magic, the version, the code of the ids' type, and the lengths of two arrays that follow.
MEGATRON_HEADER = struct.Struct("<9sQBQQ")
MEGATRON_TYPES = {"uint16": 8, "int32": 4}
MEGATRON_LONGEST = 2**31 - 1
LLMC_VERSIONS = {"uint16": (20240520, 1), "uint32": (20240801, 7)}  # each with its magic
LLMC_SHARD_TOKENS = 10**8


class SplitTokens(NamedTuple):
    name: str
    total: int
    dtype: str
    chunks: Iterator[IdChunk]


def write_nanogpt(folder: Path, split: SplitTokens) -> None:
    """The ids, and nothing else."""
    with (path := folder / f"{split.name}.bin").open("wb") as file:
        file.writelines(chunk.ids.data for chunk in split.chunks)
    if split.name == "valid":  # under the only name that nanoGPT's train.py knows for it
        shutil.copyfile(path, folder / "val.bin")


def write_llmc(folder: Path, split: SplitTokens) -> None:
    """Shards that each start with 256 int32s: the magic, the version and the count of ids.

    They are of one size, since llm.c stops at a shard that is too short for a batch.
    """
    shards = -(-split.total // LLMC_SHARD_TOKENS)
    borders = [split.total * number // shards for number in range(shards + 1)]
    pending: Array = np.empty(0)
    for number, (start, end) in enumerate(pairwise(borders)):
        name = f"{split.name}.bin" if shards == 1 else f"{split.name}_{number:06}.bin"
        with (folder / name).open("wb") as file:
            room = end - start
            file.write(struct.pack("<3i", *LLMC_VERSIONS[split.dtype], room).ljust(256 * 4, b"\0"))
            while room:
                ids = pending if len(pending) else next(split.chunks).ids
                ids, pending = ids[:room], ids[room:]
                file.write(ids.data)
                room -= len(ids)


def write_megatron(folder: Path, split: SplitTokens) -> None:
    """The ids in a .bin file, and an .idx file in which each record is a sequence.

    After its header, the index has each sequence's length, then the byte at which each starts,
    and then each document's first sequence, followed by the number of sequences.
    """
    with (
        (folder / f"{split.name}.bin").open("wb") as tokens,
        (folder / f"{split.name}.idx").open("wb") as index,
        tempfile.TemporaryFile(dir=folder) as pointers,
        tempfile.TemporaryFile(dir=folder) as first_sequences,
    ):
        index.seek(MEGATRON_HEADER.size)
        written = sequences = documents = 0
        unfinished = np.empty(0, np.int64)  # the start of the sequence that is still going on
        for ids, starts, opens_document in split.chunks:
            starts = starts + written
            tokens.write(ids.data)
            pointers.write((starts * ids.itemsize).astype("<i8").data)
            first_sequences.write((np.flatnonzero(opens_document) + sequences).astype("<i8").data)
            borders = np.append(unfinished, starts)
            index.write(_lengths(borders).data)
            written, unfinished = written + len(ids), borders[-1:]
            sequences, documents = sequences + len(starts), documents + int(opens_document.sum())
        index.write(_lengths(np.append(unfinished, written)).data)
        first_sequences.write(struct.pack("<q", sequences))
        for array in (pointers, first_sequences):
            array.seek(0)
            shutil.copyfileobj(array, index)
        index.seek(0)
        code = MEGATRON_TYPES[split.dtype]
        index.write(MEGATRON_HEADER.pack(b"MMIDIDX\0\0", 1, code, sequences, documents + 1))


def _lengths(borders: Array) -> Array:
    if (longest := (lengths := np.diff(borders)).max(initial=0)) > MEGATRON_LONGEST:
        raise OptionError(
            f"a document has {longest:,} tokens, and Megatron's index holds {MEGATRON_LONGEST:,}; "
            "set clean.unit to paragraph or line, and rebuild"
        )
    return lengths.astype("<i4")


class TrainerFormat(NamedTuple):
    write: Callable[[Path, SplitTokens], None]
    wide_dtype: str | None  # its type for ids that uint16 cannot hold, if it has one


FORMATS = {
    "megatron": TrainerFormat(write_megatron, "int32"),
    "nanogpt": TrainerFormat(write_nanogpt, None),
    "llmc": TrainerFormat(write_llmc, "uint32"),
}
