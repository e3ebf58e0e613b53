"""The export format: all that the pipeline and the loader share. docs/export.md describes it."""

from enum import IntEnum
from typing import Any, Literal

import msgspec
import xxhash

FORMAT_VERSION = 3
MANIFEST = "manifest.json"
CARD = "README.md"
TOKENIZER = "tokenizer"
SPLITS = ("train", "valid", "test", "predict")
TRAIN, VALID, TEST, PREDICT = range(len(SPLITS))  # as the stages store them
IGNORE = -100  # a target that torch's losses skip

Mode = Literal["concat", "slide", "pack", "single"]
SLIDING = ("concat", "slide")  # the modes with a stride; in the others a row is one window


class Role(IntEnum):
    """What a part of a document, and so a segment of a row, is."""

    TEXT = 0
    SYSTEM = 1
    USER = 2
    ASSISTANT = 3  # a reply, through its end-of-turn token
    TOOL = 4
    SEPARATOR = 5  # what a template puts before a reply
    TRAILER = 6  # what a template puts after a reply's end-of-turn token
    SOURCE = 7
    TARGET = 8
    TOOLS = 9  # JSON of the tools on offer; in text shards only
    CALLS = 10  # JSON of the tool calls of the reply before it; in text shards only
    DETAILS = 11  # JSON of the name, reasoning and so on of the turn before it; likewise
    UNSCORED = 12  # an empty part, which makes the reply before it context only; likewise
    BRANCH = 13  # an empty part, which starts one of the document's branches; likewise


class Loss(IntEnum):
    """Which tokens of a span are targets, as the window stage stores it."""

    NONE = 0
    BY_ROLE = 1  # those of text, of replies and of a pair's target side
    ALL = 2


# windows.py says where a row's windows lie in it.
ROW_COLUMNS = {
    "input_ids": "the tokens, with no padding",
    "source": "the source's name",
    "windows": "how many windows the row holds; 0 if its tokens leave nothing to predict",
    "causal_windows": "the same for a view that sees context_length tokens, at most one more",
    "padding": "how many pad tokens of lead-in come before the tokens",
    "overlap": "how many leading tokens, lead-in included, the row before this one holds too",
}
# Lists with one entry for each segment. A row's segments tile its `input_ids`.
SEGMENT_COLUMNS = {
    "segment_length": "its number of tokens",
    "segment_role": "its Role",
    "segment_scored": "whether its tokens are targets",
    "segment_opens": "whether it opens a record or an example: positions restart here",
    "segment_document": "its document's id",
    "segment_offset": "where its record starts in the document, in characters",
    "segment_start": "where it starts in its record, in tokens",
    "segment_file": "its document's file, inside the source's path",
    "segment_line": "the line or row of that file at which its record starts, from 1",
}

# With these, TRL's SFTTrainer trains rightly on the files as `datasets` reads them. They repeat
# what the segments say. An export has the first if it has chats, and the second if it also packs.
TRAINER_COLUMNS = {
    "assistant_masks": "for each token, 1 if it is a target and in no later branch of the row",
    "seq_lengths": "the length of each example that is packed in the row, or else the row's",
}


class RowGroup(msgspec.Struct, frozen=True, array_like=True):
    rows: int
    windows: int
    causal_windows: int
    tokens: int
    digest: str  # of its tokens as an array of Vocabulary.dtype, for a reader that takes no more


class File(msgspec.Struct, frozen=True, omit_defaults=True):
    """One Parquet file: one split of one shard of one source."""

    path: str  # inside the export
    source: str
    split: str
    size: int
    digest: str
    row_groups: list[RowGroup]
    # The size and digest of each row group's bytes, then of the footer's. Version 1 lacks them.
    parts: list[tuple[int, str]] = []
    kept_bytes: int = 0  # in the kept columns that hold texts or lists


class Counts(msgspec.Struct, frozen=True):
    """One split of one source."""

    documents: int
    windows: int
    tokens: int  # a token that neighbouring rows share counts once
    targets: int  # under `shifted` (pairs: `seq2seq`), each token once; joined pairs have none
    longest: int  # tokens in the longest window


class Source(msgspec.Struct, frozen=True, omit_defaults=True):
    kind: str
    mode: Mode
    stride: int
    lead_in: bool
    keep: list[str]
    split_by: str
    splits: dict[str, Counts]  # only those that have rows
    fingerprint: str  # of how its rows are read, and of its files without TRAINER_COLUMNS
    # If each row holds several sequences that a model reads apart, their names. Each starts with a
    # segment that opens, and has the context to itself.
    branches: list[str] = []
    joined: bool = False  # whether the two sides of each pair are one input
    token_types: bool = False  # and whether the second side then has the token type 1


class Vocabulary(msgspec.Struct, frozen=True):
    size: int  # one past the largest id, rounded up to `vocab.pad_to_multiple`
    dtype: Literal["uint8", "uint16", "uint32"]
    pad_id: int  # what fills a batch: the pad token, else the end token, else 0
    special: dict[str, int]  # bos, eos, pad, sep, ... as far as the tokenizer has them
    fingerprint: str  # of tokenizer.json


class KeptColumn(msgspec.Struct, frozen=True):
    """A column from `keep`. A label is stored as its index in `labels`, and no value as null."""

    dtype: Literal["int64", "float64", "string", "list<int32>"]
    labels: list[str] | None = None

    @property
    def is_number(self) -> bool:
        return self.dtype in ("int64", "float64")


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    fingerprint: str = ""
    context_length: int
    vocabulary: Vocabulary
    sources: dict[str, Source]
    kept: dict[str, KeptColumn]
    params: dict[str, Any]
    ledger: dict[str, dict[str, Any]]  # stage, then source
    tokenizer_files: dict[str, str]  # the digest of each file in the tokenizer's folder
    files: list[File]  # in the corpus's order

    def source_in(self, split: str, name: str) -> Source:
        """A source as its rows in this split were cut. From version 3, predict has mode single."""
        source = self.sources[name]
        if split != "predict" or self.format_version < 3:
            return source
        single = {"mode": "single", "stride": self.context_length, "lead_in": False}
        return msgspec.structs.replace(source, **single)

    def own_fingerprint(self) -> str:
        """What `fingerprint` must be: the digest of all else in the manifest."""
        return fingerprint(msgspec.structs.replace(self, fingerprint=""))


def digest(data: bytes | memoryview) -> str:
    return xxhash.xxh3_128_hexdigest(data)


def fingerprint(value: object) -> str:
    """The digest of anything that JSON can hold, whatever the order of its keys."""
    return digest(msgspec.json.encode(value, order="sorted"))
