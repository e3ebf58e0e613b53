"""Each folder here has an export, a loader state or both, as a release stored them. Never edit one."""

import json
from pathlib import Path

import pytest

from tokenmill import inspect
from tokenmill.loader import Corpus

HERE = Path(__file__).parent
EXPORTS = [HERE / version / "export" for version in ("1", "2")]


@pytest.mark.parametrize("export", EXPORTS)
def test_an_export_of_each_version_opens_whole(export):
    assert inspect.verify(export) == []
    corpus = Corpus(export)
    assert list(corpus.to_pandas("train")["text"]) == [
        "Hi<sep>Hello<eos>",
        "Bees?<sep>Honey<eos>",
        "<bos>cat<eos><bos>Katze<eos>",
        "<bos>owl<eos><bos>Eule<eos>",
        "The owl counted stars.<eos>A fox found a mitten.<eos>Goats eat bread.<eos>",
    ]
    assert corpus.dataset("train", source="pairs")[1]["label"] == 1


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize("export", EXPORTS)
def test_a_state_of_version_1_resumes_where_it_was(export, streaming):
    corpus = Corpus(export)
    loader = corpus.loader("train", 2, "shifted", streaming=streaming)
    state = json.loads((HERE / "1/state.json").read_text())
    state["settings"]["streaming"] = streaming  # within one block, the two orders are the same
    loader.load_state_dict(state)
    targets = [[corpus.tokenizer.decode(row[row >= 0].tolist()) for row in y] for _, y in loader]
    assert targets == [
        ["Eule", "he owl counted s"],
        ["ed stars.A fox ", "s eat bread."],
        ["Honey", "Katze"],
        ["mitten.Goats ea"],
    ]
