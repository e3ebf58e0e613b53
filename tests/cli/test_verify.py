import shutil

import msgspec
import pytest
from project import prose

from tokenmill.format import Manifest
from tokenmill.inspect import verify


@pytest.fixture
def export(project):
    return project.source("a.jsonl", prose(200)).build(vocab={"type": "char"}).export


def test_a_sound_export_passes(export, cli):
    (export / "train/.DS_Store").touch()
    assert cli("verify", "-e", export) == f"{export} matches its manifest\n"


def test_other_params_and_stray_files_do_not_stop_a_look_at_the_export(
    export, project, cli, monkeypatch
):
    monkeypatch.chdir(project.set(window={"strid": 1}).with_dvc().root)
    (export / "report.html").touch()
    assert cli("verify") == "data/export matches its manifest\n"


def test_every_fault_is_listed_and_the_command_fails(export, cli):
    train, valid, test = (
        export / split / "a-000000.parquet" for split in ("train", "valid", "test")
    )
    data = bytearray(train.read_bytes())
    data[100] ^= 1
    train.write_bytes(data)
    shutil.move(valid, test.with_name("old.parquet"))
    (export / "tokenizer/tokenizer.json").write_text("{}")
    assert verify(export) == [
        "tokenizer/tokenizer.json does not match its digest",
        "train/a-000000.parquet does not match its digest",
        "valid/a-000000.parquet is missing",
        "test/old.parquet is not in the manifest",
    ]
    with pytest.raises(SystemExit, match=r"valid/a-000000\.parquet is missing"):
        cli("verify", "-e", export)


def test_an_edited_manifest_fails(export, cli):
    path = export / "manifest.json"
    path.write_text(path.read_text().replace('"context_length": 256', '"context_length": 128'))
    with pytest.raises(SystemExit, match="does not match its own fingerprint"):
        cli("verify", "-e", export)


def test_counts_and_ids_are_checked_against_the_rows(export):
    path, replace = export / "manifest.json", msgspec.structs.replace
    manifest = msgspec.json.decode(path.read_bytes(), type=Manifest)
    file = manifest.files[0]
    file.row_groups[0] = replace(file.row_groups[0], windows=1)
    manifest = replace(manifest, vocabulary=replace(manifest.vocabulary, size=3))
    path.write_bytes(msgspec.json.encode(replace(manifest, fingerprint=manifest.own_fingerprint())))
    faults = verify(export)
    assert faults[0] == f"{file.path} has other rows, windows or tokens than the manifest says"
    assert "not in the vocabulary" in faults[1]
