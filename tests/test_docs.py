"""The snippets of the pages that have no test of their own, and the links of all pages."""

import contextlib
import re

import pytest
from page import blocks, check_output
from project import ROOT
from ruamel.yaml import YAML

from tokenmill.params import Params
from tokenmill.params.section import parse

READMES = [ROOT / folder / "README.md" for folder in (".", "benchmarks", "data/raw")]
PAGES = [*READMES, *sorted(ROOT.glob("docs/**/*.md"))]


def test_the_readme_shows_real_output_and_python_snippets_run(project):
    project.build(sources={"stories": {"path": str(ROOT / "data/raw/stories")}})
    summaries, *excerpts = blocks(ROOT / "README.md", "text")
    check_output(summaries, "\n".join(project.said))
    checked = [text for page in ROOT.glob("docs/guides/*.md") for text in blocks(page, "text")]
    for excerpt in excerpts:  # tests/guides has compared those with the real output
        check_output(excerpt, "".join(checked))
    with contextlib.chdir(project.root):
        for page in ("README.md", "docs/export.md", "docs/commands.md"):
            exec("\n".join(blocks(ROOT / page, "python")), {})


def test_the_readme_links_to_every_page():
    readme = (ROOT / "README.md").read_text("utf-8")
    names = [page.relative_to(ROOT).as_posix() for page in ROOT.glob("docs/**/*.md")]
    assert [name for name in names if f"({name})" not in readme] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_params_are_valid_and_links_lead_somewhere(page):
    for snippet in blocks(page, "yaml"):
        params = YAML(typ="safe").load(snippet)
        overridden = [n for s in params.values() for n in (s or {}).get("overrides", {})]
        sources = {name: {"path": "x", "kind": "chat"} for name in overridden} or {
            "a": {"path": "x"}
        }
        parse(Params, {"sources": sources} | params, "")
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
