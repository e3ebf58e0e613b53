"""Real exports, each built once. Tests that damage or rebuild one use `project` instead."""

import pytest
from project import NO_HOLDOUT, ROOT, Project, prose
from ruamel.yaml import YAML

from tokenmill.loader import Corpus
from tokenmill.pipeline.export import shard


@pytest.fixture(scope="session")
def new_project(tmp_path_factory):
    return lambda: Project(tmp_path_factory.mktemp("project")).set(run={"workers": 1})


@pytest.fixture
def project(new_project):
    return new_project()


@pytest.fixture
def lines(project):
    """Build an export of one example a line, in characters, with a source for each keyword."""

    def build(context_length=8, **sources):
        for name, texts in sources.items():
            project.source(f"{name}.jsonl", texts)
        window = {"mode": "single", "context_length": context_length}
        return Corpus(project.build(vocab={"type": "byte"}, window=window, split=NO_HOLDOUT).export)

    return build


@pytest.fixture(scope="session")
def mixed(new_project):
    """Three sources of examples of many lengths, in several files of several row groups."""
    project = new_project()
    for seed, (name, count) in enumerate({"big": 300, "mid": 90, "small": 30}.items()):
        texts = [text[: 6 + n * 7 % 40] for n, text in enumerate(prose(count, seed=seed))]
        project.source(f"{name}.jsonl", texts, shard_bytes=4000)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(shard, "ROW_GROUP_TOKENS", 300)
        project.build(
            vocab={"type": "byte"},
            window={"mode": "single", "context_length": 48},
            split={"valid": 0.2, "test": 0, "by": "document"},
        )
    return Corpus(project.export)


@pytest.fixture(scope="session")
def text(new_project):
    """One stream of text, as the default params cut it."""
    project = new_project().source("text.jsonl", prose(120, words=8))
    return Corpus(project.build(vocab={"size": 300}, window={"context_length": 16}).export)


@pytest.fixture(scope="session")
def sample_sources():
    sources = YAML(typ="safe").load(ROOT / "params.yaml")["sources"]
    return {name: own | {"path": str(ROOT / own["path"])} for name, own in sources.items()}


@pytest.fixture(scope="session")
def sample(new_project, sample_sources):
    return new_project().build(sources=sample_sources)


@pytest.fixture
def small_blocks(monkeypatch):
    """Make blocks and pools so small that the test exports have several."""
    monkeypatch.setattr("tokenmill.loader.storage.split.SHUFFLE_BLOCK_TOKENS", 900)
    monkeypatch.setattr("tokenmill.loader.order.plan.POOL_WINDOWS", 64)
    monkeypatch.setattr("tokenmill.loader.order.plan.POOL_STEPS", 2)
    monkeypatch.setattr("tokenmill.loader.order.plan.DRAW_WINDOWS", 50)
    monkeypatch.setattr("tokenmill.loader.chunks.CHUNK_WINDOWS", 20)
