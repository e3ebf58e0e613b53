"""Split sources by position, and give each copy of a document the cut that the document has."""

from collections import defaultdict

import numpy as np

from tokenmill.pipeline.assign.cuts import get_cuts, set_cuts
from tokenmill.pipeline.assign.table import RowRanges, SplitTable
from tokenmill.pipeline.assign.train_files import TrainFiles
from tokenmill.pipeline.hashing.sets import distinct, find_repeats


def hold_out_by_position(table: SplitTable, sources: list[TrainFiles]) -> None:
    """Of these sources, split those whose method is `position`. The others have their splits."""
    alike = defaultdict(list)  # a cut means the same only for the same units and the same splits
    for source in sources:
        if source.method == "position" or (source.method == "document" and source.may_cut):
            alike[source.unit, source.may_cut, *source.sizes].append(source)
    for group in alike.values():
        by_position = sorted((s for s in group if s.method == "position"), key=_smallest_first)
        by_hash = [s for s in group if s.method != "position"]
        if by_position:
            copies, originals = _find_copies(by_position, by_hash)
            table.is_copy[copies.rows()] = True
            for source in by_position:
                source.hold_out_end()
            _cut_like_originals(table, copies, originals)


def _smallest_first(source: TrainFiles) -> tuple[int, float]:
    """The smallest source has the originals. A larger one has other text to take its end from."""
    return source.count_chars(), -sum(source.sizes.values())


def _find_copies(
    by_position: list[TrainFiles], by_hash: list[TrainFiles]
) -> tuple[RowRanges, RowRanges]:
    """The later copies of the documents of `by_position`, and for each its original."""
    found = [source.documents() for source in by_position]
    if by_hash:
        known = distinct(np.concatenate([keys for keys, _ in found]))
        found += [source.documents(known) for source in by_hash]
    later, first = find_repeats(np.concatenate([keys for keys, _ in found]))
    documents = RowRanges.joined([documents for _, documents in found])
    return documents.take(later), documents.take(first)


def _cut_like_originals(table: SplitTable, copies: RowRanges, originals: RowRanges) -> None:
    """Give each copy the split of its original, or its cut if it lies in several."""
    first_splits = table.split[originals.firsts]
    table.split[copies.rows()] = np.repeat(first_splits, copies.stops - copies.firsts)
    lasts = originals.stops - 1
    is_cut = (table.split[lasts] != first_splits) | table.in_several_splits()[lasts]
    copies, originals = copies.take(is_cut), originals.take(is_cut)
    _, once, which = np.unique(originals.firsts, return_index=True, return_inverse=True)
    cuts = list(get_cuts(table, originals.take(once).slices()))
    set_cuts(table, copies.slices(), (cuts[n] for n in which))
