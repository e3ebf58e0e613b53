"""From a window, or from a step of a run, back to the export's rows."""

import warnings
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa

from tokenmill.arrays import Array, lists, offsets_of, places_by_value, row_offsets
from tokenmill.format import File
from tokenmill.loader.batcher import Batcher
from tokenmill.loader.order import state
from tokenmill.loader.order.plan import new_plan
from tokenmill.loader.order.resume import resume
from tokenmill.loader.order.run import Change
from tokenmill.loader.storage import rows
from tokenmill.loader.storage.cache import Cache
from tokenmill.loader.storage.export import Export
from tokenmill.loader.storage.resized import ResizedIndex
from tokenmill.loader.storage.split import SplitIndex
from tokenmill.loader.storage.store import DrawnWindows
from tokenmill.loader.views import open_view

if TYPE_CHECKING:
    import pandas as pd
    from tokenizers import Tokenizer


class Location(NamedTuple):
    source: str
    window: int  # its index in the dataset of this source alone
    file: File
    row_group: int
    row: int  # in the row group
    start: int  # the window is `input_ids[start:stop]` of that row
    stop: int
    lead: int  # after so many pad tokens of lead-in
    more: tuple["Location", ...] = ()  # its further tokens, if at its length it spans several rows
    skipped: int = 0  # its first places that are left out, as the run had them at another length
    seed: int | None = None  # of its masks, if the view is random


def read_rows(
    export: Export, file: File, number: int, columns: list[str] | None = None
) -> pa.Table:
    """A row group with `input_ids` and these columns, or all."""
    ids = np.empty(file.row_groups[number].tokens, export.manifest.vocabulary.dtype)
    table = export.read_row_group(file, number, columns, ids)
    return table.add_column(0, "input_ids", lists(ids, row_offsets(table["segment_length"])))


def locate(split: SplitIndex, drawn: DrawnWindows) -> list[Location]:
    indices = drawn.indices
    skipped = np.zeros_like(indices) if drawn.skipped is None else drawn.skipped
    if isinstance(split, ResizedIndex):
        parts, leads = split.parts(indices), split.extents(indices)[1].padding.tolist()
        located = _locate_stored(split.stored, parts.stored_windows)
        located = [
            at._replace(start=at.start + start, stop=at.start + start + length)
            for at, start, length in zip(
                located, parts.starts.tolist(), parts.lengths.tolist(), strict=True
            )
        ]
        own = (indices - split.source_starts[split.source_of(indices)]).tolist()
        borders = pairwise(offsets_of(parts.counts).tolist())
        located = [
            located[first]._replace(window=window, lead=lead, more=tuple(located[first + 1 : stop]))
            for (first, stop), window, lead in zip(borders, own, leads, strict=True)
        ]
    else:
        located = _locate_stored(split, indices)
    if drawn.seeds is not None:
        located = [at._replace(seed=n) for at, n in zip(located, drawn.seeds.tolist(), strict=True)]
    # Only a window that lies in one row is ever skipped into, and then past all its lead-in.
    return [
        at._replace(start=at.start + count - at.lead, lead=0, skipped=count) if count else at
        for at, count in zip(located, skipped.tolist(), strict=True)
    ]


def _locate_stored(split: SplitIndex, windows: Array) -> list[Location]:
    found = {}
    for group, places in places_by_value(split.group_of(windows)):
        (file, number), wanted = split.file_of(group), windows[places]
        index, _ = rows.read_group(split, group, 0, None, with_flags=False)
        row, spans = index.find(wanted)[0], index.spans(wanted, split.context_length)
        start = spans["start"] - index.rows["start"][row]
        own = wanted - split.source_starts[split.source_of(wanted)]
        numbers = np.transpose([places, own, row, start, start + spans["length"], spans["padding"]])
        for place, window, *rest in numbers.tolist():
            found[place] = Location(file.source, window, file, number, *rest)
    return [found[place] for place in range(len(windows))]


def locate_step(
    export: Export, cache: Cache, saved: dict[str, Any], step: int
) -> list[list[Location]]:
    was = state.parse(saved)
    settings, history = was.settings, was.history
    if history.edited:
        warnings.warn(
            "this run calls set_weights or skip, and a state cannot know of a call after it was "
            "saved; if there was one before the step, trace from a later state",
            stacklevel=3,
        )
    view = open_view(export, settings.split, was.sources, was.view, **was.options_of_view())
    in_blocks = settings.streaming or not settings.shuffle  # then a stream reads little
    plan = new_plan(
        view.split,
        was.weights,
        was.size,
        widths=Batcher(view, None if in_blocks else cache).widths if was.by_length else None,
        infinite=was.infinite,
        drop_last=was.drop_last,
        shuffle=settings.shuffle,
        seed=was.seed,
        replacement=settings.replacement,
        subset=settings.subset,
        streaming=settings.streaming,
    )
    run, _ = resume(was, plan, state.History(given_weights=was.weights), view)
    for change in [Change(skip=1), *history.after_next_step, Change(skip=step - 1)] if step else []:
        run = run.changed(change)
    located = locate(view.split, next(run.plan.steps(run.progress)).of_step(0))
    size = -(-len(located) // was.world_size)
    return [located[rank * size : (rank + 1) * size] for rank in range(was.world_size)]


def to_frame(
    export: Export, split: str, sources: list[str], tokenizer: "Tokenizer", limit: int | None
) -> "pd.DataFrame":
    import pandas as pd

    manifest, frames = export.manifest, []
    files = (f for name in sources for f in manifest.files if (f.source, f.split) == (name, split))
    left = np.iinfo(np.int64).max if limit is None else limit
    for file, number in ((f, n) for f in files for n in range(len(f.row_groups))):
        table = read_rows(export, file, number)
        table = table.slice(0, min(left, len(table)))
        ids = table["input_ids"].to_pylist()
        part = table.select(["source", "windows", *manifest.kept, "input_ids"]).to_pandas()
        for place, name, values in (
            (1, "text", tokenizer.decode_batch(ids, skip_special_tokens=False)),
            (2, "tokens", [len(row) for row in ids]),
            # Of the row's first segment.
            (4, "file", [files[0] for files in table["segment_file"].to_pylist()]),
            (5, "line", [lines[0] for lines in table["segment_line"].to_pylist()]),
        ):
            while name in manifest.kept:  # a kept column keeps its name
                name += "_"
            part.insert(place, name, values)
        frames.append(part)
        if not (left := left - len(part)):
            break
    whole = pd.concat(frames, ignore_index=True)
    for name, kept in manifest.kept.items():
        if kept.dtype == "list<int32>":
            labels = np.array(kept.labels, object)
            whole[name] = whole[name].map(lambda row, of=labels: list(of[row]), na_action="ignore")
        elif kept.labels is not None:
            whole[name] = pd.Categorical.from_codes(whole[name].fillna(-1).astype(int), kept.labels)
    return whole
