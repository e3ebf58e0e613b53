"""What the project's stages hold beyond the export, where they are still of the same build."""

from collections.abc import Iterator
from pathlib import Path
from typing import TypeVar

import msgspec

from tokenmill.errors import InputError
from tokenmill.format import Manifest
from tokenmill.shards import folders
from tokenmill.shards.excerpts import DROPPED, Excerpt
from tokenmill.shards.outputs import Sharded, Tokenized

T = TypeVar("T", bound=Sharded)


class SourceExcerpt(Excerpt, frozen=True, kw_only=True):
    """A line of a stage's dropped.jsonl."""

    source: str


class Stages:
    """The stages' folders of the project that an export lies in."""

    def __init__(self, export: str, manifest: Manifest) -> None:
        self.manifest = manifest
        above = [] if "://" in export else Path(export).parents
        self.root = next((at for at in above if (at / folders.INGESTED).is_dir()), Path())
        self.tokenized = self._output(Tokenized, folders.TOKENIZED, "tokenize")

    def _output(self, form: type[T], folder: Path, stage: str) -> T | None:
        """A stage's output, if its ledger agrees with the export's."""
        try:
            index = form.read(self.root / folder)
        except (InputError, msgspec.DecodeError):
            return None
        ledger = msgspec.to_builtins(index.ledger)
        same = all(
            tally == self.manifest.ledger.get(name, {}).get(source)
            for name, tallies in ledger.items()
            for source, tally in tallies.items()
        )
        return index if same and stage in ledger else None

    def token_shards(self, source: str) -> list[Path]:
        shards = self.tokenized.shards if self.tokenized else []
        return [self.root / s.under(folders.TOKENIZED) for s in shards if s.source == source]

    def excerpts(self) -> Iterator[tuple[str, Path, SourceExcerpt]]:
        """What each stage listed as dropped or passed over, and the file that lists it."""
        stages = [("ingest", folders.INGESTED / name) for name in self.manifest.ledger["ingest"]]
        stages += [
            ("clean", folders.CLEANED), ("assign", folders.ASSIGNED),
            ("tokenize", folders.TOKENIZED), ("window", folders.WINDOWED),
        ]  # fmt: skip
        decode = msgspec.json.Decoder(SourceExcerpt).decode
        for stage, folder in stages:
            path = self.root / folder / DROPPED
            if path.exists() and self._output(Sharded, folder, stage):
                with path.open("rb") as file:
                    yield from ((stage, folder / DROPPED, decode(line)) for line in file)
