import bz2
import codecs
import gzip
import json
import lzma
import re

import pyarrow as pa
import pytest
from ruamel.yaml import YAML

from tokenmill.errors import InputError

ROWS = '{"text": "café"}\n{"text": "two"}\n'
PACKERS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": lambda data: pa.compress(data, "zstd", asbytes=True),
    "lz4": lambda data: pa.compress(data, "lz4", asbytes=True),
    "br": lambda data: pa.compress(data, "brotli", asbytes=True),
}


def test_a_text_file_is_one_verbatim_document(ingest):
    got = ingest({"b.md": "# B\r\n\rmore\u2028", "a/x.py": "print(1)\n", "c.txt": ""})
    assert got.texts == ["print(1)\n", "# B\r\n\rmore\u2028", ""]
    assert got["file"] == ["a/x.py", "b.md", "c.txt"]
    assert got["verbatim"] == [True] * 3
    assert len(set(got["document"])) == 3


@pytest.mark.parametrize("suffix", PACKERS)
def test_compressed_files_are_read_and_one_cut_short_is_refused(ingest, suffix):
    packed = PACKERS[suffix](ROWS.encode())
    assert ingest({f"a.JSONL.{suffix}": packed}).texts == ["café", "two"]
    with pytest.raises(InputError, match=rf"a.jsonl.{suffix}: cannot be unpacked"):
        ingest({f"a.jsonl.{suffix}": packed[:-6]})


def test_a_damaged_json_file_is_named_and_can_be_skipped(ingest):
    with pytest.raises(InputError, match=r"a\.json\.gz: cannot be unpacked"):
        ingest({"a.json.gz": gzip.compress(b'["a"]')[:-6], "b.json": '["b"]'})
    assert ingest(on_error="skip").tally.dropped == {"unreadable files": 1}


@pytest.mark.parametrize("suffix", ["gz", "zst"])
def test_compressed_files_joined_by_cat_are_read_whole(ingest, suffix):
    assert len(ingest({f"a.jsonl.{suffix}": PACKERS[suffix](ROWS.encode()) * 2}).texts) == 4


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
def test_a_byte_order_mark_wins_over_the_stated_encoding(ingest, encoding):
    mark = codecs.BOM_UTF16_BE if encoding == "utf-16-be" else b""
    files = {"a.jsonl": ROWS, "b.json": '["é"]', "c.csv": "text\nü\n", "d.txt": "ß"}
    saved = {
        name: mark + text.replace("\n", "\r\n").encode(encoding) for name, text in files.items()
    }
    assert ingest(saved, encoding="cp1252").texts == ["café", "two", "é", "ü", "ß"]


@pytest.mark.parametrize(
    ("name", "text"),
    [("a.txt", "one\ncafé"), ("a.jsonl", '{"text": "a"}\n{"text": "café"}'),
     ("a.json", '["a",\n"café"]'), ("a.csv", "text\ncafé")],
)  # fmt: skip
def test_a_legacy_encoding_is_named_in_the_error_and_then_read(ingest, name, text):
    with pytest.raises(InputError, match=rf"{name}:2: byte 0xE9 is not utf-8; set `encoding`"):
        ingest({name: text.encode("cp1252")})
    assert ingest(encoding="cp1252").texts[-1].endswith("café")


@pytest.mark.parametrize("name", ["a.txt", "a.jsonl", "a.json", "a.csv", "a.unknown"])
@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-32"])
def test_wide_text_that_is_not_marked_as_utf_16_is_never_misread(ingest, name, encoding):
    with pytest.raises(InputError, match="set `encoding`"):
        ingest({name: '{"text": "a"}\n'.encode(encoding)})


def test_a_git_lfs_pointer_is_not_taken_for_the_text(ingest):
    with pytest.raises(InputError, match="git lfs pull"):
        ingest({"a.txt": "version https://git-lfs.github.com/spec/v1\noid sha256:00\n"})


def test_json_lines_under_another_name_are_not_taken_for_prose(ingest):
    with pytest.raises(InputError, match="looks like JSON Lines"):
        ingest({"part-00000": ROWS})
    assert ingest(format="text").texts == [ROWS]
    assert len(ingest({"a.json": ROWS + "{oops\n" + ROWS}, on_error="skip").texts) == 4


def test_lines_that_end_in_cr_alone_are_named(ingest):
    assert "1 file read as one line" in ingest({"a.txt": "a\rb\r"}).said
    with pytest.raises(InputError, match="CR alone"):
        ingest({"a.jsonl": ROWS.replace("\n", "\r")})
    with pytest.raises(InputError, match="CR alone"):
        ingest({"a.en": "a\rb\r", "a.de": "A\rB\r"}, kind="pair", field=["en", "de"])


def test_a_bad_byte_names_its_line_or_is_skipped_alone(ingest):
    rows = b'{"text": "a"}\n{"text": "\xff"}\n{"text": "c"}\n'
    with pytest.raises(InputError, match=r"a\.jsonl:2: byte 0xFF"):
        ingest({"a.jsonl": rows})
    got = ingest(on_error="skip")
    assert (got.texts, got["line"], got.places) == (["a", "c"], [1, 3], [("a.jsonl", 2)])
    assert (got.tally.came, got.tally.kept, got.tally.dropped) == (3, 2, {"wrongly encoded": 1})


def test_every_skipped_row_is_listed(ingest):
    bad = ['{"text": "a"', '{"other": 1}', '{"text": ["a"]}', '{"text": "\\ud83d"}', "7", "null"]
    got = ingest({"a.jsonl": "\n".join(['{"text": "ok"}', *bad * 5])}, on_error="skip")
    assert got.texts == ["ok"]
    assert sorted(got.places) == [("a.jsonl", line) for line in range(2, 32)]


def test_skipping_keeps_what_came_before_a_file_broke_off(ingest):
    rows = "".join(f'{{"text": "{n:0100}"}}\n' for n in range(5000))
    got = ingest({"a.jsonl.gz": gzip.compress(rows.encode())[:-500]}, on_error="skip")
    assert 0 < len(got.texts) < 5000
    assert got.tally.dropped == {"rests of files": 1}


def test_a_source_of_only_bad_rows_fails_even_when_skipping(ingest):
    with pytest.raises(InputError, match=r"no document; a\.jsonl:1: no column 'body'"):
        ingest({"a.jsonl": ["a", "b"]}, field="body", on_error="skip")


def test_a_5_mb_line_and_a_column_that_changes_type_are_read(ingest):
    rows = [{"text": "ab " * 1_700_000, "id": 1}, {"text": "b", "id": "x"}, {"text": 7, "id": [1]}]
    assert ingest({"a.jsonl": rows}, shard_bytes=1 << 25).texts == [rows[0]["text"], "b", "7"]


def test_json_lines_as_programs_write_them(ingest):
    rows = '{"text": "a\u2028b", "x": NaN}\r\n\n  \n\ufeff{"Text": 1.50}\n{"text": null}\n"bare"'
    got = ingest({"a.jsonl": rows})
    assert (got.texts, got["line"]) == (["a\u2028b", "1.50", "", "bare"], [1, 4, 5, 6])


def test_json_files_hold_an_array_or_objects_one_after_another(ingest, tiny_reads):
    array = json.dumps([{"text": "a"}, {"text": 12345.678}], indent=1)
    got = ingest({"a.json": array, "b.json": ROWS, "c.json": '{\n"text": "c"\n}'})
    assert (got.texts, got["line"]) == (["a", "12345.678", "café", "two", "c"], [2, 5, 1, 2, 1])


@pytest.mark.parametrize("text", ['["a",\n{"text": }]', '["a",\n"b"', '["a"\n"b"]', '["a",\n"b'])
def test_broken_json_names_its_line(ingest, tiny_reads, text):
    with pytest.raises(InputError, match=r"a\.json:2: not valid JSON"):
        ingest({"a.json": text})


def test_rows_wrapped_in_an_object_need_records(ingest):
    with pytest.raises(InputError, match="in the list 'data', set `records`"):
        ingest({"a.json": '{"version": "1.1", "data": [{"text": "a"}, {"text": "b"}]}'})
    assert ingest(records="data").texts == ["a", "b"]


def test_a_field_may_be_nested_or_a_template(ingest):
    rows = [{"Title": "T", "a": {"b": ["x", "y"]}, "dc:id": 3, "a.c": "flat"}]
    assert ingest({"a.jsonl": rows}, field="a.b.1").texts == ["y"]
    assert ingest(field="{title} {{100%}} {a.b.0} {dc:id} {a.c}").texts == ["T {100%} x 3 flat"]
    with pytest.raises(InputError, match=r"no column 'title\.__class__'"):
        ingest(field="{title.__class__}")


def test_a_column_that_is_not_obvious_lists_them_all(ingest):
    with pytest.raises(InputError, match=r"set `field` .* the columns are 'q', 'a'"):
        ingest({"a.jsonl": [{"q": "x", "a": "y"}]})
    got = ingest({"a.jsonl": [{"id": "1", "content": "x"}]})
    assert got.texts == ["x"]
    assert "1 from the column content" in got.said


def test_groups_hash_the_text_of_the_value(ingest):
    rows = [{"text": "t", "by": by} for by in (7, "7", "Ann")]
    first, second, third = ingest({"a.jsonl": rows}, group="by")["group"]
    assert 0 != first == second != third
    with pytest.raises(InputError, match=r"a\.jsonl:4: 'by' is empty"):
        ingest({"a.jsonl": [*rows, {"text": "t", "by": None}]}, group="by")


def test_kept_columns_are_json_and_may_be_missing_in_predict_only(ingest):
    files = {"train.jsonl": [{"text": "a", "y": "pos", "w": 0.5}], "predict.jsonl": ["b"]}
    assert ingest(files, keep=["y", "w"])["kept"] == [['"pos"', "0.5"], ["null", "null"]]
    with pytest.raises(InputError, match="no column 'y' for `keep`"):
        ingest({"a.jsonl": ["b"]}, keep=["y"])


def test_a_folder_can_be_the_label_or_the_group(ingest):
    files = {"neg/1.txt": "bad", "pos/1.txt": "good", "pos/2.txt": "fine"}
    got = ingest(files, keep=["_folder"], group="_folder")
    assert got["kept"] == [['"neg"'], ['"pos"'], ['"pos"']]
    assert got["group"][0] != got["group"][1] == got["group"][2]


@pytest.mark.parametrize(
    ("name", "text"),
    [("a.jsonl", '{"text": "%s"}'), ("a.json", '["%s"]'), ("a.csv", "text\n%s"), ("a.html", "%s")],
)
def test_a_record_over_the_limit_is_refused(ingest, name, text):
    with pytest.raises(InputError, match="max_record_bytes"):
        ingest({name: text % ("a" * 2_000_000)}, max_record_bytes=100_000)


@pytest.mark.parametrize("name", ["a.jsonl", "a.json"])
def test_deep_nesting_is_refused(ingest, name):
    with pytest.raises(InputError, match="nests too deeply"):
        ingest({name: '{"a":' * 100_000})


def test_a_reader_in_hooks_is_picked_by_suffix_or_by_format(ingest, project):
    (project.root / "stages/hooks.py").write_text(
        "def poems(file):\n"
        "    for poem in file.read().decode().split('*'):\n"
        "        yield {'text': poem, 'per_char': 1 / len(poem)}\n"
        "READERS = {'poems': poems}\n"
    )
    assert ingest({"a.poems.gz": gzip.compress(b"a*b")}).texts == ["a", "b"]
    assert ingest({"a.txt": "c*d"}, format="poems")["line"] == [1, 2]
    with pytest.raises(InputError, match=r"a\.poems: stages/hooks\.py:3 raised ZeroDivisionError"):
        ingest({"a.poems": "a**b"})
    with pytest.raises(InputError, match="did you mean 'poems'"):
        ingest(format="poem")


def test_zstd_with_a_long_window_is_read(ingest):
    # One frame with one raw block, whose header asks for the 2 GiB window of `zstd --long=31`.
    block = (len(ROWS.encode()) << 3 | 1).to_bytes(3, "little") + ROWS.encode()
    assert ingest({"a.jsonl.zst": b"\x28\xb5\x2f\xfd\x00\xa8" + block}).texts == ["café", "two"]


def test_the_advice_on_an_encoding_spares_the_other_files(ingest):
    files = {"new/b.txt": "café", "b.txt": "crêpe".encode("cp1252")}
    with pytest.raises(InputError, match="is not utf-8") as error:
        ingest(files)
    line = YAML(typ="safe").load(re.search("`(encoding: .*?)`", str(error.value))[1])
    assert ingest(**line).texts == ["crêpe", "café"]
    with pytest.raises(InputError, match="'old' in `encoding` matches no file"):
        ingest(encoding={"old": "cp1252"})
    with pytest.raises(InputError, match=r"gives new/b\.txt cp1252 and utf-8; pick one"):
        ingest(encoding={"*": "cp1252", "new": "utf-8"})


def test_a_notebook_gives_the_sources_of_its_cells(ingest):
    plot = {"source": ["plot(\n", ")\n"], "outputs": [{"data": {"image/png": "QUJD"}}]}
    new = {"cells": [{"source": "# Tides"}, {"source": []}, plot]}
    old = {"worksheets": [{"cells": [{"input": ["x = 1"]}]}]}
    got = ingest({"a.ipynb": json.dumps(new), "b.ipynb": json.dumps(old)})
    assert got.texts == ["# Tides\n\nplot(\n)", "x = 1"]
    assert "1 cell whose output was not read" in got.said


def test_a_suffix_that_the_params_name_is_not_taken_to_be_binary(ingest):
    got = ingest({"a.en": "dog\n", "a.pt": "cão\n"})
    assert (got.texts, got.places) == (["dog\n"], [("a.pt", 0)])
    assert ingest(files="*.pt").texts == ingest(path="data/raw/a.pt").texts == ["cão\n"]
    assert ingest(kind="pair", field=["en", "pt"]).texts == ["dog", "cão"]


def test_skipping_is_offered_only_where_it_loses_one_record(ingest):
    with pytest.raises(InputError, match="on_error: skip"):
        ingest({"a.jsonl": '{"text": "a"}\n{broken\n'})
    with pytest.raises(InputError, match="set `encoding`") as error:
        ingest({"a.txt": "café au lait".encode("cp1252")})
    assert "on_error" not in str(error.value)
