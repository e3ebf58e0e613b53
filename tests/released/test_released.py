"""Each folder here has an export and a loader state as a release stored them. Never edit one."""

import json
from pathlib import Path

from tokenmill import inspect
from tokenmill.loader import Corpus

FIRST = Path(__file__).parent / "1"


def test_an_export_of_version_1_opens_whole():
    assert inspect.verify(FIRST / "export") == []
    corpus = Corpus(FIRST / "export")
    assert list(corpus.to_pandas("train")["text"]) == [
        "Hi<sep>Hello<eos>",
        "Bees?<sep>Honey<eos>",
        "<bos>cat<eos><bos>Katze<eos>",
        "<bos>owl<eos><bos>Eule<eos>",
        "The owl counted stars.<eos>A fox found a mitten.<eos>Goats eat bread.<eos>",
    ]
    assert corpus.dataset("train", source="pairs")[1]["label"] == 1


def test_a_state_of_version_1_resumes_where_it_was():
    corpus = Corpus(FIRST / "export")
    loader = corpus.loader("train", 2, "shifted")
    loader.load_state_dict(json.loads((FIRST / "state.json").read_text()))
    targets = [[corpus.tokenizer.decode(row[row >= 0].tolist()) for row in y] for _, y in loader]
    assert targets == [
        ["Eule", "he owl counted s"],
        ["ed stars.A fox ", "s eat bread."],
        ["Honey", "Katze"],
        ["mitten.Goats ea"],
    ]
