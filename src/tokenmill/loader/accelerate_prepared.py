"""The adapter for accelerate, which is imported only once `accelerator.prepare` gets a loader."""

from collections.abc import Callable
from functools import partial
from typing import Any

from tokenmill.loader.errors import OptionError
from tokenmill.loader.sampler import StepSampler


class AcceleratePrepared:
    """Makes `prepare` return the loader itself.

    It would otherwise make a new DataLoader, and divide each rank's batches among the ranks again.
    """

    sampler: StepSampler
    move: Callable[[Any], Any] | None = None  # takes a batch to accelerate's device
    use_stateful_dataloader = True  # so `save_state` and `load_state` include the loader's state

    @property
    def _is_accelerate_prepared(self) -> bool:
        return True

    @_is_accelerate_prepared.setter
    def _is_accelerate_prepared(self, _: bool) -> None:
        """`prepare` sets this on all that it returns."""
        from accelerate.state import AcceleratorState
        from accelerate.utils import send_to_device

        state = AcceleratorState()
        config = getattr(state, "parallelism_config", None)
        ranks = config.data_parallel_size if config else state.num_processes
        if self.sampler.num_replicas != ranks:
            raise OptionError(
                f"accelerate has {ranks} data-parallel ranks, and the loader's world_size is "
                f"{self.sampler.num_replicas}; make the loader after the Accelerator, and under "
                "tensor or context parallelism give it the data-parallel rank and world_size"
            )
        self.move = partial(send_to_device, device=state.device)
