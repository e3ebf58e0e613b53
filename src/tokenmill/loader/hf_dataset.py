"""A dataset's examples without their padding, as a `datasets.Dataset` for TRL's trainers."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from tokenmill.arrays import Array, lists, offsets_of
from tokenmill.format import fingerprint
from tokenmill.loader.dataset import WindowDataset
from tokenmill.loader.errors import LoaderError, OptionError
from tokenmill.loader.storage.cache import Cache
from tokenmill.loader.views.padding import columns_before
from tokenmill.loader.views.view import Columns, TransformersView

if TYPE_CHECKING:
    import datasets

FILE_VERSION = 1  # of the columns below; part of the file's name
BATCH_TOKENS = 1 << 21  # with their padding, so many are converted at a time
BATCH_OPTIONS: dict[str, Any] = {"pad": "longest", "pad_side": "right", "lengths": True}


def to_datasets(
    examples: WindowDataset, cache: Cache, options: dict[str, Any]
) -> "datasets.Dataset":
    """The result maps a file in the cache, which all processes share. `options` made `examples`."""
    try:
        from datasets import Dataset
    except ImportError:
        raise LoaderError("to_datasets needs a package; run `pip install datasets`") from None
    view, split = examples.view, examples.view.split
    if not isinstance(view, TransformersView):
        raise OptionError(
            f"to_datasets cannot store the examples of view {view.name!r}; use `corpus.dataset` "
            "for this view, or leave the view out"
        )
    export = split.manifest.fingerprint
    settings = [FILE_VERSION, view.name, list(split.sources), repr(sorted(options.items()))]
    path = cache.root / export / f"{split.name}-{fingerprint(settings)}.arrow"
    cache.mark_used(export)
    if not path.exists():
        with cache.writing(export):
            if not path.exists():  # or another rank has written it meanwhile
                tokens = sum(source.splits[split.name].tokens for source in split.sources.values())
                cache.make_room(export, 8 * tokens)  # ids and labels, as int32
                _write(_tables(examples, view), draft := path.with_suffix(".draft"))
                draft.replace(path)
    return Dataset.from_file(str(path))


def _write(tables: Iterator[pa.Table], path: Path) -> None:
    first = next(tables)
    with pa.OSFile(str(path), "wb") as file, pa.ipc.new_stream(file, first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table)


def _tables(examples: WindowDataset, view: TransformersView) -> Iterator[pa.Table]:
    branches, size = view.sources[0].branches, max(BATCH_TOKENS // view.widest(), 1)
    whole = [*view.kept, "index", "seeds", *(["labels"] if view.labels else [])]  # no padding
    for start in range(0, len(examples), size):
        batch = examples.__getitems__(range(start, min(start + size, len(examples)))).columns
        columns = _of_branches(batch, branches) if branches else _of_rows(batch, view)
        yield pa.table(columns | {name: batch[name].tolist() for name in whole if name in batch})


def _of_rows(batch: Columns, view: TransformersView) -> dict[str, Any]:
    """The columns that SFTTrainer takes."""
    lengths = batch["lengths"]
    names = [name for name in ("input_ids", "token_type_ids") if name in batch]
    columns: dict[str, Any] = {name: _unpadded(batch[name], lengths) for name in names}
    if view.labels_tokens:
        columns["labels"] = _unpadded(batch["labels"], batch.get("label_lengths", lengths))
    if view.keeps_apart:
        positions = batch["position_ids"][columns_before(lengths, batch["input_ids"].shape[1])]
        borders = np.append(np.flatnonzero(positions == 0), len(positions))
        sizes = np.diff(borders).astype(np.int32)
        columns["seq_lengths"] = lists(sizes, np.searchsorted(borders, offsets_of(lengths)))
    return columns


def _of_branches(batch: Columns, branches: list[str]) -> dict[str, Any]:
    """RewardTrainer takes `chosen_ids` and `rejected_ids`. Our DPOTrainer takes the labels too."""
    return {
        f"{branch}_{suffix}": _unpadded(batch[name][:, n], batch["lengths"][:, n])
        for n, branch in enumerate(branches)
        for name, suffix in (("input_ids", "ids"), ("labels", "labels"))
        if name in batch and batch[name].ndim == 3
    }


def _unpadded(rows: Array, lengths: Array) -> pa.ListArray:
    return lists(rows[columns_before(lengths, rows.shape[1])].astype(np.int32), offsets_of(lengths))
