"""Long texts of JSON Lines are read again from their files, and must come back unchanged."""

import gzip
import json
import shutil
from contextlib import chdir

import pytest
from project import prose

from stages import clean, vocab
from tokenmill.errors import InputError
from tokenmill.params import load_params
from tokenmill.shards import ingested
from tokenmill.shards.folders import INGESTED
from tokenmill.shards.ingested import read_ingested
from tokenmill.shards.tables import read_table

TEXTS = [f'{text}\n"é" \\ 東京 😀 \0' for text in prose(40, words=120)]


def jsonl(rows, end="\n", **options):
    return "".join(json.dumps(row, **options) + end for row in rows).encode()


def shards(project):
    return sorted((project.root / INGESTED / "s").glob("*.arrow"))


def stored(project):
    rows = (row for shard in shards(project) for row in read_table(shard)["texts"].to_pylist())
    return [text for row in rows for text in row or []]


ROWS = [{"n": n, "text": text} for n, text in enumerate(TEXTS)]


@pytest.mark.parametrize(
    ("content", "settings", "expected"),
    [
        (jsonl(ROWS), {}, TEXTS),
        (jsonl(ROWS, "\r\n", ensure_ascii=False).rstrip(), {}, TEXTS),
        (jsonl({"title": "x", 'The "Body"': t} for t in TEXTS), {"field": 'the "body"'}, TEXTS),
        (jsonl(ROWS).replace(b'{"n"', b'{"text": "first", "big": 1e999, "n"'), {}, TEXTS),
        (jsonl(ROWS), {"where": {"n": {"min": 30}}}, TEXTS[30:]),
        (jsonl(ROWS), {"shard_bytes": 4096}, TEXTS),  # the file is divided between jobs
    ],
    ids=["plain", "crlf", "odd key", "key twice", "where", "divided"],
)
def test_long_texts_are_not_stored(ingest, project, content, settings, expected):
    assert ingest({"in/a.jsonl": content}, **settings).texts == expected
    assert stored(project) == []


def test_a_shard_mixes_stored_texts_with_others(ingest, project, monkeypatch):
    monkeypatch.setattr("tokenmill.pipeline.ingest.input_file.CHUNK_BYTES", 2000)
    files = {
        "a.jsonl": jsonl([ROWS[0], {"text": "short"}, ROWS[1]]),
        "b.jsonl": jsonl(ROWS[2:10]) + b"\n{broken\n" + jsonl(ROWS[10:20]),
        "c.txt": TEXTS[20].replace("\0", ""),
    }
    result = ingest(files, on_error="skip")
    assert result.texts == [TEXTS[0], "short", *TEXTS[1:20], files["c.txt"]]
    assert {"short", files["c.txt"]} <= set(stored(project))
    assert not {TEXTS[0], TEXTS[2], TEXTS[19]} & set(stored(project))


@pytest.mark.parametrize(
    ("name", "content", "settings"),
    [
        ("a.jsonl.gz", gzip.compress(jsonl(ROWS)), {}),
        ("a.jsonl", b"\xef\xbb\xbf" + jsonl(ROWS), {}),
        ("a.jsonl", jsonl(ROWS).decode().encode("utf-16"), {}),
        ("e\u0301.jsonl", jsonl(ROWS), {}),
        ("a.jsonl", jsonl({"page": row} for row in ROWS), {"field": "page.text"}),
        ("a.jsonl", jsonl(row | {"html": "x" * 9000} for row in ROWS), {"field": "text"}),
    ],
    ids=["gzip", "mark", "utf-16", "decomposed name", "nested", "small part of its line"],
)
def test_other_texts_are_stored(ingest, project, name, content, settings):
    assert ingest({name: content}, **settings).texts == stored(project) == TEXTS


def test_a_text_that_a_map_has_edited_is_stored(ingest, project):
    (project.root / "stages/hooks.py").write_text(
        "def shout(row):\n    row['text'] = row['text'].upper()\n    return row\n"
        "MAPS = {'shout': shout}\n"
    )
    assert ingest({"a.jsonl": jsonl(ROWS)}, map="shout").texts == [t.upper() for t in TEXTS]


@pytest.mark.parametrize("change", [bytes.swapcase, lambda b: b.replace(b"ka", b"ko"), lambda b: b[:900], None])  # fmt: skip
def test_a_file_that_changes_after_ingest_is_refused(ingest, project, change):
    ingest({"a.jsonl": jsonl(ROWS)})
    file = project.root / "data/raw/a.jsonl"
    file.write_bytes(change(file.read_bytes())) if change else file.unlink()
    with pytest.raises(
        InputError, match=r"^\S+/a\.jsonl has changed or gone since it was ingested"
    ):
        read_ingested(*shards(project))


def test_dvc_rebuilds_after_an_edit_that_moves_no_line_and_after_a_move(project):
    def exported(**sections):
        project.repro(**sections)
        return project.tokenizer.decode(project.ids())

    project.source("s.jsonl", ["apple " * 60, *prose(20, words=80)])
    assert "apple apple" in exported(vocab={"type": "byte"}, split={"valid": 0, "test": 0})
    project.write("s.jsonl", ["melon " * 60, *prose(20, words=80)])
    assert "melon melon" in (edited := exported()) and "apple" not in edited

    shutil.move(project.root / "data/raw", project.root / "moved")
    assert exported(sources={"s": {"path": "moved/s.jsonl"}}, clean={"min_chars": 1}) == edited


def test_the_error_names_the_file_that_is_gone(ingest, project):
    ingest({"a.txt": "stored", "b.jsonl": jsonl(ROWS[:9]), "c.jsonl": jsonl(ROWS[9:])})
    (project.root / "data/raw/c.jsonl").unlink()
    with pytest.raises(InputError, match=r"^\S+c\.jsonl has changed"):
        read_ingested(*shards(project))


PAGES = ["\n".join([text, "A line that every page has, to sell you something", text[::-1]]) for text in prose(60, words=40)]  # fmt: skip


@pytest.mark.parametrize(
    ("settings", "clean"),
    [
        ({"keep": ["n"], "ignore": ["title"]}, {"dedup": "near"}),
        ({"field": "text"}, {"boilerplate": True}),
        ({"field": "text", "shard_bytes": 4096}, {"unit": "line", "dedup": "exact"}),
    ],
    ids=["keep", "boilerplate", "lines and slices"],
)
def test_the_export_is_the_same_as_if_all_texts_were_stored(project, monkeypatch, settings, clean):
    texts = [*PAGES[:30], "short", "\n".join(PAGES[40:]), *PAGES[25:40]]
    rows = [{"n": n, "title": "x", "text": text} for n, text in enumerate(texts)]
    monkeypatch.setattr("tokenmill.pipeline.ingest.input_file.CHUNK_BYTES", 2000)
    project.source("s.jsonl", rows, **settings).set(run={"workers": 1, "memo_gb": 0})
    project.set(clean=clean, vocab={"type": "byte"}, window={"too_long": "keep_start"})
    with_places, few = project.build().exported_bytes(), len(stored(project))
    monkeypatch.setattr("tokenmill.pipeline.ingest.places.MIN_CHARS", 10**9)
    assert project.build().exported_bytes() == with_places
    assert few < len(stored(project)) / 2


def test_small_shards_that_stand_for_much_text_get_workers(project, monkeypatch):
    asked = []

    def in_this_process(function, calls, workers):
        asked.append(workers)
        return (function(*args) for args in calls)

    def workers_for(rows):
        project.source("s.jsonl", rows, shard_bytes=30_000).build("ingest")
        assert sum(shard.stat().st_size for shard in shards(project)) < 200_000
        project.build("clean")
        return asked[-1]

    monkeypatch.setattr("tokenmill.runner.jobs.map_on_processes", in_this_process)
    monkeypatch.setattr("tokenmill.runner.jobs.default_workers", lambda: 4)
    monkeypatch.setattr("tokenmill.runner.jobs.MIN_POOL_BYTES", 200_000)
    assert workers_for(prose(10, words=1000)) == 1
    assert workers_for(prose(40, words=1000)) == 4


@pytest.mark.parametrize("by", ["document", "position"])
def test_a_fitted_tokenizer_reads_only_its_sample_again(project, monkeypatch, by):
    project.source("s.jsonl", prose(200, words=100)).set(run={"workers": 1}, split={"by": by})
    project.build("assign", vocab={"type": "bpe", "size": 300, "sample_bytes": 5000})
    decode, lines = ingested._decode, []
    monkeypatch.setattr(ingested, "_decode", lambda line: lines.append(line) or decode(line))
    with chdir(project.root):
        vocab.main(load_params())
    assert 5000 < sum(map(len, lines)) < 10_000


def test_shards_of_another_version_are_refused(project, monkeypatch):
    project.source("s.jsonl", prose(20, words=100)).build("ingest")
    monkeypatch.setattr("tokenmill.shards.outputs.LAYOUT", 99)
    with chdir(project.root), pytest.raises(InputError, match="s was built by another version"):
        clean.main(load_params())
