import builtins
import io
import os
import sys

import msgspec
import pytest
from project import ROOT
from ruamel.yaml import YAML

from tokenmill.errors import InputError
from tokenmill.params import Params, load_params
from tokenmill.params.section import parse
from tokenmill.shards.ledger import Tally
from tokenmill.shards.outputs import Sharded


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"window": {"context_lenght": 8}}, "window.context_lenght is not a known key; did you mean 'context_length'"),
        ({"windows": {}}, "windows is not a known key; did you mean 'window'"),
        ({"vocab": {"type": "BPE"}}, "vocab.type cannot be 'BPE'; did you mean 'bpe'"),
        ({"window": {"context_length": 0}}, "window.context_length cannot be 0; write a whole number of 1 or more"),
        ({"window": {"stride": 300}}, "window.stride is 300.* from 1 to the context length, 256"),
        ({"window": {"lead_in": True}}, "window.lead_in needs window.mode slide"),
        ({"window": {"mode": "pack", "stride": 4}}, "window.stride has no effect in mode pack"),
        ({"window": {"max_length": 4}}, "no effect on text in mode concat"),
        ({"window": {"overrides": {"book": {}}}}, "book is not a source; did you mean 'books'"),
        ({"window": {"overrides": {"books": {"mood": "pack"}}}}, "window.overrides.books.mood is not"),
        ({"window": {"overrides": {"books": {"context_length": 8}}}}, "for all sources"),
        ({"split": {"valid": 0.5, "test": 0.5}}, "leave nothing to train on"),
        ({"split": {"valid": 1.5}}, "split.valid is 1.5; give a share below 1, or a whole number"),
        ({"split": {"valid": "5%"}}, "write a share as a fraction"),
        ({"clean": {"drop_matching": "lorem"}}, "write a list in brackets, in which each item is a text"),
        ({"clean": {"mask": ["mail"]}}, "each item is one of email, ip, phone"),
        ({"tokenize": {"context_length": 5}}, "tokenize.context_length belongs under `window`"),
        ({"split": {"train": 0.9}}, "split.train is not a known key; choose from"),
        ({"tokenize": {"eos": "nope"}}, "tokenize.eos cannot be 'nope'; choose from true, false, auto"),
        ({"vocab": {"name": "gpt2"}}, "set the type to pretrained"),
        ({"vocab": {"type": "pretrained"}}, "set vocab.name"),
        ({"sources": {2024: {"path": "x"}}}, "does not read the name 2024 as text"),
        ({"sources": {"a.b": {"path": "x"}}}, "sources.a.b: a name starts with a letter"),
        ({"sources": {"more": {"kind": "text"}}}, "sources.more.path is missing"),
        ({"export": {"path": "data"}}, "always in data/export.*remove the section `export`"),
    ],
)  # fmt: skip
def test_a_wrong_param_is_named_with_the_way_out(project, sections, message):
    with pytest.raises(InputError, match=message):
        project.source("books.txt", "text").build(**sections)


def test_the_first_stage_stops_at_a_mistake_in_the_last_section(project):
    project.source("books.txt", "text").set(run={"wokers": 2})
    done = project.run(sys.executable, "-m", "stages.ingest", "books", check=False)
    assert done.returncode == 1
    assert (
        done.stderr
        == "error: params.yaml: run.wokers is not a known key; did you mean 'workers'?\n"
    )


def test_the_export_path_of_an_older_params_yaml_is_accepted(project):
    project.source("books.txt", "text").set(export={"path": "data/export"})
    assert load_params(project.root / "params.yaml").sources


def test_broken_yaml_gives_its_line(tmp_path):
    (tmp_path / "params.yaml").write_text("sources:\n\tbooks: {}\n")
    with pytest.raises(InputError, match="line 2"):
        load_params(tmp_path / "params.yaml")


def test_validating_params_does_not_look_at_the_disk(monkeypatch):
    values = YAML(typ="safe").load(ROOT / "params.yaml") | {
        "downloads": {"web": {"url": "https://example.com/a.zip", "name": "a.zip"}},
        "sources": {"chats": {"path": "no/such/folder", "kind": "chat", "format": "from_a_hook"}},
        "clean": {"filters": ["from_a_hook"], "overrides": {"chats": {"lowercase": True}}},
        "vocab": {"type": "pretrained", "name": "no/such/tokenizer.json"},
        "tokenize": {"template": "no/such/template.jinja"},
    }
    expected = parse(Params, values, "")  # which also imports whatever validation needs

    def refuse(path=".", *_, **__):
        pytest.fail(f"validation looked at {path}")

    with monkeypatch.context() as patch:
        for name in ("stat", "lstat", "access", "listdir", "scandir", "open"):
            patch.setattr(os, name, refuse)
        for module in (io, builtins):
            patch.setattr(module, "open", refuse)
        assert parse(Params, values, "") == expected


def test_params_yaml_spells_out_the_defaults():
    shipped = load_params(ROOT / "params.yaml")
    assert msgspec.structs.replace(shipped, sources={}) == Params(sources={})


def test_a_ledger_that_does_not_add_up_stops_the_stage():
    with pytest.raises(AssertionError, match="ledger of clean"):
        Sharded([], {"clean": {"books": Tally("records", came=3, kept=1, dropped={"empty": 1})}})
