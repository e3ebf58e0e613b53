"""The report, as Chromium shows it."""

import os
import shutil

import numpy as np
import pytest
from playwright.sync_api import sync_playwright
from project import NO_HOLDOUT, ROOT, chat, prose

from tokenmill.inspect import report
from tokenmill.inspect.page import lengths
from tokenmill.params.clean import REPETITION_LIMITS

MARKUP = '<script>document.title="x"</script><img src=x onerror=alert(1)>{{7*7}}"></i><b>'
CHARS = {"vocab": {"type": "char"}, "split": NO_HOLDOUT}
NO_NETWORK = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("google-chrome")
    if not path:
        stop = pytest.fail if os.environ.get("REQUIRE_CHROMIUM") else pytest.skip
        stop("there is no chromium on the PATH")
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0  # for whom the sandbox does not start
    with sync_playwright() as playwright:
        flags = [*NO_NETWORK, "--disable-sync", "--disable-gpu", "--no-first-run"]
        yield playwright.chromium.launch(
            executable_path=path, args=flags, chromium_sandbox=not is_root
        )


@pytest.fixture
def open_report(browser, tmp_path):
    """Open an export's report, with each folded part unfolded by a click."""
    page = browser.new_page(viewport={"width": 1200, "height": 800})
    page.set_default_timeout(20_000)

    def run(export):
        page.goto(report(export, tmp_path / "report.html").as_uri())
        page.evaluate("document.querySelectorAll('summary').forEach(each => each.click())")
        return page

    yield run
    page.close()


def text(page, selector="body"):
    return " ".join(" ".join(page.locator(selector).all_inner_texts()).split())


def rows(page, selector):
    lines = page.locator(f"{selector} tr").all_inner_texts()
    return [line.strip().split("\t") for line in lines]


def row_for_this_length(page, source="a"):
    header = rows(page, f"#lengths-{source}")[0]
    cells = page.locator(f"#lengths-{source} .now td").all_inner_texts()
    return dict(zip(header, cells, strict=True))


@pytest.fixture
def export(project):
    """Records of 2, 4, 4 and 12 tokens in train, 4 and 4 in valid, and one that clean drops."""
    project.write("a/train.jsonl", ["a", "abc", "cba", "abcabcabcab", "spam and eggs"])
    project.write("a/valid.jsonl", ["abc", "abé"])
    return project.build(
        sources={"a": {"path": "data/raw/a"}},
        clean={"drop_matching": ["spam"]},
        window={"context_length": 8, "mode": "single", "too_long": "drop"},
        **CHARS,
    ).export


def test_the_page_has_the_true_figures(export, open_report):
    page = open_report(export)
    assert text(page, ".tiles").startswith(
        "10 train tokens 7 targets of the loss 3 train windows 2 records dropped"
    )
    assert ["a valid", "2", "2", "8", "6"] in rows(page, "#splits")
    assert "in `drop_matching`: dropped 1 of 7 records (14.3%)" in text(page, "#dropped")
    assert "encoded with a lookup table" in "".join(page.locator("small").all_text_contents())
    assert "too long: dropped 1 of 6 examples (16.7%)" in text(page, "#dropped")
    # 12 of 30 tokens are lost. The other 18 lie in five rows of 8, or in three if packed.
    assert list(row_for_this_length(page).values())[:4] == ["8", "16.7%", "40%", "55%"]
    assert "1 of 2 records in valid whose text is also in train" in text(page, "#overlap")
    assert "a train window 0 (causal): 2 tokens, 1 target " in text(page, "#loss")
    assert not page.locator("#left-out").count()


def test_the_page_gives_bytes_a_token_and_unknown_tokens(project, open_report):
    project.write("a/train.txt", "one two two")
    project.write("a/valid.txt", "one three")
    project.build(sources={"a": {"path": "data/raw/a"}}, vocab={"type": "word"}, split=NO_HOLDOUT)
    page = open_report(project.export)
    assert ["a", "20", "7", "2.86", "1 (14.3%)", "0"] in rows(page, "#tokenizer")


def test_alone_or_after_another_build_the_page_says_what_it_leaves_out(
    export, project, open_report
):
    kept = shutil.copytree(export, export.with_name("kept"))
    away = shutil.copytree(export, project.root.parent / "away/export")
    project.build(window={"context_length": 4})
    assert "longest 12" in text(open_report(kept))  # the token shards are still its own
    project.build(clean={"drop_matching": ["spam", "cba"]})
    for page in map(open_report, (kept, away)):
        assert "leaves out" in text(page, "#left-out") and "eggs" not in text(page)
        assert "5 records: median 4 tokens, 95% within 4, longest 4" in text(page)
        assert "Dropped as too long: 1 of 6" in text(page, "#lengths")


@pytest.mark.parametrize("export", sorted((ROOT / "tests/released").glob("*/*export")))
def test_every_released_export_has_a_report(export, open_report):
    page = open_report(export)
    assert rows(page, "#shares")[-1][2] == "100%"
    assert page.locator("#loss .window").count()


def test_each_source_has_its_share_of_the_train_tokens(project, open_report):
    project.source("a.jsonl", ["x" * 29]).source("b.jsonl", ["y" * 9])
    project.write("exam/test.jsonl", ["xy" * 500])
    page = open_report(project.build(sources={"exam": {"path": "data/raw/exam"}}, **CHARS).export)
    assert [row[1:] for row in rows(page, "#shares")[1:]] == [
        ["30", "75%"], ["10", "25%"], ["0", "0%"], ["40", "100%"],
    ]  # fmt: skip
    a, b = (bar.bounding_box()["width"] for bar in page.locator(".meter div").all())
    assert a == pytest.approx(3 * b, abs=1)


# For the first sample: where each token starts on the screen, the width of the whole text, and
# the width of the same text in one piece, and with its letters kept from joining.
MEASURE = """tokens => {
    const lefts = [], range = new Range(), boxes = [...tokens.querySelectorAll("i:not(.special)")];
    for (const box of boxes) {
        range.selectNodeContents(box);
        lefts.push(range.getBoundingClientRect().left);
    }
    range.setStartBefore(boxes[0]);
    range.setEndAfter(boxes.at(-1));
    const text = range.toString(), widths = [range.getBoundingClientRect().width];
    for (const other of [text, [...text].join("\\u200c")]) {
        tokens.textContent = other;
        range.selectNodeContents(tokens);
        widths.push(range.getBoundingClientRect().width);
    }
    return [text, lefts, widths];
}"""


def test_arabic_is_joined_and_runs_from_right_to_left(project, open_report):
    sentence = "كتب الطفل جملة جميلة. ثم ذهب ليلعب."
    project.source("a.jsonl", [sentence]).build(vocab={"size": 275}, split=NO_HOLDOUT)
    assert any("\ufffd" in project.tokenizer.decode([id]) for id in project.ids())  # half a letter
    page = open_report(project.export)
    shown, lefts, (width, joined, apart) = page.locator(".window .tokens").evaluate(MEASURE)
    assert shown == sentence
    assert len(lefts) > 15 and lefts == sorted(lefts, reverse=True)
    assert width == pytest.approx(joined, abs=2) and width != pytest.approx(apart, abs=20)


@pytest.mark.parametrize(
    "sections",
    [{"window": {"mode": "pack"}}, {"tokenize": {"pairs": "joined"}, "window": {"context_length": 15}}],
)  # fmt: skip
def test_pairs_whose_sides_share_the_context_are_measured_together(project, open_report, sections):
    sizes = [(2, 2), (3, 3), (4, 4), (5, 5), (6, 6), (7, 7), (8, 8), (9, 9)]
    pairs = [{"source": "a" * a, "target": "b" * b} for a, b in sizes]
    project.source("a.jsonl", pairs, kind="pair")
    project.set(window={"context_length": 16, "too_long": "drop"}, **CHARS).build(**sections)
    assert project.manifest["ledger"]["window"]["a"]["dropped"] == {"too long": 3}
    page = open_report(project.export)
    assert "Dropped as too long: 3 of 8 (37.5%)" in text(page, "#lengths")
    assert row_for_this_length(page)["too long"] == "37.5%"
    assert page.locator(".bar.over").count() and page.locator("#dropped mark").count() == 3


@pytest.mark.parametrize("window", [{"context_length": 8}, {"max_length": 8}])
def test_the_tokens_said_to_be_lost_are_those_that_the_build_cut_off(project, open_report, window):
    pairs = [{"source": "a" * 10, "target": "b" * 10}, {"source": "aaaaaa", "target": "bbbbbb"}]
    project.source("a.jsonl", pairs, kind="pair")
    project.build(window={"too_long": "keep_start"} | window, **CHARS)
    assert project.manifest["ledger"]["window"]["a"]["notes"]["tokens cut off"] == 8  # of 40
    page = open_report(project.export)
    assert "Cut short: 1 of 2 (50%)" in text(page, "#lengths")
    assert row_for_this_length(page)["tokens lost"] == "20%"


@pytest.mark.parametrize("mode", ["concat", "slide", "pack"])
def test_long_text_raises_no_alarm_where_nothing_is_lost(project, open_report, mode):
    project.source("a.jsonl", prose(5)).build(window={"context_length": 16, "mode": mode}, **CHARS)
    page = open_report(project.export)
    assert "Nothing is lost" in text(page, "#lengths-a") and "too long" not in text(
        page, "#lengths-a"
    )
    assert "No record was dropped" in text(page, "#dropped")
    assert not page.locator(".warn, .over").count()


def test_after_a_long_prompt_the_page_shows_where_the_loss_starts(project, open_report):
    project.source("a.jsonl", [chat("q" * 700, "Yes")], kind="chat")
    project.build(window={"context_length": 1024}, **CHARS)
    page, ids = open_report(project.export), project.ids()
    start = ids.index(project.tokenizer.token_to_id("Y")) + 1
    assert start > 700 and f"The loss starts at token {start}." in text(page, "#loss")
    assert "".join(page.locator(".window i.target").all_inner_texts()) == "Yes<eos>"
    assert "assistant: loss" in text(page, ".role") and "user: no loss" in text(page, ".role")
    assert "tokens not shown, 0 with loss" in text(page, ".window")


def test_a_preference_shows_both_replies(project, open_report):
    short = {"prompt": "Why?", "chosen": "Because", "rejected": "No"}
    long = {"prompt": "How?", "chosen": "So", "rejected": "z" * 60}
    project.source("a.jsonl", [short, long], kind="preference")
    project.build(window={"context_length": 32, "too_long": "drop"}, **CHARS)
    page = open_report(project.export)
    assert text(page, ".window .place") == "a.jsonl:1 (chosen) a.jsonl:1 (rejected)"
    assert "".join(page.locator(".window i.target").all_inner_texts()) == "Because<eos>No<eos>"
    assert "2 preferences, by the longer reply" in text(page, "#lengths")
    assert row_for_this_length(page)["too long"] == "50%"
    assert "with the rejected reply" in text(page, ".quote") and "zzz" in text(page, "mark")


def test_a_source_with_labels_says_that_they_can_take_the_loss(project, open_report):
    project.write("a/train.jsonl", [{"text": "good", "mood": 1}, {"text": "bad", "mood": 0}])
    project.write("a/new.jsonl", ["so so"])
    files = {"train": "train.jsonl", "predict": "new.jsonl"}
    project.build(sources={"a": {"path": "data/raw/a", "files": files, "keep": ["mood"]}}, **CHARS)
    page = open_report(project.export)
    assert 'labels="mood", the loss is taken on that kept column' in text(page, "#loss")
    assert "packed" not in text(page, "#lengths-a") and "a predict" in text(page, "#splits")


def test_examples_of_dropped_text_show_the_cause(project, open_report):
    spam = [f"{text} Buy pills now. {text}" for text in prose(30, words=200)]
    project.source("a.jsonl", ["fine", *spam, "word " * 100 + "THE END"])
    window = {"context_length": 500, "mode": "single", "too_long": "drop"}
    project.build(clean={"drop_matching": [r"Buy \w+"]}, window=window, **CHARS)
    page = open_report(project.export)
    assert "Showing 5 of 30. data/cleaned/dropped.jsonl lists 20." in text(page, "#dropped")
    assert page.locator("mark").all_inner_texts() == ["Buy pills"] * 5 + ["THE END<eos>"]
    assert all(mark.is_visible() for mark in page.locator("mark").all())
    assert "508 tokens; the marked text lies past the limit of 500" in text(page, ".detail")


def test_each_filter_shows_what_it_did(project, open_report):
    lines = "The cat sat on the mat and looked at the birds in the garden, as it did on day {}."
    german = "Die Katze saß auf der Matte und schaute den Vögeln im Garten zu, wie jeden Tag."
    exam = "one two three four five six seven eight nine ten eleven twelve thirteen"
    texts = [f"Home | About us | Contact | Privacy policy\n{lines.format(n)}" for n in range(12)]
    texts += [
        german,
        "Please write to ann@example.org before the end of the week.",
        "The cat is in the house.",
        "Intro\n" + "Click here\n" * 9,
    ]
    texts += [f"I counted {exam} sheep."]
    project.source("a.jsonl", [{"text": each, "score": 5} for each in texts] + [{"text": "x", "score": 1}],
                   where={"score": {"min": 3}})  # fmt: skip
    project.source("exam.jsonl", [exam], benchmark=True)
    clean = {"languages": ["en"], "boilerplate": True, "mask": ["email"], "min_chars": 25}
    clean |= {
        "repetition": True,
        "limits": dict.fromkeys(REPETITION_LIMITS) | {"max_repeated_lines": 0.3},
    }
    project.build(clean=clean, **CHARS)
    page = open_report(project.export)
    for expected in [
        "not matching `where`: dropped 1 of 18 documents", "score is '1'",
        "in language de: dropped 1 of 17 records", german,
        "under min_chars: dropped 1", "measured 24; the limit is 25",
        "over max_repeated_lines: dropped 1", "measured 0.8; the limit is 0.3",
        "12 lines of boilerplate", "Home | About us",
        "1 place masked as <EMAIL>",
    ]:  # fmt: skip
        assert expected in text(page, "#dropped-a")
    assert page.locator("mark").all_inner_texts() == ["Click here", "<EMAIL>", exam]
    assert "ann@example.org" not in page.content()
    assert "kept 17 of 18 documents 1 file clean" in text(page, "#dropped-a")


# The elements that reach past the window or must be scrolled sideways, and the smallest text.
FIT = """() => {
    const all = [...document.querySelectorAll("body *")].filter(each => each.checkVisibility());
    const outside = all.filter(each => {
        const box = each.getBoundingClientRect();
        const scrolls = getComputedStyle(each).overflowX != "visible" && each.scrollWidth > each.clientWidth;
        return box.left < 0 || box.right > innerWidth || scrolls;
    });
    const sizes = all.map(each => parseFloat(getComputedStyle(each).fontSize));
    return [outside.map(each => each.outerHTML.slice(0, 80)), Math.min(...sizes)];
}"""


def test_the_page_fits_a_window_390_px_wide(project, open_report):
    name = "a_source_with_a_long_name_that_has_no_space_in_it"
    project.source(f"{name}.jsonl", prose(200))
    project.source(
        "chats.jsonl",
        [chat(text, "Yes. " * (1 if n % 20 else 99)) for n, text in enumerate(prose(100, words=5))],
        kind="chat",
    )
    project.build(vocab={"size": 400}, window={"context_length": 150, "too_long": "drop"})
    page = open_report(project.export)
    page.set_viewport_size({"width": 390, "height": 800})
    outside, smallest = page.evaluate(FIT)
    assert outside == [] and smallest >= 12
    assert page.locator(".tick").first.bounding_box()["height"] >= 12  # and so not scaled down
    source, *figures = (
        cell.bounding_box()
        for cell in page.locator("#shares tbody tr").first.locator("th, td").all()
    )
    assert all(figure["y"] == source["y"] for figure in figures)


def test_text_of_the_corpus_stays_text_and_nothing_is_fetched(project, open_report):
    project.write("a/<img src=y>.jsonl", [MARKUP, f"spam {MARKUP}\x1b"])
    sections = {"clean": {"drop_matching": ["spam", "<b>x"]}, "vocab": {"type": "bpe", "size": 400}}
    project.build(sources={"a": {"path": "data/raw/a"}}, split=NO_HOLDOUT, **sections)
    page, requests = open_report(project.export), []
    assert f"<img src=y>.jsonl:2 spam {MARKUP}\\x1b" in text(page)
    assert f"{MARKUP}<eos>" in text(page)
    assert not page.locator("script, img, link, iframe, [src], [onerror]").count()
    page.on("request", lambda request: requests.append(request.url))
    page.reload()
    assert requests == [page.url]


def test_the_padding_foretold_for_packing_is_what_a_build_gives(project, open_report):
    sizes = [3, 9, 14, 5, 40, 7, 2, 16, 11]
    project.source("a.jsonl", [chr(97 + n) * (size - 1) for n, size in enumerate(sizes)])
    page = open_report(project.build(window={"context_length": 16}, **CHARS).export)
    padding = 1 - sum(sizes) / (16 * len(project.build(window={"mode": "pack"}).rows()))
    assert row_for_this_length(page)["padding if packed"] == f"{padding:.1%}"


def test_the_loss_foretold_for_another_length_is_what_a_build_gives(project, open_report):
    chats = [chat("a" * n, "b" * 9, "c" * 8, "d" * n) for n in range(3, 20)]
    window = {"context_length": 256, "too_long": "keep_end", "examples": "turn"}
    project.source("a.jsonl", chats, kind="chat").build(window=window, **CHARS)
    foretold = next(
        row for row in rows(open_report(project.export), "#lengths-a") if row[0] == "32"
    )
    whole = len(project.ids())
    tally = project.build(window={"context_length": 32}).manifest["ledger"]["window"]["a"]
    too_long = tally["notes"]["examples cut short"] + tally["dropped"].get("too long", 0)
    kept = len(project.ids())
    assert [float(cell[:-1]) / 100 for cell in foretold[1:4]] == pytest.approx(
        [too_long / tally["came"], 1 - kept / whole, 1 - kept / (32 * tally["kept"])], abs=0.001
    )


@pytest.mark.parametrize("sizes", [[1], [1, 2, 3, 4, 5], [256, 257], [0, 7, 10**7]])
def test_each_record_is_in_the_bar_that_names_its_length(sizes):
    bars = lengths.histogram(np.array(sizes), 100)
    assert 100 in [bar.high for bar in bars]
    counted = [sum(bar.low < max(size, 1) <= bar.high for size in sizes) for bar in bars]
    assert [bar.examples for bar in bars] == counted and sum(counted) == len(sizes)
