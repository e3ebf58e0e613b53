import contextlib
import re

import pytest
from project import ROOT
from ruamel.yaml import YAML


@pytest.mark.parametrize("page", ["loader.md", "training.md"])
def test_every_snippet_runs_on_the_default_sample(project, sample_sources, page):
    def snippets(language):
        return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)

    params = YAML(typ="safe").load("\n".join(snippets("yaml"))) or {}
    assert snippets("python")
    with contextlib.chdir(project.build(sources=sample_sources, **params).root):
        exec("\n".join(snippets("python")), {})
