"""`context_length=` gives what a rebuild gives, and a run can change it with no token lost."""

import json
import random
import shutil
from collections import Counter
from itertools import islice

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from project import NO_HOLDOUT

from tests.loader.runs import flat, ranks, steps
from tokenmill import inspect
from tokenmill.format import Manifest
from tokenmill.loader import IGNORE, Corpus, OptionError, ResumeError
from tokenmill.pipeline.export import shard

pytestmark = pytest.mark.usefixtures("small_blocks")

LENGTH = 12
OVERRIDES = {
    "slide": {"mode": "slide"},
    "lead": {"mode": "slide", "lead_in": True},
    "stride": {"stride": 3},
    "both": {"mode": "slide", "stride": 2, "lead_in": True},
}
DIVIDING = ["concat", "slide", "lead"]


@pytest.fixture(scope="module")
def build(new_project):
    """A source for each way of cutting, in several files and row groups. Each letter comes once."""
    project, rng, letters = new_project(), random.Random(0), map(chr, range(0x4E00, 0x9F00))
    for name in ["concat", *OVERRIDES]:
        sizes = [1, 2, 12, 13, 25, 300, *rng.choices(range(1, 70), k=30), 1]
        texts = ["".join(islice(letters, size)) for size in sizes]
        for split in ("train", "valid"):
            project.write(f"{name}/{split}.jsonl", texts)
        files = {"train": "train.jsonl", "valid": "valid.jsonl"}
        source = {"path": f"data/raw/{name}", "files": files, "shard_bytes": 4000}
        project.set(sources={name: source})
    project.set(vocab={"type": "char", "size": 9000}, tokenize={"eos": False}, split=NO_HOLDOUT)

    def at(length):
        folder = project.root / f"export-{length}"
        if not folder.exists():
            with pytest.MonkeyPatch.context() as patch:
                patch.setattr(shard, "ROW_GROUP_TOKENS", 90)
                patch.setattr("tokenmill.windows.ROW_TOKENS", 20)
                patch.setattr("tokenmill.windows.ROW_CONTEXTS", 3)
                project.build(window={"context_length": length, "overrides": OVERRIDES})
            shutil.copytree(project.export, folder)
        return Corpus(folder)

    return at


@pytest.fixture(scope="module")
def format_1(build, tmp_path_factory):
    """The same files under a manifest of format 1, which lacks `parts`."""
    folder = shutil.copytree(build(LENGTH).export.url, tmp_path_factory.mktemp("old") / "export")
    fields = json.loads((folder / "manifest.json").read_text()) | {"format_version": 1}
    for file in fields["files"]:
        del file["parts"]
    fields["fingerprint"] = msgspec.convert(fields, Manifest).own_fingerprint()
    (folder / "manifest.json").write_text(json.dumps(fields))
    return Corpus(folder)


def contents(loader):
    found = []
    for batch in loader:
        x, y, more = (
            batch if isinstance(batch, tuple) else (batch["input_ids"], batch["labels"], batch)
        )
        more = {name: values.tolist() for name, values in more.items()}
        found.append((x.tolist(), y.tolist(), more, loader.step_targets))
    return found


@pytest.mark.parametrize("length", [3, 7, 24, 200])
@pytest.mark.parametrize(
    "options",
    [
        {"split": "train", "view": "shifted"},
        {"split": "valid", "view": "shifted", "keep_apart": True, "pad": "longest"},
        {"split": "valid", "source": ["concat", "slide", "stride"]},
        {"split": "train", "source": ["concat", "slide", "stride"], "keep_apart": True},
    ],
    ids=str,
)
def test_the_windows_are_those_of_a_rebuild(build, format_1, length, options):
    options = options | {"batch_size": 300, "shuffle": False, "index": True, "lengths": True}
    expected = contents(build(length).loader(**options))
    for corpus, streaming in [(build(LENGTH), False), (build(LENGTH), True), (format_1, True)]:
        loader = corpus.loader(context_length=length, streaming=streaming, **options)
        assert contents(loader) == expected


@pytest.mark.parametrize("source", [None, DIVIDING])
@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize("length", [3, 7, 24])
def test_a_shuffled_epoch_has_each_window_of_the_rebuild_once(build, length, streaming, source):
    def rows(corpus, **options):
        loader = corpus.loader("train", 200, "shifted", source=source, pad="context", index=True, **options)  # fmt: skip
        return sorted(row for x, y, more, _ in contents(loader) for row in zip(more["index"], x, y, strict=True))  # fmt: skip

    assert rows(build(LENGTH), context_length=length, streaming=streaming) == rows(build(length))


def test_a_dataset_and_a_length_beyond_the_caches_margin(build):
    for length in (5, 40_000):
        dataset = build(LENGTH).dataset("train", source="concat", context_length=length)
        assert dataset[1]["labels"].equal(
            build(length).dataset("train", source="concat")[1]["labels"]
        )


def targets(batches):
    return [id for _, y, _ in batches for id in y[y != IGNORE].tolist()]


@given(
    changes=st.lists(st.tuples(st.sampled_from([1, 2, 3, 4, 6, 12]), st.integers(0, 5)), max_size=5),
    last=st.sampled_from([3, 4, 12]),
    way=st.sampled_from([{}, {"streaming": True}, {"shuffle": False}, {"subset": 0.5, "streaming": True}]),
    tile=st.sampled_from([4, 256]),
)  # fmt: skip
def test_changes_of_length_repeat_and_skip_no_token(build, monkeypatch, changes, last, way, tile):
    monkeypatch.undo()  # small blocks of draws would make this slow
    monkeypatch.setattr("tokenmill.loader.storage.split.SHUFFLE_BLOCK_TOKENS", 900)
    corpus, way = build(LENGTH), way | {"view": "shifted", "source": DIVIDING, "lanes": 4}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("tokenmill.loader.order.pieces.TILE_WINDOWS", tile)
        expected = sorted(targets(ranks(corpus, batch_size=500, **way)[0]))
        seen, state = [], None
        for length, count in [*changes, (last, None)]:
            size = 60 // length + 1 if count is not None else 300
            (loader,) = ranks(corpus, state=state, batch_size=size, context_length=length, **way)
            for batch in islice(loader, count):
                seen += targets([batch])
                assert loader.step_targets == len(targets([batch]))
            state = loader.state_dict()
        assert sorted(seen) == expected and len(set(seen)) == len(seen)
        assert loader.epoch == 1 and sorted(targets(loader)) == expected


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize("lengths", [(2, 4, 12), (12, 3, 6), (6, 4, 2), (3, 12, 4)])
def test_under_causal_a_change_of_length_leaves_out_only_last_tokens(build, lengths, streaming):
    corpus, seen, state = build(LENGTH), Counter(), None
    way = {"source": ["concat", "slide"], "streaming": streaming}
    for length, count in zip(lengths, (9, 9, None), strict=True):
        (loader,) = ranks(corpus, state=state, batch_size=7, context_length=length, **way)
        for batch in islice(loader, count):
            seen.update(batch["input_ids"][batch["attention_mask"] > 0].tolist())
        state = loader.state_dict()
    rows = corpus.to_pandas("train").query("source in ['concat', 'slide']")["input_ids"]
    before_the_last = {id for row in rows for id in row[:-1]}
    assert set(seen.values()) == {1} and before_the_last <= set(seen)


def test_a_mixture_under_causal_sees_each_token_once_through_a_warm_up(build):
    corpus, seen, state = build(LENGTH), Counter(), None
    way = {"weights": {"concat": 2, "slide": 1}, "infinite": True, "batch_size": 6}
    for length in (2, 4, 6, 12):
        (loader,) = ranks(corpus, state=state, context_length=length, **way)
        for batch in islice(loader, 5):
            seen.update(batch["input_ids"][batch["attention_mask"] > 0].tolist())
        state = loader.state_dict()
        unbroken = steps([loader], 30)
        assert steps(ranks(corpus, 3, state, context_length=length, **way), 30) == unbroken
    assert set(seen.values()) == {1}


@pytest.mark.parametrize("lengths", [(12, 4), (3, 6), (4, 12), (30, 30)])
def test_trace_names_the_text_at_any_length(build, lengths):
    corpus, state = build(LENGTH), None
    for length in lengths:
        (loader,) = ranks(corpus, 1, state, view="shifted", source=DIVIDING, batch_size=9, context_length=length)  # fmt: skip
        next(iter(loader))
        state = loader.state_dict()
    _, (_, y, _) = islice(loader, 2)
    windows = inspect.step_windows(corpus, state, 1)
    assert [[t.id for t in w.tokens if t.target] for w in windows] == [
        row[row != IGNORE].tolist() for row in y
    ]
    assert all(passage.file == "train.jsonl" for passage in flat(w.passages for w in windows))


def test_what_only_a_rebuild_can_do_is_refused(build, lines, project):
    corpus = build(LENGTH)
    with pytest.raises(OptionError, match="stride is 3, which would skip"):
        corpus.loader("train", view="shifted", context_length=2)
    for source, length in (("concat", 5), ("concat", 24), ("stride", 6)):
        state = corpus.loader("train", source=source).state_dict()
        with pytest.raises(ResumeError, match="only between lengths that divide the export's 12"):
            corpus.loader("train", source=source, context_length=length).load_state_dict(state)
    with pytest.raises(OptionError, match="mode is single"):
        lines(text=["abc"]).loader("train", context_length=4)
    project.build(window={"mode": "concat"}, split={"limit": 1})
    with pytest.raises(OptionError, match=r"split\.limit counts windows"):
        Corpus(project.export).loader("train", context_length=4)


def test_the_mixtures_counts_carry_over_to_a_longer_length(build):
    corpus, way = build(LENGTH), {"view": "shifted", "source": "concat", "batch_size": 6}
    (short,) = ranks(corpus, context_length=2, **way)
    tokens = len(targets(islice(short, 4)))
    (long,) = ranks(corpus, state=short.state_dict(), **way)
    assert long.mixture()["concat"]["windows"] == round(tokens / LENGTH) > 0


def test_an_epoch_that_has_used_only_parts_of_windows_keeps_all_its_sources(build):
    corpus = build(LENGTH)
    way = {"view": "shifted", "source": DIVIDING, "batch_size": 1, "subset": 0.01}
    (loader,) = ranks(corpus, **way)
    expected, seen = sorted(targets(loader)), []
    for length, count in [(2, 1), (LENGTH, 0), (2, None)]:
        (loader,) = ranks(corpus, state=loader.state_dict(), context_length=length, **way)
        seen += targets(islice(loader, count))
    assert sorted(seen) == expected
