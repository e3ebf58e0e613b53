"""What `causal` and `shifted` share: the tokens are their own labels, and a row may be packed."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tokenmill.arrays import Array
from tokenmill.format import IGNORE, Source
from tokenmill.loader.errors import OptionError
from tokenmill.loader.storage.store import OPENS, OPENS_PACKED, UNSCORED, Windows
from tokenmill.loader.views.padding import Padded, masked_fill, take_runs
from tokenmill.loader.views.view import Columns, View


@dataclass(kw_only=True)
class DecoderView(View):
    keep_apart: bool | None = None
    cu_seqlens: bool | None = None

    def settle_options(self) -> None:
        super().settle_options()
        self.opening = OPENS if self.keep_apart else OPENS_PACKED  # the flag of a document's start
        if self.keep_apart is None:  # prompts are never packed
            packed = any(source.mode == "pack" for source in self.sources)
            self.keep_apart = packed and self.split.name != "predict"
        if self.cu_seqlens and not self.keep_apart:
            raise OptionError("cu_seqlens marks the borders of documents; set keep_apart=True too")

    def refusal(self, source: Source) -> str | None:
        longest = source.splits[self.split.name].longest
        if source.kind == "pair" and longest > self.context_length:
            return (
                f"its longest pair has {longest:,} tokens in all, and the context holds "
                f"{self.context_length:,}; use view='seq2seq' on it alone, or raise "
                "window.context_length"
            )
        return None

    @property
    def keeps_apart(self) -> bool:
        return bool(self.keep_apart)

    @property
    def needs_flags(self) -> bool:
        all_scored = all(s.kind == "text" and s.mode != "pack" for s in self.sources)
        return super().needs_flags or self.keeps_apart or not all_scored

    def _unscored(self, flags: Array, origin: Array, width: int) -> Array:
        return take_runs(flags, origin, width) & (UNSCORED | self.opening) > 0

    def target_mask(self, windows: Windows) -> Array:
        mask = super().target_mask(windows)
        if windows.flags is None:
            return mask
        origin = windows.spans["start"] - windows.spans["padding"]
        return mask & ~self._unscored(windows.flags, origin, mask.shape[1])

    def masked_labels(self, rows: Padded, labels: Array) -> Array:
        """Put IGNORE wherever a label is no target."""
        layout = rows.labels
        ignored = layout.outside(layout.first_label)
        if rows.flags is not None:
            unscored = self._unscored(rows.flags, layout.origin + self.shift, layout.width)
            ignored = unscored if ignored is None else unscored | ignored
        return masked_fill(labels, ignored, IGNORE)

    def restarting_positions(self, rows: Padded) -> Array:
        """Positions that restart at each document. A row's padding counts as one more."""
        assert rows.flags is not None
        layout, count, width = rows.inputs, len(rows.inputs.stop), rows.inputs.width
        row_starts = np.arange(count) * width  # all places here are in the flattened batch
        first, stop = row_starts + layout.start, row_starts + layout.stop
        opens = np.flatnonzero(layout.take(rows.flags) & self.opening > 0)
        opens = opens[(opens > first[opens // width]) & (opens < stop[opens // width])]
        starts = np.sort(np.concatenate([opens, first, stop, [0]]))
        own_start = np.repeat(starts, np.diff(starts, append=count * width))
        return np.subtract(np.arange(count * width), own_start, out=own_start).reshape(count, width)

    def batch_columns(self, columns: Columns) -> dict[str, Any]:
        if not self.cu_seqlens:
            return {}
        positions = columns["position_ids"]
        borders = np.append(np.flatnonzero(positions == 0), positions.size).astype(np.int32)
        longest = int(np.diff(borders).max())
        return {
            "cu_seq_lens_q": borders,
            "cu_seq_lens_k": borders,
            "max_length_q": longest,
            "max_length_k": longest,
        }
