"""Text that is cut anew into windows that share no token, for the views that hide parts of it."""

import numpy as np

from tokenmill.arrays import Array
from tokenmill.loader.storage.resized import ResizedIndex, Sequences
from tokenmill.windows import Extent


class RecutIndex(ResizedIndex):
    """A window has `context_length` tokens, and not one more. Each token is in exactly one."""

    def _stride_of(self, source: str) -> int:
        return self.context_length

    def _count_windows(self, name: str, sequences: Sequences) -> Array:
        # The export has no window for a sequence of one token.
        return np.where(sequences.sizes > 1, -(-sequences.sizes // self.context_length), 0)

    def extents(self, indices: Array) -> tuple[Array, Extent]:
        sequence, extent = super().extents(indices)
        return sequence, extent._replace(length=np.minimum(extent.length, self.context_length))
