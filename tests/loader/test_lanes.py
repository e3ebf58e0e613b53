"""Each streaming rank reads only its share, and the steps are the same on any number of ranks."""

import copy
import os
from collections import Counter
from itertools import islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from project import NO_HOLDOUT, prose

from tests.loader.runs import epoch, flat, ranks, steps
from tokenmill.arrays import offsets_of
from tokenmill.loader import IGNORE, Corpus
from tokenmill.loader.order.shuffle import BlockShuffle
from tokenmill.pipeline.export import shard

pytestmark = pytest.mark.usefixtures("small_blocks")
FORK = {"multiprocessing_context": "fork"}  # the function that counts reads cannot be pickled


@pytest.fixture(scope="module")
def corpus(new_project):
    """Two sources with about 200 and 100 row groups of 30 windows."""
    project = new_project().source("a.jsonl", prose(640)).source("b.jsonl", prose(320, seed=1))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(shard, "ROW_GROUP_TOKENS", 17 * 30)
        project.build(vocab={"type": "byte"}, window={"context_length": 16}, split=NO_HOLDOUT)
    return Corpus(project.export)


@pytest.fixture
def reads(corpus, monkeypatch):
    """The row groups whose tokens are read. A worker that reads fails."""
    monkeypatch.setattr(corpus, "export", copy.copy(corpus.export))  # earlier streams may read on
    found, read, parent = [], corpus.export._read_part, os.getpid()

    def counted(file, number):
        assert os.getpid() == parent
        found.extend([(file.path, number)] if number >= 0 else [])
        return read(file, number)

    monkeypatch.setattr(corpus.export, "_read_part", counted)
    return found


@given(
    st.lists(st.integers(0, 9), min_size=1, max_size=30).filter(any),
    st.sampled_from([1, 2, 8, 64]),
    st.integers(0, 2**64 - 1),
)
def test_lanes_take_turns_and_each_finishes_a_row_group_before_the_next(sizes, lanes, key):
    starts, places = offsets_of(sizes), np.arange(sum(sizes))
    shuffle = BlockShuffle(key, starts, np.ones(len(sizes), int), 1, lanes)
    windows = shuffle.windows(places, False)
    assert sorted(windows) == shuffle.places(windows).tolist() == places.tolist()
    groups = np.searchsorted(starts, windows, "right")
    lane_after_lane = np.concatenate([groups[lane::lanes] for lane in range(lanes)])
    assert np.count_nonzero(np.diff(lane_after_lane)) + 1 == np.count_nonzero(sizes)


@pytest.mark.parametrize("options", [{}, {"context_length": 4}, {"context_length": 25}], ids=str)
def test_any_world_size_gets_the_same_steps(corpus, options):
    way = {"batch_size": 60, "streaming": True, "lanes": 8, **options}
    unbroken = steps(ranks(corpus, **way), 8)
    for world_size in (3, 4, 10):
        assert steps(ranks(corpus, world_size, **way), 8) == unbroken


@pytest.mark.parametrize(
    ("world_size", "options", "most"),
    [
        (8, {"source": "a", "batch_size": 3}, 1.3),
        (8, {"source": "a", "batch_size": 16, "num_workers": 2, **FORK}, 1.3),
        (8, {"source": "a", "batch_size": 8, "keep_apart": True}, 1.3),
        (8, {"source": "a", "batch_size": 32, "context_length": 8}, 1.6),
        (3, {"source": "a", "batch_size": 16}, 1.3),
        (4, {"batch_size": 16}, 1.3),
        (8, {"batch_size": 1}, 1.3),
        (8, {"batch_size": 2, "weights": {0: {"a": 5, "b": 1}, 500: {"a": 1, "b": 1}}}, 1.4),
    ],
    ids=str,
)
def test_a_rank_reads_about_its_share(corpus, reads, world_size, options, most):
    loader = corpus.loader(
        "train", streaming=True, lanes=16, rank=1, world_size=world_size, **options
    )
    split = loader.dataset.view.split
    targets = [loader.step_targets for _ in loader]
    assert len(reads) < most * len(split.group_tokens) / world_size

    whole = options | {"batch_size": options["batch_size"] * world_size, "num_workers": 0}
    whole.pop("multiprocessing_context", None)
    batches = corpus.loader("train", streaming=True, lanes=16, **whole)
    assert targets == [(batch["labels"][:, 1:] != IGNORE).sum() for batch in batches]


def test_a_rank_keeps_its_lanes_at_a_shorter_length_where_many_files_end_early(
    project, monkeypatch
):
    monkeypatch.setattr(shard, "ROW_GROUP_TOKENS", 16 * 30)
    project.source("a.jsonl", prose(1280), shard_bytes=5000)
    project.build(vocab={"type": "byte"}, window={"context_length": 16}, split=NO_HOLDOUT)
    way = {"batch_size": 64, "streaming": True, "lanes": 16, "context_length": 8}
    loaders = ranks(Corpus(project.export), 16, **way)
    split, batches = loaders[0].dataset.view.split, list(epoch(loaders))
    assert sorted(flat(batches)) == list(range(len(split))) and len(split.files) > 15

    groups = split.group_of(np.array(batches[:-1])).reshape(-1, 16, 4)
    reads = sum(len(np.unique(groups[:, rank])) for rank in range(16))
    assert reads < 1.2 * len(split.group_tokens)


def test_a_window_of_twice_the_length_lies_in_one_row_group(project, monkeypatch):
    monkeypatch.setattr(shard, "ROW_GROUP_TOKENS", 16 * 32)
    project.source("a.jsonl", prose(100))
    project.build(vocab={"type": "byte"}, window={"context_length": 16}, split=NO_HOLDOUT)
    loader = Corpus(project.export).loader("train", streaming=True, context_length=32)
    windows = np.arange(len(loader.dataset))[:, None]
    groups = [loader.dataset.batcher.row_groups(window) for window in windows]
    assert set(map(len, groups)) == {1} and groups[-1][0] > 20


def test_a_busy_source_does_not_push_out_the_row_groups_of_a_rare_one(corpus, reads, monkeypatch):
    monkeypatch.setattr("tokenmill.loader.chunks.CHUNK_TOKENS", 256)
    loader = corpus.loader("train", 16, streaming=True, lanes=8, weights={"a": 99, "b": 1})
    assert len(list(islice(loader, 300))) == 300
    rare = [read for read in reads if "/b-" in read[0]]
    assert len(rare) == len(set(rare)) >= 8


def test_a_change_of_weights_keeps_what_is_prefetched(corpus, reads, monkeypatch):
    monkeypatch.setattr("tokenmill.loader.chunks.CHUNK_TOKENS", 2048)
    loader = corpus.loader("train", 16, streaming=True, lanes=8, weights={"a": 2, "b": 1})
    for step, _ in enumerate(islice(loader, 200)):
        if step % 5 == 0:
            loader.set_weights({"a": 2, "b": 1 + step % 2 * 2})
    assert len(reads) == len(set(reads)) > 100


def test_the_next_step_is_prefetched_however_large_a_step_is(corpus, monkeypatch):
    monkeypatch.setattr("tokenmill.loader.chunks.CHUNK_TOKENS", 16)
    loader = corpus.loader("train", 300, source="a", streaming=True, lanes=8, index=True)
    batcher, batches = loader.dataset.batcher, iter(loader)
    assert len(list(islice(batches, 2))) == 2
    prefetched = set(batcher.stream._prefetched)
    assert set(batcher.row_groups(next(batches)["index"].numpy())) <= prefetched


def test_a_batch_of_sorted_data_comes_from_all_over_it(corpus):
    def tenths(lanes):
        loaders = ranks(corpus, batch_size=32, source="a", streaming=True, lanes=lanes)
        size = len(loaders[0].dataset)
        return np.mean([len({10 * n // size for n in step}) for step in steps(loaders, 50)])

    assert tenths(64) > 9.3 and tenths(1) < 4


def test_a_resumed_run_keeps_its_lanes(corpus):
    way = {"batch_size": 500, "streaming": True}
    loaders = ranks(corpus, lanes=4, **way)
    seen = steps(loaders, 2)
    seen += epoch(ranks(corpus, 2, loaders[0].state_dict(), **way))
    assert seen == list(epoch(ranks(corpus, lanes=4, **way)))
    assert set(Counter(flat(seen)).values()) == {1}


def test_a_large_step_gets_more_lanes_on_any_number_of_ranks(corpus, reads, monkeypatch):
    monkeypatch.setattr("tokenmill.loader.order.lanes.LEAST_GROUPS_HELD", 8)
    monkeypatch.setattr("tokenmill.loader.order.lanes.MOST_TOKENS_ON_ONE_RANK", 8 * 17 * 32)
    monkeypatch.setattr("tokenmill.loader.order.lanes.RANK_STEP_TOKENS", 64)

    def first_steps(rows, world_size=1, **options):
        way = {"batch_size": rows, "source": "a", "streaming": True, **options}
        return steps(ranks(corpus, world_size, **way), 2)

    loader = corpus.loader("train", 4, source="a", streaming=True, rank=5, world_size=16)
    assert sum(1 for _ in loader) == len(loader)
    assert len(reads) < 1.3 * len(loader.dataset.view.split.group_tokens) / 16

    assert first_steps(8) == first_steps(8, lanes=8)
    assert first_steps(64) == first_steps(64, 16) == first_steps(64, lanes=16)
    assert first_steps(512) == first_steps(512, lanes=32), "the row groups allow no more"


def test_many_small_sources_get_smaller_row_groups_and_so_a_lane_for_each_rank(
    project, monkeypatch
):
    monkeypatch.setattr(shard, "LEAST_ROW_GROUP_TOKENS", 128)
    monkeypatch.setattr(shard, "ROW_GROUPS_A_SOURCE", 64)
    monkeypatch.setattr("tokenmill.loader.order.lanes.MOST_TOKENS_ON_ONE_RANK", 40_000)
    project.source("large.jsonl", prose(640))
    for seed in range(1, 8):
        project.source(f"small{seed}.jsonl", prose(80, seed=seed))
    project.build(vocab={"type": "byte"}, window={"context_length": 16}, split=NO_HOLDOUT)
    loaders = ranks(Corpus(project.export), 16, batch_size=16, streaming=True)
    split = loaders[0].dataset.view.split
    assert split.largest_groups().tolist() == [64 * 17] + [8 * 17] * 7

    for groups in split.group_of(np.array(list(epoch(loaders))[:-1])).T:
        assert split.group_tokens[np.unique(groups)].sum() < 1.5 * split.group_tokens.sum() / 16
