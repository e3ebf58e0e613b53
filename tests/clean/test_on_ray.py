import shutil
import sys
import tempfile

import pytest
from project import OUTPUTS, ROOT, STAGES, prose

from tests.ingest.crawls import wet

pytest.importorskip("ray")
pytest.importorskip("pycld2")

# One process, so that Ray starts once.
PIPELINE = f"""
from importlib import import_module
from tokenmill.params import load_params
params = load_params()
for stage in {STAGES}:
    for words in [[name] for name in params.sources] if stage == "ingest" else [[]]:
        import_module("stages." + stage).main(params, *words)
"""
MENU = "Home\nAbout us\nAll our books\nContact\nLog in"
SAID = [
    "child number {} walked to the river every morning and watched the boats go by.",
    "Kind Nummer {} ging jeden Morgen zum Fluss und sah den Booten auf dem Wasser zu.",
]


def test_every_cleaning_step_gives_the_local_bytes(project):
    [question] = prose(1, words=13)
    pages = [f"{MENU}\n{SAID[n % 4 == 0].format(n)}\nWrite to a{n}@example.org" for n in range(120)]
    pages += [pages[1], *(f"{page}\n{question}" for page in pages[1:4])]
    rows = [{"text": page, "label": n % 3} for n, page in enumerate(pages)]
    project.source("web.jsonl", rows, keep=["label"], shard_bytes=8000)
    project.source("exam.wet.gz", wet({"https://example.org": question}), benchmark=True)
    clean = {"boilerplate": True, "mask": ["email"], "languages": ["en"], "dedup": "exact"}
    project.set(clean=clean | {"contaminated": "remove_lines"}, split={"stratify": "label"})
    project.build(vocab={"type": "byte"}, window={"context_length": 512})
    for done in ("of boilerplate", "in language de", "1 duplicate", "removed for overlapping"):
        assert done in " ".join(project.said)

    def outputs():
        listed = sorted(project.root.glob("data/*/dropped.jsonl"))
        return project.exported_bytes(), [path.read_bytes() for path in listed]

    local = outputs()
    for output in [*OUTPUTS, "memo"]:
        shutil.rmtree(project.root / "data" / output)
    shutil.copytree(ROOT / "src", project.root / "src")
    project.set(run={"engine": "ray", "workers": 2})
    # Ray's sockets need a short path.
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as folder:
        env = {"HOME": folder, "RAY_TMPDIR": folder, "RAY_ADDRESS": ""}
        project.run(sys.executable, "-c", PIPELINE, env=env)
    assert outputs() == local
