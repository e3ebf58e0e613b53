"""A row's seed depends on the run's seed, the pass and the window, and on nothing else."""

from itertools import islice

import pytest
import torch


def add_noise(batch):
    rows = [torch.Generator().manual_seed(seed) for seed in batch.pop("seeds").tolist()]
    return batch | {"noise": [torch.rand(3, generator=row, dtype=torch.float64) for row in rows]}


@pytest.fixture
def noise(mixed):
    """Each window's numbers in each epoch, in the order in which the ranks together get them."""

    def draw(batch_size, world_size=1, state=None, **options):
        loaders = [
            mixed.loader("train", batch_size, source="small", index=True, seeds=True, transform=add_noise, infinite=True, rank=rank, world_size=world_size, **options)
            for rank in range(world_size)
        ]  # fmt: skip
        for loader in loaders if state else []:
            loader.load_state_dict(state)
        found = {}
        for batches in islice(zip(*loaders, strict=True), 150 // batch_size):
            for batch in batches:
                for index, numbers in zip(batch["index"], batch["noise"], strict=True):
                    found.setdefault(int(index), []).append(tuple(numbers.tolist()))
        return {index: epochs[:2] for index, epochs in found.items()}

    return draw


@pytest.mark.parametrize(
    "options",
    [{"world_size": 3}, {"num_workers": 1}, {"shuffle": False}, {"by_length": True}, {"streaming": True}],
    ids=str,
)  # fmt: skip
def test_the_numbers_are_the_same_however_the_windows_are_batched(noise, options):
    found = noise(7, **options)
    found.pop(-1, None)  # filler
    assert found == noise(5)


def test_each_window_epoch_and_seed_has_numbers_of_its_own(noise):
    rows = [row for seed in (0, 1) for epochs in noise(5, seed=seed).values() for row in epochs]
    numbers = [number for row in rows for number in row]
    assert len(set(numbers)) == len(numbers) > 200
    assert 0 <= min(numbers) < 0.05 and 0.95 < max(numbers) < 1


def test_a_resumed_run_takes_the_seed_of_its_state(noise, mixed):
    state = mixed.loader("train", source="small", seed=3).state_dict()
    assert noise(5, state=state, num_workers=1) == noise(5, seed=3)


def test_a_window_that_is_drawn_again_in_one_pass_gets_other_numbers(noise):
    assert all(len(set(rows)) == len(rows) for rows in noise(5, replacement=True).values())
