"""A throwaway project to build exports in, through DVC or by calling the stages in turn."""

import contextlib
import importlib
import itertools
import json
import os
import random
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from ruamel.yaml import YAML
from tokenizers import Tokenizer

from tokenmill.params import load_params

ROOT = Path(__file__).parent.parent
STAGES = ["ingest", "clean", "assign", "vocab", "tokenize", "window", "split", "export"]
OUTPUTS = ["ingested", "cleaned", "assigned", "vocab", "tokenized", "windowed", "split", "export"]
NO_HOLDOUT = {"valid": 0, "test": 0}
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"  # TRL's trainers report their use otherwise
ENV = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}


def prose(count, words=30, seed=0):
    """Distinct documents of made-up words."""
    rng = random.Random(seed)
    syllables = [c + v for c in "bdklmnrst" for v in "aeiou"]
    lexicon = ["".join(rng.choices(syllables, k=rng.randint(1, 3))) for _ in range(400)]
    return [f"{n} {' '.join(rng.choices(lexicon, k=words))}." for n in range(count)]


def chat(*turns, system=None):
    """A conversation in which the user and the assistant take turns."""
    roles = itertools.cycle(["user", "assistant"])
    messages = [("system", system)] * bool(system) + list(zip(roles, turns, strict=False))
    return {"messages": [{"role": role, "content": text} for role, text in messages]}


def scored(project, split="train"):
    """For each row, the text of each of its segments that is scored."""
    tokenizer, found = project.tokenizer, []
    for row in project.rows(split):
        borders = itertools.pairwise(itertools.accumulate(row["segment_length"], initial=0))
        chosen = itertools.compress(borders, row["segment_scored"])
        found.append([tokenizer.decode(row["input_ids"][a:b], False) for a, b in chosen])
    return found


class Project:
    def __init__(self, root):
        self.root = Path(root)
        self.export = self.root / "data/export"
        for folder in ("stages", "data/tokenizers"):
            self._copy(folder)
        self.params = YAML(typ="safe").load(ROOT / "params.yaml") | {"sources": {}}

    def _copy(self, folder):
        shutil.copytree(ROOT / folder, self.root / folder, dirs_exist_ok=True)

    def write(self, name, content):
        """Put text, bytes or a list of JSON rows in data/raw, and return the path for params."""
        if isinstance(content, list):
            rows = [{"text": row} if isinstance(row, str) else row for row in content]
            content = "".join(json.dumps(row) + "\n" for row in rows)
        path = self.root / "data/raw" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return f"data/raw/{name}"

    def source(self, name, content, **settings):
        """Add a source of one file, named after the file."""
        path = self.write(name, content)
        return self.set(sources={name.split(".")[0]: {"path": path, **settings}})

    def set(self, **sections):
        """Merge keys into sections of params.yaml."""
        for name, values in sections.items():
            self.params[name] = self.params.get(name, {}) | values
        YAML().dump(self.params, self.root / "params.yaml")
        return self

    def build(self, until="export", **sections):
        """Run the stages in this process, with no DVC. Their summary lines are in `said`."""
        self.set(**sections)
        for output in OUTPUTS:
            shutil.rmtree(self.root / "data" / output, ignore_errors=True)
        self.said = []
        with contextlib.chdir(self.root):
            params = load_params()
            for stage in STAGES[: STAGES.index(until) + 1]:
                main = importlib.import_module(f"stages.{stage}").main
                calls = [[name] for name in params.sources] if stage == "ingest" else [[]]
                self.said += [main(params, *words) for words in calls]
        return self

    def run(self, *command, check=True, env=None):
        done = subprocess.run(
            command, cwd=self.root, env=ENV | (env or {}), capture_output=True, text=True
        )
        assert not check or done.returncode == 0, done.stdout + done.stderr
        return done

    def with_dvc(self):
        """Make this a git and DVC project with its own copy of the code."""
        if not (self.root / ".git").exists():
            self._copy("src")
            (self.root / ".dvc").mkdir()
            for file in ("dvc.yaml", ".dvc/config", ".dvc/.gitignore", ".dvcignore", ".gitignore"):
                shutil.copy(ROOT / file, self.root / file)
            self.run("git", "init", "-q")
        return self

    def repro(self, **sections):
        """Run the real `dvc repro`, and return the stages that it ran."""
        output = self.set(**sections).with_dvc().run("dvc", "repro").stdout
        return re.findall(r"Running stage '([^']+)'", output)

    @property
    def manifest(self):
        return json.loads((self.export / "manifest.json").read_text())

    @property
    def tokenizer(self):
        return Tokenizer.from_file(str(self.export / "tokenizer/tokenizer.json"))

    def rows(self, split="train"):
        files = sorted((self.export / split).glob("*.parquet"))
        return pa.concat_tables(map(pq.read_table, files)).to_pylist() if files else []

    def ids(self, split="train"):
        """A split's tokens in order, those that neighbouring rows share only once."""
        rows = self.rows(split)
        return [i for r in rows for i in r["input_ids"][max(r["overlap"] - r["padding"], 0) :]]

    def text(self, split="train"):
        return self.tokenizer.decode(self.ids(split), skip_special_tokens=False)

    def row_texts(self, split="train"):
        return self.tokenizer.decode_batch([row["input_ids"] for row in self.rows(split)], False)

    def exported_bytes(self):
        files = sorted(path for path in self.export.rglob("*") if path.is_file())
        return {str(path.relative_to(self.export)): path.read_bytes() for path in files}
