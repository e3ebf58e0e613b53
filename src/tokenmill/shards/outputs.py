"""What each stage tells the later ones. It is stored as index.json in the stage's folder."""

from datetime import datetime
from pathlib import Path
from typing import Any, Literal, Self

import msgspec

from tokenmill.errors import InputError
from tokenmill.shards.folders import write_json
from tokenmill.shards.ledger import Ledger, add_up

# Raise this when a stage's files change their form. DVC does not rebuild a stage that is frozen.
LAYOUT = 1


class Output(msgspec.Struct, frozen=True):
    def write(self, folder: Path) -> None:
        write_json(folder / "index.json", {"layout": LAYOUT} | msgspec.structs.asdict(self))

    @classmethod
    def read(cls, folder: Path) -> Self:
        if not (folder / "index.json").exists():
            raise InputError(f"{folder} has not been built, or only in part; run `dvc repro`")
        index = (folder / "index.json").read_bytes()
        if msgspec.json.decode(index, type=_Layout).layout != LAYOUT:
            raise InputError(
                f"{folder} was built by another version of tokenmill; run `dvc repro`. If "
                "dvc.yaml has `frozen: true` for its stage, remove that first"
            )
        return msgspec.json.decode(index, type=cls)


class _Layout(msgspec.Struct):
    layout: int = 0


class Shard(msgspec.Struct, frozen=True):
    """About 16 MB of one source's records. It has the same name in every stage's folder."""

    source: str
    name: str
    split: str = "train"  # the ready-made split; valid and test are also drawn from train

    def under(self, folder: Path) -> Path:
        return folder / self.source / f"{self.name}.arrow"


class Sharded(Output, frozen=True):
    """The output of clean. The other stages that work on shards add to it."""

    shards: list[Shard]  # in the corpus's order
    ledger: Ledger  # of the stages before this one, and then of this one

    def __post_init__(self) -> None:
        for stage, tallies in self.ledger.items():
            for tally in tallies.values():
                if tally.came != tally.kept + sum(tally.dropped.values()):
                    raise AssertionError(f"the ledger of {stage} does not add up: {tally}")

    def summary(self) -> str:
        """The line that this stage prints."""
        *_, (stage, tallies) = self.ledger.items()
        totals = add_up((tally.unit, tally) for tally in tallies.values())
        return f"{stage}: {' | '.join(map(str, totals.values()))}"


class Ingested(Sharded, frozen=True):
    held_out_by_path: bool


class Assignment(msgspec.Struct, frozen=True):
    """How one source was split."""

    method: str  # a value of `split.by`, "ready-made" or "none"
    splits: list[str]  # those that got any of its text


class Assigned(Sharded, frozen=True):
    assignments: dict[str, Assignment]  # by source


LANGUAGE = -1  # in the heads and the tail of a Vocab, this stands for the text's language token


class Vocab(Output, frozen=True):
    fitted: bool  # also if it has been frozen since
    size: int  # rounded up to `vocab.pad_to_multiple`
    dtype: Literal["uint8", "uint16", "uint32"]
    special: dict[str, int]  # ids by role: bos, eos, pad, ...
    head: list[int]  # the ids that the tokenizer itself puts before a text
    target_head: list[int]  # or before the target side of a pair
    tail: list[int]  # and after it
    separator: list[int]  # what it puts between two texts that are one input
    is_encoder: bool  # whether that is a form of its own, as BERT's, and not two texts in a row
    token_types: bool  # whether its model tells the second text by the token type 1
    markers: list[str]  # a pretrained tokenizer's end tokens and chat markers
    languages: dict[str, int]  # the ids that may take the place of LANGUAGE, by spelling
    saved_languages: list[str]  # the source's and the target's, as far as the config names them


class ChatFormat(msgspec.Struct, frozen=True):
    template: str
    tool_template: str  # for chats with tools, if the tokenizer has one named `tool_use`
    variables: dict[str, Any]  # bos_token, eos_token, ... and `tokenize.template_args`
    now: datetime  # for the template's `strftime_now`
    bos: list[int]  # added to a conversation unless the template has put it there
    eos: list[int]
    may_add_stop: bool  # whether EOS ends a reply if the template has nothing that stops it
    skip_refused: bool  # whether a chat that the template refuses is dropped, or is an error


class Frame(msgspec.Struct, frozen=True):
    """What tokenize puts around the texts of one source. Truncation leaves it in place."""

    head: list[int] = []  # the ids before each part, such as BOS
    tail: list[int] = []
    target_head: list[int] = []  # these two go around the target side of a pair instead
    target_tail: list[int] = []
    prefix: str = ""  # text that follows the head of a pair's source side
    prefix_tokens: int = 0
    joined: bool = False  # whether a pair's sides are one input
    token_types: bool = False  # and whether the second then has the token type 1
    chat: ChatFormat | None = None


class Tokenized(Assigned, frozen=True):
    frames: dict[str, Frame]  # by source


class Windowed(Assigned, frozen=True):
    """The output of window. That of split is the same, with only the windows to export counted."""

    windows: list[dict[str, int]]  # for each shard, how many it has in each of its splits
