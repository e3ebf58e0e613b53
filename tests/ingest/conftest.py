import contextlib
import json
import shutil

import pytest

from stages.ingest import main
from tokenmill.params import Params
from tokenmill.params.section import parse
from tokenmill.shards.folders import INGESTED
from tokenmill.shards.ingested import read_ingested
from tokenmill.shards.outputs import Sharded


class Ingested:
    """What the stage wrote for the source `s`."""

    def __init__(self, root, said):
        folder = root / INGESTED / "s"
        index = Sharded.read(folder)
        self.said, self.tally = said, index.ledger["ingest"]["s"]
        self.files = {path.name: path.read_bytes() for path in folder.iterdir()}
        self.listed = list(map(json.loads, self.files.get("dropped.jsonl", b"").splitlines()))
        self.shards = [
            [
                row | {"split": s.split}
                for row in read_ingested(s.under(root / INGESTED)).to_pylist()
            ]
            for s in index.shards
        ]
        self.records = [record for shard in self.shards for record in shard]

    def __getitem__(self, column):
        return [record[column] for record in self.records]

    @property
    def texts(self):
        return [text for texts in self["texts"] for text in texts]

    @property
    def places(self):
        return [(example["file"], example["line"]) for example in self.listed]


@pytest.fixture
def ingest(project):
    """Replace the source's files with those given, by name, then run the stage."""

    def run(contents=None, workers=1, **settings):
        if contents is not None:
            shutil.rmtree(project.root / "data/raw", ignore_errors=True)
            (project.root / "data/raw").mkdir()
            for name, content in contents.items():
                project.write(name, content)
        for built in (INGESTED, "data/memo"):
            shutil.rmtree(project.root / built, ignore_errors=True)
        given = {"sources": {"s": {"path": "data/raw"} | settings}, "run": {"workers": workers}}
        with contextlib.chdir(project.root):
            return Ingested(project.root, main(parse(Params, given, ""), "s"))

    return run


@pytest.fixture
def tiny_reads(monkeypatch):
    """Read a few bytes at a time, so that every value straddles a border."""
    monkeypatch.setattr("tokenmill.pipeline.ingest.input_file.CHUNK_BYTES", 7)
