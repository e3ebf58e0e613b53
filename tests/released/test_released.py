"""Each folder here has an export, a loader state or both, as a release stored them. Never edit one."""

import json
from itertools import islice
from pathlib import Path

import pytest

from tokenmill import inspect
from tokenmill.loader import Corpus

HERE = Path(__file__).parent
EXPORTS = [HERE / version / "export" for version in ("1", "2", "3")]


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


def test_an_export_of_preferences_opens_whole():
    assert inspect.verify(HERE / "3/preference-export") == []
    corpus = Corpus(HERE / "3/preference-export")
    (batch,) = corpus.loader("train", 2, shuffle=False)
    targets = [corpus.tokenizer.decode(row[row >= 0].tolist()) for row in batch["labels"]]
    assert targets == ["Hello", "Honey", "Go", "Milk"]


def test_an_export_with_kept_texts_lists_and_joined_pairs_opens_whole():
    assert inspect.verify(HERE / "3/labels-export") == []
    (batch,) = Corpus(HERE / "3/labels-export").loader("train", 2, shuffle=False)
    assert (batch["note"], batch["tags"].tolist()) == (["é", ""], [[1, 1], [0, 0]])
    assert batch["token_type_ids"].tolist() == [[0, 0, 0, 1, 1]] * 2


def test_predict_of_version_2_keeps_the_windows_of_its_mode():
    corpus = Corpus(HERE / "2/predict-export")
    for streaming in (False, True):
        ((_, targets),) = corpus.loader("predict", 2, "shifted", streaming=streaming)
        assert corpus.tokenizer.decode_batch(targets.clamp(0).tolist(), False) == [
            "b<eos>c",
            "d<eos>a",
        ]


STATES = {
    f"{version}: {name}": saved
    for version in ("1", "2", "3")
    for name, saved in json.loads((HERE / version / "states.json").read_text()).items()
}


@pytest.mark.parametrize("name", STATES)
def test_a_state_of_each_version_gives_the_batches_that_its_release_gave(name, monkeypatch):
    monkeypatch.setattr("tokenmill.loader.storage.split.SHUFFLE_BLOCK_TOKENS", 200)  # as it was
    corpus, options = Corpus(HERE / "2/text-export"), dict(STATES[name]["options"])
    if "schedule" in options:  # JSON has no numbers as keys
        options["weights"] = dict(options.pop("schedule"))
    state, found = STATES[name]["state"], []
    for count in (2, 18):  # the second time, from today's form of that state
        loader = corpus.loader("train", 5, index=True, **options)
        loader.load_state_dict(state)
        found += islice((batch["index"].tolist() for _ in range(9) for batch in loader), count)
        state = loader.state_dict()
    assert found == STATES[name]["next"]


@pytest.mark.filterwarnings("ignore:torch.distributed is")
def test_a_state_of_version_1_comes_out_of_a_distributed_checkpoint(tmp_path):
    import torch
    from torch.distributed.checkpoint import format_utils, save

    saved = STATES["1: weights that changed"]
    save({"data": saved["state"]}, checkpoint_id=tmp_path / "old")
    format_utils.dcp_to_torch_save(tmp_path / "old", tmp_path / "old.pt")
    loader = Corpus(HERE / "2/text-export").loader("train", 5, index=True, **saved["options"])
    loader.load_state_dict(torch.load(tmp_path / "old.pt")["data"])
    assert next(iter(loader))["index"].tolist() == saved["next"][0]
