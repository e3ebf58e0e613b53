"""Say what two exports do not tell about the moves between their splits."""

from collections.abc import Iterator

import numpy as np

from tokenmill.arrays import Array, mix
from tokenmill.errors import counted
from tokenmill.format import TRAIN
from tokenmill.inspect.changes.moves import HELD_OUT, Comparison, Side


def doubts(found: Comparison, removed: Array, added: Array, unit: str) -> Iterator[str]:
    """`removed` and `added` are masks of the old and of the new records."""
    yield from _unrecognised(found, removed, added, unit)
    for which, side in (("old", found.old), ("new", found.new)):
        if short := int(side.is_unsure.sum()):
            yield (
                f"Too short to follow one by one: {counted(short, unit)} of the {which} export, in "
                "documents that were edited or cut at other places. The percentages above include "
                "them, but the counts do not."
            )
        if blank := int((~side.has_text).sum()):
            yield (
                f"Not compared: {counted(blank, unit)} of the {which} export, with no text but "
                "special or unknown tokens."
            )


def _unrecognised(found: Comparison, removed: Array, added: Array, unit: str) -> Iterator[str]:
    """A record that has changed beyond recognition looks like one removed and one added."""
    # A further copy of a text that the other export has too is not in doubt.
    gone = removed & (found.new.splits[found.old.texts] == 0)
    come = added & (found.old.splits[found.new.texts] == 0)
    ways = {"into train": (HELD_OUT, [TRAIN]), "out of train": ([TRAIN], HELD_OUT)}
    limits, by_place = [], []
    for way, (old_splits, new_splits) in ways.items():
        before, after = _places(found.old, gone, old_splits), _places(found.new, come, new_splits)
        if most := min(len(before), len(after)):
            limits.append(f"{most:,} {way}")
            by_place.append(f"{np.isin(before, after).sum():,} {way}")
    if limits:
        yield (
            f"More {unit} may have moved: up to {' and '.join(limits)}. A text that is short or "
            "much changed is not recognised after an edit, so it counts as removed and added. "
            f"Going by file and line instead, {' and '.join(by_place)} moved in this way."
        )


def _places(side: Side, mask: Array, splits: list[int]) -> Array:
    records = side.records
    own = mask & np.isin(records.split, splits)
    return mix(records.document[own], records.offset[own])
