"""Law 7: one exact order, whatever the ranks and workers, that a saved state goes on with."""

import json
from collections import Counter
from itertools import islice

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.loader.runs import epoch, flat, names_of, ranks, steps
from tokenmill.loader import IGNORE, Corpus, LoaderError, ResumeError
from tokenmill.loader.order.mixture import Draws, Mixture
from tokenmill.loader.order.shuffle import BlockShuffle, permute

pytestmark = pytest.mark.usefixtures("small_blocks")

WEIGHTS = {"big": 1, "mid": 1, "small": 2}
SCHEDULE = {5: WEIGHTS, 50: {"big": 1}, 51: {"mid": 1, "small": 0.01}}
ONCE_EACH = [
    {"batch_size": 12},
    {"batch_size": 12, "shuffle": False},
    {"batch_size": 12, "streaming": True},
    {"batch_size": 12, "by_length": True},
    {"max_tokens": 400},
    {"max_tokens": 400, "streaming": True},
]
WAYS = [
    *ONCE_EACH,
    {"batch_size": 12, "weights": WEIGHTS},
    {"batch_size": 12, "weights": WEIGHTS, "streaming": True, "infinite": True},
    {"batch_size": 12, "replacement": True},
    {"batch_size": 20, "drop_last": True},
    {"batch_size": 20, "drop_last": True, "by_length": True, "infinite": True},
    {"max_tokens": 400, "weights": WEIGHTS},
    {"batch_size": 12, "weights": SCHEDULE, "streaming": True},
    {"batch_size": 12, "weights": SCHEDULE, "by_length": True, "infinite": True},
    {"batch_size": 12, "subset": 0.4, "streaming": True},
]


@given(size=st.integers(1, 3000), key=st.integers(0, 2**64 - 1))
def test_a_shuffle_has_each_item_once(size, key):
    shuffled = permute(np.arange(size), size, key)
    assert sorted(shuffled) == permute(shuffled, size, key, inverse=True).tolist() == [*range(size)]


def test_a_shuffle_is_even_and_needs_no_array_of_its_size():
    first = permute(np.zeros(20_000, np.int64), 10, np.arange(20_000, dtype=np.uint64) << 40)
    assert np.abs(np.bincount(first) - 2000).max() < 200
    found = permute(np.arange(10_000), 10**12, 7)
    assert len(set(found)) == 10_000 and abs(found.mean() / 10**12 - 0.5) < 0.02
    assert abs(np.corrcoef(found[1:], found[:-1])[0, 1]) < 0.05


@given(st.lists(st.integers(0, 1000), min_size=1, max_size=9).filter(any), st.integers(0, 10**12))
def test_one_more_draw_takes_none_from_any_source(weights, total):
    before, after = map(
        Mixture(np.array(weights), np.zeros(len(weights))).counts, (total, total + 1)
    )
    assert before.sum() == total and sorted(after - before) == [0] * (len(weights) - 1) + [1]
    assert np.abs(before - total * np.array(weights) / sum(weights)).max() <= len(weights) / 2


def test_the_order_is_pinned(lines):
    """Checkpoints depend on these values. If they must change, so must `state.VERSION`."""
    corpus = lines(a=list("abcdefg"), b=["h", "ii", "jjj"])
    (loader,) = ranks(corpus, batch_size=10, seed=1)
    assert steps([loader], 2) == [[5, 7, 3, 2, 1, 8, 6, 4, 9, 0], [0, 7, 4, 5, 2, 9, 6, 3, 8, 1]]
    assert steps(ranks(corpus, batch_size=6, weights={"a": 1, "b": 2}), 1) == [[7, 5, 8, 9, 1, 7]]
    assert steps(ranks(corpus, batch_size=4, by_length=True), 3) == [
        [2, 5],
        [9, 8, 4, 0],
        [7, 3, 1, 6],
    ]
    assert steps(ranks(corpus, batch_size=5, subset=0.5), 1) == [[5, 8, 1, 4, 9]]
    ramp = {0: {"a": 1}, 2: {"b": 1}}
    assert steps(ranks(corpus, batch_size=4, weights=ramp, infinite=True), 3) == [
        [5, 1, 2, 3],
        [6, 7, 4, 8],
        [9, 7, 9, 8],
    ]
    for lanes, expected in {1: [7, 5, 4, 6, 2, 3, 0, 1], 4: [7, 4, 2, 0, 5, 6, 3, 1]}.items():
        blocks = BlockShuffle(1, np.arange(0, 9, 2), np.full(4, 450), 900, lanes)
        assert blocks.windows(np.arange(8), False).tolist() == expected


@pytest.mark.parametrize("way", ONCE_EACH, ids=str)
def test_an_epoch_has_each_window_once_and_the_next_a_new_order(mixed, way):
    loaders = ranks(mixed, **way)
    planned = loaders[0].count_steps()
    first, second = list(epoch(loaders)), list(epoch(loaders))
    assert sorted(flat(first)) == sorted(flat(second)) == list(range(len(loaders[0].dataset)))
    assert (first == second) == ("shuffle" in way) == (flat(first) == sorted(flat(first)))
    assert len(first) == planned and ("max_tokens" in way or len(loaders[0]) == planned)
    assert ("shuffle" in way) or list(epoch(ranks(mixed, seed=1, **way))) not in (first, second)


@pytest.mark.parametrize("way", WAYS, ids=str)
def test_ranks_share_one_order_and_resume_anywhere_on_any_world_size(mixed, way):
    unbroken = steps(ranks(mixed, **way), 90)
    loaders, states = ranks(mixed, 4, **way), []
    while len(states) < 70:
        states += [] if states else [loaders[0].state_dict()]
        for step in islice(epoch(loaders), 70):
            assert step == unbroken[len(states) - 1]
            states.append(loaders[0].state_dict())
            assert states[-1] == loaders[3].state_dict()
            if len(states) == 70:
                break
    last_batches = [n for n in range(1, 70) if states[n]["epoch"] > states[n - 1]["epoch"]]
    for done in {0, 1, 7, 41, *last_batches}:
        resumed = ranks(mixed, 2, states[done], seed=99, **way)
        assert steps(resumed, 20) == unbroken[done : done + 20]
    traced = mixed.locate_step(states[7], 45)
    assert [(w.source, w.window) for w in flat(traced)] == names_of(mixed, unbroken[52])


@pytest.mark.parametrize("way", WAYS[2::3], ids=str)
def test_a_batch_holds_the_windows_that_it_names(mixed, way):
    dataset = mixed.dataset("train")
    for batch in islice(ranks(mixed, **way)[0], 30):
        for index, labels in zip(batch["index"], batch["labels"], strict=True):
            assert labels[labels != IGNORE].equal(dataset[index]["labels"])


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
@pytest.mark.parametrize("streaming", [False, True])
def test_twelve_windows_on_two_ranks_of_three_workers(lines, streaming):
    corpus, way = lines(text=list("abcdefghijkl")), {"batch_size": 2, "streaming": streaming}
    found = list(epoch(ranks(corpus, 2, num_workers=3, **way)))
    assert found == list(epoch(ranks(corpus, **way))) and sorted(flat(found)) == list(range(12))


@pytest.mark.filterwarnings("ignore:'pin_memory' argument")
@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_resume_with_persistent_workers_that_read_ahead(mixed, start):
    unbroken = steps(ranks(mixed, batch_size=50), 40)
    workers = {"num_workers": 1, "persistent_workers": True, "multiprocessing_context": start}
    (loader,) = ranks(mixed, batch_size=50, prefetch_factor=4, pin_memory=True, **workers)
    fresh = loader.state_dict()
    for done in (0, 3, len(loader)):
        loader.load_state_dict(fresh)
        assert steps([loader], done) == unbroken[:done]
        loader.load_state_dict(loader.state_dict())
        assert steps([loader], 20) == unbroken[done : done + 20]


@pytest.mark.parametrize("way", [{"batch_size": 4}, {"max_tokens": 8}])
def test_nine_windows_on_two_ranks_end_with_filler_that_has_no_target(lines, way):
    loaders = ranks(lines(text=list("abcdefghi")), 2, shuffle=False, **way)
    first, second = map(list, loaders)
    assert len(first) == len(second) == len(loaders[1]) == 3
    assert first[2]["index"].tolist() == [8] and second[2]["index"].tolist() == [-1]
    assert (second[2]["labels"] == IGNORE).all() and second[2]["attention_mask"].any()
    assert loaders[1].step_targets == 1


def test_evaluation_on_two_ranks_counts_each_example_once(lines):
    corpus = lines(text=["9", "1", "1"])
    total = count = 0
    loaders = ranks(corpus, 2, batch_size=2, view="shifted", shuffle=False)
    for batches in zip(*loaders, strict=True):
        for x, y, _ in batches:
            total += sum(int(corpus.tokenizer.decode([n])) for n in x[y != IGNORE].tolist())
        count += loaders[0].step_targets
    assert total / count == 11 / 3


@pytest.mark.parametrize("world_size", [1, 2, 3, 16])
def test_max_tokens_is_never_passed(mixed, world_size):
    loaders = ranks(mixed, world_size, max_tokens=150 * world_size, pad=8)
    batches = [list(loader) for loader in loaders]
    assert max(batch["input_ids"].numel() for batch in flat(batches)) <= 150
    assert len(set(map(len, batches))) == 1
    windows = torch.cat([batch["index"] for batch in flat(batches)])
    assert sorted(windows[windows >= 0].tolist()) == list(range(len(loaders[0].dataset)))


def test_batches_by_length_need_little_padding(mixed, monkeypatch):
    monkeypatch.undo()

    def padding(**options):
        masks = [batch["attention_mask"] for batch in mixed.loader("train", 8, **options)]
        return 1 - sum(map(torch.sum, masks)) / sum(map(torch.numel, masks))

    assert padding(by_length=True) < 0.03 and padding() > 0.3
    longest_first = [b["input_ids"].shape[1] for b in mixed.loader("valid", 8, by_length=True)]
    assert longest_first == sorted(longest_first, reverse=True)


@pytest.mark.parametrize("way", [{"batch_size": 12, "by_length": True}, {"batch_size": 12}])
def test_a_run_may_change_its_batch_size_twice_and_lose_nothing(mixed, way):
    seen, state = [], None
    for size, count in ((12, 2), (5, 3), (7, None)):
        loaders = ranks(mixed, state=state, **way | {"batch_size": size})
        taken = list(islice(epoch(loaders), count))
        assert max(map(len, taken)) == size
        seen, state = seen + flat(taken), loaders[0].state_dict()
    assert sorted(seen) == list(range(len(loaders[0].dataset)))


def test_set_epoch(mixed):
    loaders = ranks(mixed, batch_size=100, weights=WEIGHTS)
    epochs = [list(epoch(loaders)) for _ in range(4)]
    (loader,) = loaders = ranks(mixed, batch_size=100, weights=WEIGHTS)
    loader.set_epoch(2)
    assert steps(loaders, 1) == epochs[2][:1]
    state = loader.state_dict()
    loader.set_epoch(3)
    assert list(epoch(loaders)) == epochs[3] and loader.epoch == 4
    loader.sampler.set_epoch(1)
    assert list(epoch(loaders)) == epochs[1]
    at_the_end = loader.state_dict()

    loader.load_state_dict(state)
    loader.set_epoch(2)
    assert list(epoch(loaders)) == epochs[2][1:]
    loader.load_state_dict(at_the_end)
    loader.set_epoch(1)
    assert [list(epoch(loaders)), list(epoch(loaders))] == [[], epochs[2]]


def test_an_infinite_loader_runs_the_epochs_together_in_full_batches(lines):
    corpus = lines(a=list("abc"), b=list("de"))
    finite, loaders = ranks(corpus, batch_size=3), ranks(corpus, batch_size=3, infinite=True)
    found = steps(loaders, 2) + steps(loaders, 3)
    assert flat(found) == flat(steps(finite, 6)) and set(map(len, found)) == {3}
    with pytest.raises(TypeError, match="no length"):
        len(loaders[0])


def test_resume_does_no_more_work_after_a_trillion_windows(mixed, monkeypatch):
    way, consecutive, draws = {"batch_size": 4, "weights": WEIGHTS}, Draws.consecutive, []

    def counted(cursors, counts):
        draws.append(counts.sum())
        return consecutive(cursors, counts)

    def draws_to_resume(epoch):
        (loader,) = ranks(mixed, streaming=True, **way)
        loader.set_epoch(epoch)
        first, state = steps([loader], 1), loader.state_dict()
        assert len(json.dumps(state)) < 2000
        loader.set_epoch(epoch)
        unbroken = steps([loader], 4)
        draws.clear()
        assert first + steps(ranks(mixed, 2, state, streaming=True, **way), 3) == unbroken
        return sum(draws)

    monkeypatch.setattr(Draws, "consecutive", counted)
    assert 0 < draws_to_resume(10**10) < 1.5 * draws_to_resume(1)


def test_replacement_repeats_some_windows_and_misses_others(mixed):
    windows = flat(epoch(ranks(mixed, batch_size=50, replacement=True)))
    assert 0.55 < len(set(windows)) / len(windows) < 0.72  # 1 - 1/e


def test_equal_weights_repeat_only_train(project):
    for name, count in (("nine", 9), ("three", 3)):
        for split in ("train", "valid"):
            project.write(f"{name}/{split}.jsonl", [f"{name}{split}{n}" for n in range(count)])
        files = {"train": "train.jsonl", "valid": "valid.jsonl"}
        project.set(sources={name: {"path": f"data/raw/{name}", "files": files}})
    project.build(vocab={"type": "byte"}, window={"mode": "single"}, split={"test": 0})
    corpus, way = Corpus(project.export), {"batch_size": 4, "weights": {"nine": 1, "three": 1}}
    train = Counter(flat(epoch(ranks(corpus, **way))))
    assert [train[n] for n in (9, 10, 11)] == [2, 2, 2] and len(train) == 9
    assert flat(epoch(ranks(corpus, split="valid", **way))) == list(range(12))


def test_extreme_weights_are_met_and_repeats_are_reported(lines):
    corpus = lines(rare=list("abcde"), often=list("fg"))
    (loader,) = ranks(
        corpus, batch_size=500, weights={"rare": 0.001, "often": 0.999}, infinite=True
    )
    rare = [window for window in flat(steps([loader], 8)) if window >= 2]
    assert len(rare) == len(set(rare)) == 4
    assert loader.mixture() == {
        "rare": {"windows": 4, "share": 0.001, "token_share": 0.001, "epochs": 0.8},
        "often": {"windows": 3996, "share": 0.999, "token_share": 0.999, "epochs": 1998},
    }


def test_weights_as_shares_of_tokens(lines):
    corpus = lines(long=["abcdefg"] * 20, short=["a"] * 30)
    loader = corpus.loader("train", 50, weights={"long": 1, "short": 1}, weigh_by="tokens")
    (batch,) = loader
    assert Counter(batch["attention_mask"].sum(1).tolist()) == {8: 10, 2: 40}
    assert loader.mixture()["long"]["token_share"] == 0.5


@pytest.mark.parametrize("way", [{}, {"streaming": True}, {"by_length": True}], ids=str)
def test_weights_may_change_and_nothing_repeats(mixed, way):
    seen, state = [], None
    for weights in ({"big": 1, "mid": 1}, {"big": 9, "mid": 0}, {"big": 3, "mid": 1}):
        loaders = ranks(mixed, state=state, batch_size=4, weights=weights, **way)
        seen += flat(steps(loaders, 10))
        state = loaders[0].state_dict()
    assert len(seen) == len(set(seen)) == 120
    counts = Counter(name for name, _ in names_of(mixed, seen))
    assert counts == {name: got["windows"] for name, got in loaders[0].mixture().items()}
    assert "by_length" in way or counts == {"big": 20 + 40 + 30, "mid": 20 + 10}


def test_a_source_may_be_added_or_left_out_for_a_while(lines):
    def letters(loader, count=None):
        return "".join(
            corpus.tokenizer.decode(b["labels"][0].tolist()) for b in islice(loader, count)
        )

    corpus = lines(old=list("abcdefgh"))
    loader = corpus.loader("train")
    seen, state = letters(loader, 3), loader.state_dict()

    corpus = lines(new=list("XYZ"))
    for source, count in ((None, 2), ("new", 1), (None, None)):
        loader = corpus.loader("train", source=source)
        loader.load_state_dict(state)
        seen, state = seen + letters(loader, count), loader.state_dict()
    assert sorted(seen) == sorted(letters(loader)) == list("XYZabcdefgh")
    assert loader.epoch == 2


def test_a_pool_is_finished_rightly_when_a_source_comes_back(mixed):
    seen, state = [], None
    for sources, count in ((["small"], 2), (["big"], 3), (["big", "small"], None)):
        by_length = sources != ["small"]
        loaders = ranks(mixed, state=state, batch_size=4, source=sources, by_length=by_length)
        sizes = [(name, len(mixed.dataset("train", source=name))) for name in sources]
        names = [(name, n) for name, size in sizes for n in range(size)]
        seen += [names[window] for window in flat(islice(epoch(loaders), count))]
        state = loaders[0].state_dict()
    assert sorted(seen) == names


def test_held_out_batches_by_tokens_have_a_length_however_many_pools(mixed):
    loader = mixed.loader("valid", max_tokens=100)
    assert len(loader.dataset) > 64 and len(loader) == sum(1 for _ in loader)


def test_a_state_is_refused_where_it_would_mean_other_windows(lines, text):
    corpus = lines(text=["abc", "def"])
    state = corpus.loader("train").state_dict()
    for loader, saved, reason in [
        (corpus.loader("train", streaming=True), state, "streaming=False"),
        (corpus.loader("train", subset=0.5), state, "subset=1"),
        (corpus.loader("train", view="shifted"), state, "view='causal'"),
        (corpus.loader("train"), state | {"version": 4}, "version 4"),
        (corpus.loader("train"), {"model": 1}, "not what `loader.state_dict"),
        (text.loader("train"), state, "another tokenizer"),
        (lines(text=["abc", "dex"]).loader("train"), state, "source 'text' has changed"),
    ]:
        with pytest.raises(ResumeError, match=reason):
            loader.load_state_dict(saved)


def test_adding_a_source_leaves_none_out_that_the_epoch_has_not_reached(project):
    def loader():
        project.build(
            vocab={"type": "byte"}, window={"mode": "single"}, split={"valid": 0, "test": 0}
        )
        return Corpus(project.export).loader("train", 2, shuffle=False, index=True)

    project.source("a.jsonl", list("abcd")).source("b.jsonl", list("ef"))
    before = loader()
    list(before)
    next(iter(before))
    project.source("c.jsonl", list("gh"))
    after = loader()
    after.load_state_dict(before.state_dict())
    assert [n for batch in after for n in batch["index"].tolist()] == [2, 3, 4, 5, 6, 7]


@pytest.mark.parametrize("options", [{}, {"num_workers": 1, "persistent_workers": True}])
def test_a_look_at_a_loader_during_its_epoch_stops_that_epoch(mixed, options):
    loader = mixed.loader("train", 16, **options)
    with pytest.raises(LoaderError, match="open a second loader"):
        for _ in loader:
            next(iter(loader))


@pytest.mark.parametrize("move", ["load_state_dict", "set_epoch"])
def test_a_move_ends_the_iteration_under_way_and_holds_for_the_next(mixed, move):
    loader = mixed.loader("train", 16, index=True, infinite=True)
    where, batches = loader.state_dict() if move == "load_state_dict" else 0, iter(loader)
    first, _ = next(batches), next(batches)
    getattr(loader, move)(where)
    with pytest.raises(LoaderError, match="go on with a new iteration"):
        next(batches)
    assert next(iter(loader))["index"].tolist() == first["index"].tolist()


def test_a_move_in_an_epochs_last_step_is_no_error(mixed):
    loader = mixed.loader("train", 100)
    for step, _ in enumerate(loader, 1):
        if step == len(loader):
            loader.set_epoch(5)
    assert loader.epoch == 5


def test_a_loader_from_before_the_process_group_is_refused(mixed, monkeypatch):
    early, alone = mixed.loader("train"), mixed.loader("train", world_size=1)
    monkeypatch.setattr("torch.distributed.is_initialized", lambda: True)
    monkeypatch.setattr("torch.distributed.get_world_size", lambda: 2)
    assert next(iter(alone))
    with pytest.raises(LoaderError, match="all ranks would get the same"):
        next(iter(early))


@pytest.mark.parametrize("workers", [0, 1])
def test_iterations_over_valid_may_take_turns(mixed, workers):
    loader = mixed.loader("valid", 16, index=True, num_workers=workers)
    whole = [(batch["index"].tolist(), loader.step_targets) for batch in loader]
    found = []
    for batch in loader:
        found.append((batch["index"].tolist(), loader.step_targets))
        assert len(list(loader)) == len(whole)
    assert found == whole


@pytest.mark.parametrize("way", WAYS, ids=str)
def test_skip_goes_on_as_if_the_steps_were_taken(mixed, way):
    unbroken = steps(ranks(mixed, **way), 130)
    for before, skipped in [(0, 0), (0, 1), (0, 28), (3, 7), (3, 100), (27, 2)]:
        (loader,) = ranks(mixed, **way)
        batches = (batch["index"].tolist() for _ in range(9) for batch in loader)
        assert list(islice(batches, before)) == unbroken[:before]
        loader.skip(skipped)
        assert loader.step == before + skipped
        assert list(islice(batches, 20)) == unbroken[before + skipped :][:20]


@pytest.mark.parametrize("way", [{}, {"by_length": True}, {"drop_last": True}], ids=str)
def test_a_trillion_steps_are_skipped_at_once_and_set_epoch_keeps_the_place(mixed, way):
    (loader,), (other,) = (ranks(mixed, batch_size=7, weights=WEIGHTS, **way) for _ in "ab")
    loader.skip(10**12 + 3)
    loader.set_epoch(loader.epoch)
    other.set_epoch(loader.epoch)
    other.skip(loader.step - other.step)
    assert loader.step == 10**12 + 3
    assert steps([loader], 2) == steps([other], 2)


@pytest.mark.parametrize("set_epoch", [False, True])
@pytest.mark.parametrize("weights", [None, SCHEDULE])
def test_a_run_whose_epochs_are_cut_short_resumes_as_it_was(mixed, weights, set_epoch):
    def run(first, stop, state=None):
        (loader,), seen = ranks(mixed, state=state, batch_size=12, weights=weights), []
        for number in range(first, stop):
            if set_epoch:
                loader.set_epoch(number)
            seen += [batch["index"].tolist() for batch in islice(loader, 10)]
        assert loader.step == len(seen) + (state["step"] if state else 0)
        return seen, loader.state_dict()

    unbroken, _ = run(0, 6)
    for stop in (1, 3):
        seen, state = run(0, stop)
        assert seen + run(stop, 6, state)[0] == unbroken
    if weights and set_epoch:  # the schedule goes by the steps that were taken
        assert {name for name, _ in names_of(mixed, unbroken[50])} == {"big"}


def test_a_look_at_one_batch_after_a_resume_loses_no_other(mixed):
    unbroken = list(epoch(ranks(mixed, batch_size=12)))
    (loader,) = ranks(mixed, batch_size=12)
    steps([loader], 5)
    (resumed,) = ranks(mixed, state=loader.state_dict(), batch_size=12)
    assert next(iter(resumed))["index"].tolist() == unbroken[5]
    assert list(epoch([resumed])) == unbroken[6:]


def test_an_evaluation_that_was_cut_short_starts_again(mixed):
    (loader,) = ranks(mixed, split="valid", batch_size=12)
    assert steps([loader], 2) == steps([loader], 2) == list(epoch([loader]))[:2]


def test_drop_last_goes_on_to_the_next_epoch_if_a_resume_leaves_no_full_step(mixed):
    (loader,) = ranks(mixed, batch_size=300)
    steps([loader], 1)
    (resumed,) = ranks(mixed, state=loader.state_dict(), batch_size=100, drop_last=True)
    assert resumed.epoch == 1 and len(list(resumed)) == 3


@pytest.mark.filterwarnings("ignore:torch.distributed is", "ignore:Detected an existing")
@pytest.mark.parametrize("way", [{}, {"by_length": True}, {"max_tokens": 400}], ids=str)
def test_a_state_survives_torchs_distributed_checkpoint(mixed, tmp_path, way):
    import torch.distributed.checkpoint as checkpoint

    def through_a_checkpoint(loader, **options):
        (fresh,) = ranks(mixed, **options)
        checkpoint.save({"data": loader}, checkpoint_id=tmp_path)
        checkpoint.load({"data": fresh}, checkpoint_id=tmp_path)
        return fresh

    def through_json(loader, **options):
        return ranks(mixed, state=loader.state_dict(), **options)[0]

    def run(resume):
        size = way if "max_tokens" in way else way | {"batch_size": 12}
        (loader,) = ranks(mixed, batch_size=5)
        seen = steps([loader], 4)
        for options in ({"source": "big"}, {"weights": WEIGHTS}, {"weights": WEIGHTS}):
            loader = resume(loader, **size, **options)
            seen += steps([loader], 3)
        return seen, loader.state_dict()

    assert run(through_a_checkpoint) == run(through_json)


@pytest.mark.parametrize(("left", "looks"), [(10, 1), (10, 2), (1, 1)])
def test_a_look_after_a_resume_does_not_make_set_epoch_replay(mixed, left, looks):
    (loader,) = ranks(mixed, batch_size=8)
    loader.skip(len(loader) - left)
    (resumed,) = ranks(mixed, state=loader.state_dict(), batch_size=8)
    for _ in range(looks):
        next(iter(resumed))
    resumed.set_epoch(0)
    assert list(epoch([resumed])) == list(epoch([loader]))
