"""Where each stage's output lies, and the index that tells the next stage what is there."""

from pathlib import Path
from typing import Any, TypeVar

import msgspec

from tokenmill.base.errors import InputError
from tokenmill.base.ledger import Ledger, Tally

HOOKS = Path("stages/hooks.py")
TOKENIZERS = Path("data/tokenizers")
DOWNLOADS = Path("data/downloads")
INGESTED = Path("data/ingested")
CLEANED = Path("data/cleaned")
ASSIGNED = Path("data/assigned")
VOCAB = Path("data/vocab")
TOKENIZED = Path("data/tokenized")
WINDOWED = Path("data/windowed")
SPLIT = Path("data/split")
METRICS = Path("data/metrics")

INDEX = "index.json"
T = TypeVar("T")


class Shard(msgspec.Struct, frozen=True):
    """A bounded run of one source's records. It has the same name in every stage's folder."""

    source: str
    name: str
    split: str = "train"  # the ready-made split; train is also what shares are carved from

    def under(self, folder: Path) -> Path:
        return folder / self.source / f"{self.name}.arrow"


class Stream(msgspec.Struct, frozen=True, array_like=True):
    """One split of one shard: its windows, and the range of the shard's tokens that they reach."""

    windows: int
    start: int
    end: int


class Index(msgspec.Struct, frozen=True):
    """A stage's shards in the corpus's order, with all that it and the stages before it noted."""

    shards: list[Shard] = []
    ledger: Ledger = {}
    facts: dict[str, Any] = {}

    def fact(self, name: str, hint: type[T]) -> T:
        return msgspec.convert(self.facts[name], hint)

    def after(self, stage: str, tallies: dict[str, Tally], **facts: object) -> "Index":
        """This index with one more stage's accounts, which must add up."""
        for tally in tallies.values():
            tally.check(stage)
        known = self.facts | msgspec.to_builtins(facts)
        return Index(self.shards, self.ledger | {stage: tallies}, known)

    def summary(self, stage: str) -> str:
        """One line for the terminal."""
        totals: dict[str, Tally] = {}
        for tally in self.ledger[stage].values():
            totals.setdefault(tally.unit, Tally(tally.unit)).add(tally)
        return f"{stage}: {' | '.join(map(str, totals.values()))}"

    def write(self, folder: Path) -> None:
        write_json(folder / INDEX, self)

    @staticmethod
    def read(folder: Path) -> "Index":
        if not (folder / INDEX).exists():
            raise InputError(f"{folder} has not been built, or only in part; run `dvc repro`")
        return msgspec.json.decode((folder / INDEX).read_bytes(), type=Index)


def local_file(name: str, key: str) -> Path | None:
    """The file or folder in data/tokenizers that the param `key` names, if there is one."""
    for path in (TOKENIZERS / name, Path(name).expanduser()):
        if path.exists() and path.resolve().is_relative_to(TOKENIZERS.resolve()):
            return path
    if Path(name).expanduser().exists() or (TOKENIZERS / name).exists():
        raise InputError(f"{key}: DVC would not see edits to {name}; copy it into {TOKENIZERS}")
    return None


def write_json(path: Path, value: object) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(msgspec.json.format(msgspec.json.encode(value), indent=1) + b"\n")
