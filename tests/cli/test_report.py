import os
import shutil
import subprocess
from html.parser import HTMLParser

import numpy as np
import pytest
from project import NO_HOLDOUT

from tokenmill.inspect import lengths, report

MARKUP = '<script>document.title="x"</script><img src=x onerror=alert(1)>{{7*7}}"></i><b>'


class Page(HTMLParser):
    """A page's tags, the cells of its tables' rows, and its text."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.rows, self.text, self.in_cell = set(), [], "", False
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags |= {tag, *(f"@{name}" for name, _ in attributes)}
        self.rows += [[]] * (tag == "tr")
        if tag in ("td", "th"):
            self.rows[-1].append("")
            self.in_cell = True

    def handle_endtag(self, tag):
        self.in_cell &= tag != "table"

    def handle_data(self, data):
        self.text += data
        if self.in_cell and self.rows[-1]:
            self.rows[-1][-1] = f"{self.rows[-1][-1]} {data.strip()}".strip()


def page_of(export):
    return Page(report(export, export.parent / "report.html").read_text(encoding="utf-8"))


@pytest.fixture
def export(project):
    """Records of 2, 4, 4 and 12 tokens in train, 4 and 4 in valid, and one that clean drops."""
    project.write("a/train.jsonl", ["a", "abc", "cba", "abcabcabcab", "spam and eggs"])
    project.write("a/valid.jsonl", ["abc", "abé"])
    return project.build(
        sources={"a": {"path": "data/raw/a"}},
        clean={"drop_matching": ["spam"]},
        vocab={"type": "char"},
        window={"context_length": 8, "mode": "single", "too_long": "drop"},
        split=NO_HOLDOUT,
    ).export


def test_the_page_has_the_true_figures(export):
    page = page_of(export)
    starts = [row[:4] for row in page.rows]
    assert ["a text, mode single", "train", "3", "3"] in starts
    assert ["clean", "7", "6", "records"] in starts
    assert ["window", "6", "5", "examples", "1 too long"] in [row[:5] for row in page.rows]
    assert ["loader", "", "13", "targets"] in starts
    assert ["8", "16.7%", "13.3%", "45.8%", "6.2%"] in page.rows
    assert "1 of 2 records in valid whose text is also in train" in page.text
    assert "train.jsonl:5spam and eggs" in page.text
    assert "a train window 0 (causal): 2 tokens, 1 target" in page.text
    assert "leaves out" not in page.text


def test_the_page_gives_bytes_a_token_and_unknown_tokens(project):
    project.write("a/train.txt", "one two two")
    project.write("a/valid.txt", "one three")
    project.build(sources={"a": {"path": "data/raw/a"}}, vocab={"type": "word"}, split=NO_HOLDOUT)
    assert ["a", "20", "7", "2.86", "1 (14.3%)", "0"] in page_of(project.export).rows


def test_alone_or_after_another_build_the_page_says_what_it_leaves_out(export, project):
    kept = shutil.copytree(export, export.with_name("kept"))
    away = shutil.copytree(export, project.root.parent / "away/export")
    project.build(window={"context_length": 4})
    assert "longest 12" in page_of(kept).text  # the token shards are still its own
    project.build(clean={"drop_matching": ["spam", "cba"]})
    for page in map(page_of, (kept, away)):
        assert "leaves out" in page.text and "spam" not in page.text
        assert "5 records:\nmedian 4 tokens, 95% within 4, longest 4" in page.text


def test_the_padding_foretold_for_packing_is_what_a_build_gives(project):
    sizes = [3, 9, 14, 5, 40, 7, 2, 16, 11]
    texts = [chr(97 + n) * (size - 1) for n, size in enumerate(sizes)]
    window = {"context_length": 16, "mode": "pack"}
    project.source("a.jsonl", texts).build(vocab={"type": "char"}, window=window, split=NO_HOLDOUT)
    foretold = lengths.fit(np.array(sizes)[:, None], 16, is_text=True)
    assert foretold.padding_packed == 1 - sum(sizes) / (16 * len(project.rows()))


@pytest.mark.parametrize("sizes", [[1], [1, 2, 3, 4, 5], [256, 257], [0, 7, 10**7]])
def test_each_record_is_in_the_bar_that_names_its_length(sizes):
    bars = lengths.histogram(np.array(sizes), 100)
    assert 100 in [bar.high for bar in bars]
    counted = [sum(bar.low < max(size, 1) <= bar.high for size in sizes) for bar in bars]
    assert [bar.records for bar in bars] == counted and sum(counted) == len(sizes)


def test_in_a_browser_corpus_text_stays_text_and_nothing_is_fetched(project, tmp_path):
    browser = shutil.which("chromium") or shutil.which("google-chrome")
    if not browser:
        pytest.skip("there is no chromium on the PATH")
    project.write("a/<img src=y>.jsonl", [MARKUP, f"spam {MARKUP}\x1b"])
    sections = {"clean": {"drop_matching": ["spam"]}, "vocab": {"type": "bpe", "size": 400}}
    project.build(sources={"a": {"path": "data/raw/a"}}, split=NO_HOLDOUT, **sections)
    flags = ["headless", "disable-gpu", "disable-quic", "no-first-run", "disable-sync", "dump-dom"]
    flags += ["disable-background-networking", "disable-component-update"]
    flags += [f"user-data-dir={tmp_path / 'profile'}"]
    flags += ["no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    url = report(project.export, tmp_path / "report.html").as_uri()
    command = [browser, *(f"--{flag}" for flag in flags), url]
    page = Page(subprocess.run(command, capture_output=True, text=True, timeout=120).stdout)
    assert {"svg", "rect", "table", "details"} <= page.tags
    assert not {"script", "img", "link", "iframe", "@src", "@onerror"} & page.tags
    assert f"<img src=y>.jsonl:2spam {MARKUP}\\x1b" in page.text
    assert f"{MARKUP}<eos>" in page.text
