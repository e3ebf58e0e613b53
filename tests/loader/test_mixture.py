"""Weights that change, by a schedule or by `set_weights`; subsets; and mixtures as datasets."""

from collections import Counter
from fractions import Fraction
from itertools import islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.loader.runs import epoch, flat, names_of, ranks, steps
from tokenmill.loader import Corpus, OptionError, ResumeError
from tokenmill.loader.order.mixture import Mixture

pytestmark = pytest.mark.usefixtures("small_blocks")

NAMES = ["big", "mid", "small"]
WEIGHTS = st.dictionaries(st.sampled_from(NAMES), st.sampled_from([0, 0.003, 0.3, 1, 7]))
WEIGHTS = WEIGHTS.filter(lambda weights: any(weights.values()))


def shares(weights):
    return np.array([weights.get(name, 0) for name in NAMES]) / sum(weights.values())


def counts(loader):
    return np.array([loader.mixture().get(name, {"windows": 0})["windows"] for name in NAMES])


@given(st.lists(st.integers(0, 9), min_size=1, max_size=5).filter(any), st.integers(0, 60))
def test_draws_come_as_a_naive_loop_deals_them(weights, low):
    made, expected = [0] * len(weights), []
    for _ in range(low + 30):
        due = [(Fraction(2 * made[n] + 1, w), n) for n, w in enumerate(weights) if w]
        expected.append((source := min(due)[1], made[source]))
        made[source] += 1
    draws = Mixture(np.array(weights), np.zeros(len(weights))).draws(low, low + 30)
    assert list(zip(*draws, strict=True)) == expected[low:]


@given(st.dictionaries(st.integers(0, 40), WEIGHTS, min_size=1, max_size=4), st.integers(1, 50))
def test_each_step_of_a_schedule_has_its_shares(mixed, schedule, rows):
    loader = mixed.loader("train", rows, weights=schedule, infinite=True, index=True)
    table, owed = np.array([shares(schedule[step]) for step in sorted(schedule)]), np.zeros(3)
    split, seen = loader.dataset.view.split, Counter()
    for step, batch in enumerate(islice(loader, 45)):
        owed += [rows * np.interp(step, sorted(schedule), column) for column in table.T]
        seen.update(list(split.sources)[n] for n in split.source_of(batch["index"].numpy()))
        assert np.abs([seen[name] for name in NAMES] - owed).max() <= 1.5
    assert counts(loader).tolist() == [seen[name] for name in NAMES]


def test_a_schedule_changes_at_its_step_after_short_steps_and_a_new_batch_size(mixed):
    schedule = {0: {"big": 1, "mid": 0}, 19: {"big": 1}, 20: {"mid": 1}}
    loaders = ranks(mixed, batch_size=100, weights=schedule)
    seen = steps(loaders, 9)
    seen += steps(ranks(mixed, 2, loaders[0].state_dict(), batch_size=70, weights=schedule), 14)
    sources = [{name for name, _ in names_of(mixed, step)} for step in seen]
    assert sources == [{"big"}] * 20 + [{"mid"}] * 3


@given(st.lists(WEIGHTS, min_size=1, max_size=40), st.integers(1, 6))
def test_shares_stay_exact_under_any_changes(mixed, changes, rows):
    loader = mixed.loader("train", rows, weights=dict.fromkeys(NAMES, 1), infinite=True)
    batches, owed = iter(loader), np.zeros(3)
    for weights in changes:
        loader.set_weights(weights)
        next(batches)
        owed += rows * shares(weights)
        assert np.abs(counts(loader) - owed).max() <= 1.5


@pytest.mark.parametrize("by_resume", [False, True])
def test_small_sources_get_their_due_under_weights_that_are_nudged_at_every_step(mixed, by_resume):
    (loader,), owed = ranks(mixed, batch_size=4, infinite=True), np.zeros(3)
    for step in range(200):
        weights = {"big": 1, "mid": 0.05 + step / 10**4, "small": 0.03 - step / 10**5}
        if by_resume:
            (loader,) = ranks(
                mixed, 1, loader.state_dict(), batch_size=4, infinite=True, weights=weights
            )
        else:
            loader.set_weights(weights)
        steps([loader], 1)
        owed += 4 * shares(weights)
    assert owed.min() > 20 and np.abs(counts(loader) - owed).max() <= 1


CHANGES = {2: {"mid": 1, "small": 1}, 3: {"big": 3, "mid": 1}, 7: {0: {"big": 1}, 14: {"mid": 1}}}


def steered(loaders, stop):
    """A training loop with the changes above. Gives its steps, and the state before each."""
    seen, states = [], []
    while loaders[0].step < stop:
        for step in epoch(loaders):
            for loader in loaders:
                if loader.step in CHANGES:
                    loader.set_weights(CHANGES[loader.step])
            seen.append(step)
            states.append(loaders[0].state_dict())
            if loaders[0].step == stop:
                break
    return seen, states


@pytest.mark.parametrize("way", [{}, {"streaming": True}, {"by_length": True}, {"infinite": True}], ids=str)  # fmt: skip
def test_set_weights_gives_one_order_on_any_ranks_and_workers_and_after_a_resume(mixed, way):
    way = way | {"batch_size": 40}
    unbroken, states = steered(ranks(mixed, **way), 20)
    assert {name for name, _ in names_of(mixed, unbroken[-1])} == {"mid"}
    assert steered(ranks(mixed, 2, num_workers=1, prefetch_factor=4, **way), 20)[0] == unbroken
    for done in (1, 2, 3, 7, 9):
        assert steered(ranks(mixed, 4, states[done - 1], **way), 20)[0] == unbroken[done:]
    with pytest.warns(UserWarning, match="cannot know of a call after it was saved"):
        traced = mixed.locate_step(states[7], 5)
    assert [(at.source, at.window) for at in flat(traced)] == names_of(mixed, unbroken[13])


def test_a_resume_with_other_weights_replaces_those_that_were_set(mixed):
    loader = mixed.loader("train", 8, weights=dict.fromkeys(NAMES, 1))
    loader.set_weights({"big": 1})
    weights = {"big": 0, "mid": 1, "small": 0}
    (step,) = steps(ranks(mixed, state=loader.state_dict(), batch_size=8, weights=weights), 1)
    assert {name for name, _ in names_of(mixed, step)} == {"mid"}


def test_set_weights_is_refused_for_what_the_loader_does_not_mix(mixed):
    with pytest.raises(OptionError, match="only train is mixed"):
        mixed.loader("valid").set_weights({"big": 1})
    with pytest.raises(OptionError, match="choose from 'big'"):
        mixed.loader("train", source="big").set_weights({"mid": 1})


def test_subsets_are_seeded_nested_and_spread_over_each_source(mixed):
    def chosen(subset, **options):
        loaders = ranks(mixed, batch_size=50, subset=subset, **options)
        first, second = flat(epoch(loaders)), flat(epoch(loaders))
        assert sorted(first) == sorted(set(second))
        return set(first)

    sizes = Counter(name for name, _ in names_of(mixed, chosen(1)))
    smaller = set()
    for subset in (0.001, 0.05, 0.1, 0.5, 0.99):
        windows = chosen(subset)
        assert windows > smaller and windows != chosen(subset, seed=1)
        assert windows == chosen(subset, streaming=True) == chosen(subset, shuffle=False)
        found = Counter(name for name, _ in names_of(mixed, windows))
        assert found == {name: max(round(subset * size), 1) for name, size in sizes.items()}
        dataset = mixed.dataset("train", subset=subset, index=True)
        assert sorted(int(example["index"]) for example in dataset) == sorted(windows)
        smaller = windows
    assert {5 * n // sizes["big"] for n in chosen(0.05, source="big")} == {0, 1, 2, 3, 4}


def test_a_dataset_with_weights_is_the_loaders_order_until_each_window_has_come(mixed):
    weights = {"big": 1, "mid": 0, "small": 3}
    dataset = mixed.dataset("train", weights=weights, seed=2, index=True)
    found = [int(example["index"]) for example in dataset]
    loaders = ranks(mixed, batch_size=len(found), weights=weights, seed=2, infinite=True)
    assert [found] == steps(loaders, 1)
    everything = len(mixed.dataset("train", source=["big", "small"]))
    assert len(set(found)) == everything > len(set(found[:-1]))
    with pytest.raises(OptionError, match="no steps"):
        mixed.dataset("train", weights={0: weights, 1: weights})


def test_weights_that_leave_a_held_out_split_with_no_source_are_refused(project):
    project.source("a.jsonl", ["one"], files={"train": "*"})
    project.source("b.jsonl", ["two"], files={"test": "*"})
    corpus = Corpus(project.build(vocab={"type": "byte"}, split={"valid": 0, "test": 0}).export)
    with pytest.raises(OptionError, match="no source in weights has a test split; add one of b"):
        corpus.loader("test", weights={"a": 1})


@pytest.mark.parametrize("batch_size", [8, 4])
def test_a_schedule_keeps_its_step_after_a_change_inside_a_pool(mixed, batch_size):
    schedule = {0: {"big": 1}, 29: {"big": 1}, 30: {"mid": 1}}
    way = {"weights": schedule, "by_length": True, "infinite": True}
    (loader,) = ranks(mixed, batch_size=8, **way)
    loader.skip(2)
    (loader,) = ranks(mixed, state=loader.state_dict(), batch_size=batch_size, **way)
    loader.set_weights(schedule)
    loader.skip(100)
    assert loader.mixture()["big"]["windows"] == 2 * 8 + 28 * batch_size


def test_a_schedule_may_be_set_in_the_last_pool_of_an_epoch_that_drops_rows(mixed):
    schedule = {0: {"big": 9, "mid": 1}, 900: {"big": 1, "mid": 9}}
    (loader,) = ranks(mixed, batch_size=7, weights=schedule, by_length=True, drop_last=True)
    loader.skip(len(loader) - 1)
    loader.set_weights(schedule)
    assert {len(step) for step in steps([loader], 20)} == {7}


def test_weights_that_were_set_are_not_dropped_when_the_sources_change(mixed):
    loader = mixed.loader("train", 8, source=["big", "mid"])
    loader.set_weights({"big": 1, "mid": 9})
    with pytest.raises(ResumeError, match="give it `weights`"):
        mixed.loader("train", 8).load_state_dict(loader.state_dict())
