import contextlib
import re

import pytest
from project import ROOT


@pytest.mark.parametrize("page", ["loader.md", "training.md"])
def test_every_snippet_runs_on_the_default_sample(sample, page):
    snippets = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)
    assert snippets
    with contextlib.chdir(sample.root):
        exec("\n".join(snippets), {})
