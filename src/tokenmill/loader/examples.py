"""Single examples, which the default collators of torch and of transformers stack into a batch."""

from collections import UserDict
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import torch
from torch.utils.data import default_collate
from torch.utils.data._utils.collate import default_collate_fn_map

from tokenmill.arrays import Array
from tokenmill.loader.errors import OptionError
from tokenmill.loader.views.view import Columns, View


def as_batch(view: View, columns: Columns) -> Any:
    """Tensors over the arrays: a tuple if the labels are shifted, or else a dict."""
    if view.shift and len(columns) == 2:  # a short cut that matters for small batches
        return torch.from_numpy(columns["input_ids"]), torch.from_numpy(columns["labels"])
    batch: dict[str, Any] = {name: _tensor(values) for name, values in columns.items()}
    # Plain numbers become tensors too, so that the usual `{k: v.to(device)}` works.
    for name, value in view.batch_columns(columns).items():
        batch[name] = torch.as_tensor(value)
    return _as_tuple(batch) if view.shift else batch


def _tensor(values: Array) -> Any:
    """Texts stay Python's strings."""
    return values.tolist() if values.dtype.hasobject else torch.from_numpy(values)


def _as_tuple(columns: dict[str, Any]) -> tuple[Any, ...]:
    pair = columns.pop("input_ids"), columns.pop("labels")
    return (*pair, columns) if columns else pair


class Example(dict):
    """A type of its own, so that torch's default collate can tell it from other dicts."""


class TupleExample(tuple):
    """The same for tuples."""


class PackedExample(UserDict):
    """It is no dict, or transformers' Trainer would remove the `cu_seq_lens` from it."""


class BatchValue(torch.Tensor):
    """One example's part of a value that a batch has only once, such as `cu_seq_lens_q`.

    Collators stack the examples' tensors. Stacking these gives the batch's value instead.

    >>> rows = [torch.tensor(row).as_subclass(BatchValue) for row in ([0, 1, 4], [0, 4])]
    >>> torch.stack(rows).tolist()
    [0, 1, 4, 8]
    """

    @classmethod
    def __torch_function__(
        cls, function: Callable, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if function is not torch.stack:
            return super().__torch_function__(function, types, args, kwargs)
        rows = [row.as_subclass(torch.Tensor) for row in args[0]]
        if not rows[0].ndim:
            return max(row.item() for row in rows)
        later = (row[1:] + number * row[-1] for number, row in enumerate(rows))
        return torch.cat([rows[0][:1], *later])


class UseCache(BatchValue):
    def tolist(self) -> NoReturn:
        """`tokenizer.pad` calls this, and would go on to add an attention mask."""
        raise OptionError(
            "this collator would add an attention mask, which lets packed examples see each other; "
            "they are padded already, so give the Trainer "
            "`data_collator=transformers.default_data_collator`"
        )


class LazyExamples(Sequence):
    """A finished batch that looks like the list of examples that a collate function expects."""

    def __init__(self, view: View, columns: Columns) -> None:
        self.view, self.columns = view, columns

    def __len__(self) -> int:
        return len(self.columns["input_ids"])

    def __getitem__(self, row: Any) -> Any:
        if isinstance(row, slice):
            return list(self)[row]
        view, own = self.view, {name: values[row, ...] for name, values in self.columns.items()}
        example: dict[str, Any] = {name: _tensor(values) for name, values in own.items()}
        for name, value in view.batch_columns(own).items() if view.keeps_apart else ():
            kind = UseCache if name == "use_cache" else BatchValue
            example[name] = torch.as_tensor(value).as_subclass(kind)
        if view.shift:
            return TupleExample(_as_tuple(example))
        return PackedExample(example) if "cu_seq_lens_q" in example else Example(example)


def collate(examples: Sequence[Any], **_: Any) -> Any:
    """Collate our examples. Those that were fetched together are stacked already."""
    if isinstance(examples, LazyExamples):
        return as_batch(examples.view, examples.columns)
    plain = tuple if isinstance(examples[0], tuple) else dict
    return plain(default_collate(list(map(plain, examples))))


# The way that torch documents to extend its default collate.
default_collate_fn_map.update(dict.fromkeys([Example, TupleExample, PackedExample], collate))
default_collate_fn_map.update(
    dict.fromkeys([BatchValue, UseCache], lambda rows, **_: torch.as_tensor(torch.stack(rows)))
)
