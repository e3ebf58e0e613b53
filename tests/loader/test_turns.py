"""The lanes of a streamed mixture take turns, and no change of the run repeats or loses a window."""

from collections import Counter, deque
from itertools import islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from project import NO_HOLDOUT, prose

from tests.loader.runs import flat, ranks, steps
from tokenmill.loader import Corpus
from tokenmill.loader.order.mixture import Draws, Mixture
from tokenmill.loader.order.order import Order, Origin
from tokenmill.loader.order.turns import Turns, lane_table

SOURCES = ["a", "b", "c"]
WEIGHTS = st.lists(st.sampled_from([0, 0.01, 1, 2, 7]), min_size=3, max_size=3).filter(any)


@pytest.fixture(scope="module")
def corpus(new_project):
    """Sources of about 1,300, 650 and 130 windows."""
    project = new_project()
    for seed, (name, count) in enumerate(zip(SOURCES, [140, 70, 14], strict=True)):
        project.source(f"{name}.jsonl", prose(count, seed=seed), shard_bytes=9000)
    project.build(vocab={"type": "byte"}, window={"context_length": 16}, split=NO_HOLDOUT)
    return Corpus(project.export)


@pytest.fixture(autouse=True)
def small_sizes(monkeypatch):
    monkeypatch.setattr("tokenmill.loader.storage.split.SHUFFLE_BLOCK_TOKENS", 9000)
    monkeypatch.setattr("tokenmill.loader.order.plan.POOL_WINDOWS", 32)
    monkeypatch.setattr("tokenmill.loader.order.plan.POOL_STEPS", 2)
    monkeypatch.setattr("tokenmill.loader.order.pieces.TILE_WINDOWS", 4)
    monkeypatch.setattr("tokenmill.loader.order.plan.DRAW_WINDOWS", 200)
    monkeypatch.setattr("tokenmill.loader.chunks.CHUNK_WINDOWS", 50)


@given(WEIGHTS, st.sampled_from([2, 8, 64]), st.integers(0, 900))
def test_draws_come_as_from_a_queue_for_each_lane(weights, lanes, low):
    order = Order(Origin.of_new_run(3), Mixture(np.array(weights, float), np.zeros(3)))
    queues, table = [deque() for _ in range(lanes)], lane_table(3, lanes)
    for source, cursor in np.transpose(order.draws(0, 2000)).tolist():
        queues[table[source, cursor % lanes]].append((source, cursor))
    expected = [queues[position % lanes].popleft() for position in range(low + 100)]

    turns = Turns(order, lanes, None)
    assert list(zip(*turns.draws(low, low + 100), strict=True)) == expected[low:]
    cursors, ahead = turns.made(low)
    made = Draws.consecutive(np.zeros(3, int), cursors).joined(ahead)
    assert sorted(zip(*made, strict=True)) == sorted(expected[:low])


@given(st.lists(st.tuples(WEIGHTS, st.integers(1, 3)), min_size=1, max_size=12))
def test_shares_stay_within_a_turn_of_the_lanes_and_no_pass_has_a_window_twice(corpus, changes):
    way = {"batch_size": 6, "streaming": True, "lanes": 8, "infinite": True}
    (loader,), earned, seen = ranks(corpus, **way), np.zeros(3), []
    for weights, count in changes:
        loader.set_weights(dict(zip(SOURCES, weights, strict=True)))
        resumed = ranks(corpus, 2, loader.state_dict(), **way)
        taken = steps([loader], count)
        assert steps(resumed, count) == taken
        seen, earned = seen + flat(taken), earned + 6 * count * np.array(weights) / sum(weights)

    split = loader.dataset.view.split
    sources = split.source_of(np.array(seen))
    counts = np.bincount(sources, minlength=3)
    assert counts.tolist() == [own["windows"] for own in loader.mixture().values()]
    assert np.abs(counts - earned).max() < 8
    for source in np.flatnonzero(counts < split.sizes - 16):
        assert len({*np.array(seen)[sources == source]}) == counts[source]


def test_a_source_whose_weight_is_0_stops_at_once(corpus):
    (loader,) = ranks(corpus, batch_size=16, streaming=True, lanes=16)
    steps([loader], 3)
    loader.set_weights({"b": 1, "c": 1})
    assert min(flat(steps([loader], 3))) >= loader.dataset.view.split.sizes[0]


def test_the_state_stays_small_under_weights_that_change_at_every_step(corpus):
    (loader,) = ranks(corpus, batch_size=5, streaming=True, lanes=16, infinite=True)
    sizes, rng = [], np.random.default_rng(0)
    for _ in islice(loader, 300):
        loader.set_weights(dict(zip(SOURCES, rng.random(3).tolist(), strict=True)))
        sizes.append(len(str(loader.state_dict())))
    assert max(sizes[200:]) < 1.2 * max(sizes[:100])


CHANGES = st.fixed_dictionaries(
    {"context_length": st.sampled_from([16, 16, 8, 2]), "batch_size": st.integers(1, 40)},
    optional={"weights": st.just({"a": 5, "b": 4, "c": 0.5}), "source": st.just(["a", "c"])},
)


@given(st.lists(st.tuples(CHANGES, st.integers(1, 3)), min_size=1, max_size=5), st.booleans())
def test_changes_of_length_weights_and_sources_repeat_and_skip_no_token(corpus, changes, by_length):
    def targets(batches):
        return Counter(id for _, y, _ in batches for id in y[y >= 0].tolist())

    way, seen, state = {"view": "shifted", "streaming": True, "lanes": 8}, Counter(), None
    first = {"batch_size": 20}, 2
    for options, count in [first, *changes]:
        options = {k: v for k, v in options.items() if k != "source" or "weights" not in options}
        (loader,) = ranks(corpus, state=state, **way, **options)
        seen += targets(islice(loader, count))
        state = loader.state_dict()
    for count in (1, None):  # the second time, perhaps from inside a pool
        (loader,) = ranks(corpus, state=state, batch_size=24, by_length=by_length, **way)
        seen += targets(islice(loader, count))
        state = loader.state_dict()
    assert loader.epoch == 1
    assert seen == targets(corpus.loader("train", 500, "shifted", index=True))


def test_a_pool_leaves_out_what_was_drawn_ahead_through_a_change_of_weights(corpus):
    way = {"batch_size": 4, "streaming": True, "lanes": 64}
    (loader,) = ranks(corpus, **way)
    seen = flat(steps([loader], 20))
    for _ in range(12):
        (loader,) = ranks(corpus, state=loader.state_dict(), by_length=True, **way)
        loader.set_weights({"a": 9, "b": 5, "c": 1})
        seen += flat(steps([loader], 3))
    assert len(set(seen)) == len(seen) == sum(s["windows"] for s in loader.mixture().values())


def test_the_draws_that_were_made_ahead_of_a_change_count_once(corpus):
    (loader,) = ranks(corpus, batch_size=64, streaming=True, lanes=64, infinite=True)
    earned = np.zeros(3)
    for weights, count in [([10, 10, 1], 3), ([1, 1, 30], 10**6)]:
        loader.set_weights(dict(zip(SOURCES, weights, strict=True)))
        loader.skip(count)
        earned += 64 * count * np.array(weights) / sum(weights)
    assert [own["windows"] for own in loader.mixture().values()] == pytest.approx(earned, abs=8)


@pytest.mark.parametrize("first", [1, 2, 3, 4])
def test_a_pool_stays_the_same_when_a_rare_source_becomes_common(corpus, first):
    way = {"batch_size": 4, "streaming": True, "lanes": 8}
    (loader,) = ranks(corpus, weights={"a": 1, "b": 1}, **way)
    seen = flat(steps([loader], first))
    rare = {"a": 1, "b": 1e-6}
    (loader,) = ranks(corpus, state=loader.state_dict(), weights=rare, by_length=True, **way)
    seen += flat(steps([loader], 3))
    loader.set_weights({"a": 1, "b": 1})
    seen += flat(steps([loader], 30))
    assert len(set(seen)) == len(seen)


def test_dropping_the_weights_at_the_end_of_a_pass_forgets_no_draw(corpus):
    way = {"batch_size": 8, "streaming": True, "lanes": 32}
    (loader,) = ranks(corpus, weights={"a": 1, "b": 1, "c": 2}, **way)
    loader.skip(loader.dataset.view.split.sizes[2] // 4 - 6)
    for _ in range(12):
        loader.skip(1)
        (resumed,) = ranks(corpus, state=loader.state_dict(), **way)
        assert resumed.mixture() == loader.mixture()
        resumed.skip(resumed.count_steps())
        assert {own["epochs"] for own in resumed.mixture().values()} <= {1, 2}
