"""Follow a page of the docs as its reader would, and check the output that it shows.

- A `yaml` block replaces params.yaml. If it starts with "# Change in params.yaml", it sets keys.
- An `sh` block is run line by line.
- A `python` block is run with the variables of the earlier ones. If it starts with
  "# Add to stages/hooks.py", it is appended to that file.
- A `text` block has lines that the block before it prints, in order. Others may come between them.

A block with no language is an illustration. In `text`, "..." stands for anything, and a decimal
number may be a little off, since a loss depends on the processor and on torch's version.
"""

import contextlib
import io
import math
import os
import re
import shlex
from pathlib import Path
from subprocess import PIPE, STDOUT, run
from unittest import mock

from project import ENV, ROOT
from ruamel.yaml import YAML

from tokenmill import cli

BLOCK = re.compile(r"```(\w*)\n(.*?)```", re.DOTALL)
DECIMAL = r"(\d+\.\d+)"


def blocks(page, language):
    return [text for named, text in BLOCK.findall(page.read_text("utf-8")) if named == language]


def line_matches(shown, printed):
    pieces = re.split(DECIMAL, " ".join(shown.split()))
    pattern = DECIMAL.join(re.escape(text).replace(r"\.\.\.", ".*") for text in pieces[::2])
    match = re.fullmatch(pattern, " ".join(printed.split()))
    return bool(match) and all(
        math.isclose(float(a), float(b), rel_tol=0.05, abs_tol=0.05)
        for a, b in zip(pieces[1::2], match.groups(), strict=True)
    )


def check_output(shown, printed):
    rest = iter(printed.splitlines())
    for line in filter(str.strip, shown.splitlines()):
        assert any(line_matches(line, real) for real in rest), f"{line!r} is not in:\n{printed}"


class Page:
    """It works in the current folder. `printed` is the output of the last block that has run."""

    def __init__(self, name):
        self.blocks = BLOCK.findall((ROOT / "docs" / name).read_text("utf-8"))
        self.variables, self.printed = {}, ""

    def run(self, until=None):
        """Run the blocks that are left, or only those before the first that contains `until`."""
        while self.blocks and not (until and until in self.blocks[0][1]):
            language, content = self.blocks.pop(0)
            if language == "text":
                check_output(content, self.printed)
            elif language:
                with contextlib.redirect_stdout(io.StringIO()) as output:
                    getattr(self, f"_{language}")(content)
                self.printed = output.getvalue()
        assert self.blocks or not until, f"no block contains {until!r}"
        return self

    def _yaml(self, content):
        path, yaml = Path("params.yaml"), YAML()
        if content.startswith("# Change in params.yaml"):
            params = yaml.load(path)
            for section, keys in yaml.load(content).items():
                params[section].update(keys)
            yaml.dump(params, path)
        else:
            path.write_text(content)

    def _sh(self, content):
        for line in content.splitlines():
            command, *words = shlex.split(line, comments=True)
            if command == "cd":
                os.chdir(*words)
            elif command == "tokenmill":
                with mock.patch.dict(os.environ, COLUMNS="100"):  # as wide as on the pages
                    cli.main(words)  # in this process, which saves the seconds of importing torch
            else:
                env = os.environ | {"PATH": ENV["PATH"]}
                done = run(line, shell=True, env=env, stdout=PIPE, stderr=STDOUT, text=True)
                assert done.returncode == 0, done.stdout
                print(done.stdout)

    def _python(self, content):
        if content.startswith("# Add to stages/hooks.py"):
            with Path("stages/hooks.py").open("a") as hooks:
                hooks.write(content)
        else:
            exec(content, self.variables)
