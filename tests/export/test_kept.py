import pytest
from project import NO_HOLDOUT

from tokenmill.errors import InputError
from tokenmill.loader import Corpus


def build(project, **columns):
    rows = zip(*([name, *cells] for name, cells in columns.items()), strict=True)
    table = "".join(
        f"{'body' if n == 0 else f'row {n}'};{';'.join(row)}\n" for n, row in enumerate(rows)
    )
    project.source("a.csv", table, field="body", keep=list(columns))
    return project.build(split=NO_HOLDOUT, vocab={"type": "byte"})


def test_a_column_of_numbers_in_a_csv_holds_them_and_any_other_holds_labels(project):
    cells = {
        "score": ["0.5", "1e1", "-2"], "label": ["10", "2", "0"],
        "code": ["007", "7", "10"], "count": ["1", "2", "many"],
    }  # fmt: skip
    rows = build(project, **cells).rows()
    assert {name: [row[name] for row in rows] for name in cells} == {
        "score": [0.5, 10.0, -2.0], "label": [10, 2, 0], "code": [0, 2, 1], "count": [0, 1, 2],
    }  # fmt: skip
    kept = Corpus(project.export).manifest.kept
    assert (kept["label"].dtype, kept["label"].labels) == ("int64", None)
    assert kept["code"].labels == ["007", "10", "7"]


@pytest.mark.parametrize(
    "cells",
    [["1", "2", "N/A"], ["1", "2", "0,5"], ["1", "2", "1,250.5"], ["5%", "7%"], ["0.5", "1.5", "about 2"]],
)  # fmt: skip
def test_numbers_never_become_labels_for_an_odd_cell(project, cells):
    with pytest.raises(InputError, match="keep: 'score' holds numbers, but"):
        build(project, score=cells)


def test_a_kept_column_keeps_its_name_in_a_frame(project):
    frame = Corpus(build(project, line=["7", "9"], text=["x", "y"]).export).to_pandas()
    assert (list(frame["line"]), list(frame["line_"])) == ([7, 9], [2, 3])
    assert (list(frame["text"]), frame["text_"][0][:5]) == (["x", "y"], "row 1")


@pytest.mark.parametrize("cells", [["true", "true"], ["True", "FALSE", "true"], ["false"]])
def test_true_is_1_in_any_spelling_and_also_if_nothing_is_false(project, cells):
    rows = build(project, label=cells).rows()
    assert [row["label"] for row in rows] == [cell.lower() == "true" for cell in cells]
    assert Corpus(project.export).manifest.kept["label"].labels == ["false", "true"]


@pytest.mark.parametrize("other", [True, 1])
def test_true_in_a_table_is_the_true_and_the_1_of_json(project, other):
    project.source("b.jsonl", [{"text": "row", "label": other}], keep=["label"])
    assert [row["label"] for row in build(project, label=["true", "false"]).rows()] == [1, 0, 1]


def test_true_beside_another_word_is_a_class(project):
    rows = build(project, label=["true", "none", "false"]).rows()
    assert [row["label"] for row in rows] == [2, 1, 0]


def test_the_advice_on_one_column_names_the_source_and_keeps_the_others(project):
    with pytest.raises(
        InputError, match=r"sources.a.keep: .* `keep: {n: auto, tags: multi_label}`"
    ):
        build(project, n=["1", "2"], tags=["x", "x,y"])
