"""Give each column from `keep` its type: numbers, a class, several labels, or text."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec
import pyarrow as pa

from tokenmill.arrays import cell_bytes, unlist
from tokenmill.errors import InputError
from tokenmill.format import KeptColumn
from tokenmill.params import SourceParams
from tokenmill.params.advice import as_yaml
from tokenmill.params.sources import KeptForm
from tokenmill.shards.folders import TOKENIZED
from tokenmill.shards.labels import split_labels
from tokenmill.shards.outputs import Shard
from tokenmill.shards.tables import read_column, read_table

MOST_LABELS = 1_000_000
# With no form given, words are classes only if they are short, and few or shared by several rows.
LONGEST_CLASS_CHARS = 100
FEW_CLASSES, MANY_CLASSES = 20, 1000
_PLACE = re.compile(r"0|[1-9][0-9]{0,3}")  # a label that is its own place in a multi-hot vector
# A CSV holds its numbers as text. One with a zero in front, such as 007, is a code.
_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9]{0,18})")
_FLOAT = re.compile(r"[-+]?(?=.*[.eE])((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?")
_NEARLY_A_NUMBER = re.compile(
    r"[-+\u2212$€£ ]*(?!0\d)\d+([.,'\s]\d+|([.,'\s]\d{3})+([.,]\d+)?)? ?[%$€£]?"
)
_TRUTHS = {"false": 0, "true": 1}  # in any letter case, as JSON or as a table's text
_GAP = re.compile(r"n/?a|nan|-?inf(inity)?|null|none|[-?]|#n/a|#\S+[!?]", re.IGNORECASE)


def describe_kept(shards: list[Shard], sources: dict[str, SourceParams]) -> dict[str, KeptColumn]:
    """The type of each kept column over all sources and splits, so that a label has one index."""
    forms = {name: form for source in sources.values() for name, form in source.kept.items()}
    return {name: _Cells(name, shards, sources).describe(forms[name]) for name in sorted(forms)}


def summary_of(kept: dict[str, KeptColumn]) -> Iterator[str]:
    """A few words on what each column has become."""
    for name, column in kept.items():
        if column.labels is None:
            yield f"{name!r} is {'text' if column.dtype == 'string' else column.dtype}"
        else:
            things = "classes" if column.dtype == "int64" else "labels"
            yield f"{name!r} has {len(column.labels):,} {things}"


def kept_values(records: pa.Table, keep: list[str], name: str, column: KeptColumn) -> pa.Array:
    """One column's value for each record."""
    arrow_type = pa.list_(pa.int32()) if column.dtype == "list<int32>" else column.dtype
    if name not in keep:
        return pa.nulls(len(records), arrow_type)
    indices = {label: index for index, label in enumerate(column.labels or [])}

    def stored(value: Any) -> Any:
        if column.dtype == "list<int32>":
            return sorted(indices[label] for label in _as_list(value))
        if column.dtype == "string":
            return str(value)
        if str(value) in indices:
            return indices[str(value)]
        number = _TRUTHS.get(str(value).lower(), value)
        return int(number) if column.dtype == "int64" else float(number)

    values, codes = _decode(records, keep, name)
    return pa.array([v if v is None else stored(v) for v in values], arrow_type).take(codes)


def count_kept_bytes(rows: pa.Table, kept: dict[str, KeptColumn]) -> int:
    """The room that the loader's cache needs for the texts and lists of these exported rows."""
    return sum(len(cell_bytes(rows[name])[0]) for name in kept if not kept[name].is_number)


class _Cells:
    """One kept column in all the shards. Each pass over its values holds one shard at a time."""

    def __init__(self, name: str, shards: list[Shard], sources: dict[str, SourceParams]) -> None:
        self.name = name
        self.kept = {own: source.kept for own, source in sources.items() if name in source.keep}
        self.shards = [
            (shard.under(TOKENIZED), list(keep))
            for shard in shards
            if name in (keep := sources[shard.source].keep)
        ]

    def __iter__(self) -> Iterator[Any]:
        for path, keep in self.shards:
            distinct, _ = _decode(read_table(path, ["kept"]), keep, self.name)
            yield from (value for value in distinct if value is not None)

    def describe(self, form: KeptForm) -> KeptColumn:
        if form == "text":
            return KeptColumn("string")
        types = set(map(_type_of, self))
        if form == "multi_label" or list in types:
            return KeptColumn("list<int32>", self._multi_hot_labels())
        if form == "class":
            return KeptColumn("int64", _in_order(self._labels()))
        if types == {bool} and form == "auto":  # both labels, so that true is 1 with no false
            return KeptColumn("int64", list(_TRUTHS))
        if str not in types:
            return KeptColumn("float64" if float in types or form == "float" else "int64")
        if form == "float":
            raise self._no_number([next(str(v) for v in self if _type_of(v) is str)])
        return KeptColumn("int64", self._guessed_classes())

    def _labels(self) -> set[str]:
        labels: set[str] = set()
        for value in self:
            labels.update(_as_list(value))
            if len(labels) > MOST_LABELS:
                raise self._error(
                    f"has over {MOST_LABELS:,} labels; keep it as text, with {self._line('text')}"
                )
        return labels

    def _multi_hot_labels(self) -> list[str]:
        labels = self._labels()
        if labels == {"0", "1"} and all(len(_as_list(value)) == 2 for value in self):
            raise self._error(
                "has both 0 and 1 in each row, as a one-hot vector has; "
                "have a `map` give each row's class instead"
            )
        if labels and all(map(_PLACE.fullmatch, labels)):  # so a label that no row has shifts none
            return [str(number) for number in range(max(map(int, labels)) + 1)]
        return _in_order(labels)

    def _guessed_classes(self) -> list[str]:
        """The classes of a column with no form. Stop if it may be numbers, lists or free text."""
        for label in map(str, self):  # first, so that long texts are never held all at once
            if len(label) > LONGEST_CLASS_CHARS:
                raise self._unclear(label, "text")
        labels = sorted(self._labels())
        if odd := _odd_numbers(labels):
            raise self._no_number(odd)
        lists = {label: split_labels(label) for label in labels}
        alone = {pieces[0] for pieces in lists.values() if len(pieces) == 1}
        for label, pieces in lists.items():
            if len(pieces) > 1 and alone.intersection(pieces):
                raise self._unclear(label, "multi_label")
        rows = sum(len(read_column(path, "split")) for path, _ in self.shards)
        if len(labels) > min(max(rows // 2, FEW_CLASSES), MANY_CLASSES):
            raise self._unclear(labels[0], "text")
        return labels

    def _unclear(self, example: str, likely: KeptForm) -> InputError:
        what = "free text" if likely == "text" else "several labels in a cell"
        return self._error(
            f"seems to hold {what}, such as {example[:60]!r}. If so, write {self._line(likely)}; "
            f"if each different cell is a class, write {self._line('class')}"
        )

    def _no_number(self, cells: list[str]) -> InputError:
        where = as_yaml({self.name: {"not": cells[:10]}})
        return self._error(
            f"holds numbers, but {cells[0]!r} is none that can be read; have a `map` correct such "
            f"cells, or leave their rows out with `where: {where}`. If it holds something else, "
            f"write {self._line('text')}, or class or multi_label in place of text"
        )

    def _line(self, form: KeptForm) -> str:
        """The first source's `keep`, with this form for the column."""
        return f"`keep: {as_yaml(next(iter(self.kept.values())) | {self.name: form})}`"

    def _error(self, what: str) -> InputError:
        keys = " and ".join(f"sources.{name}.keep" for name in self.kept)
        return InputError(f"{keys}: {self.name!r} {what}")


def _as_list(value: Any) -> list[str]:
    return value if isinstance(value, list) else [str(value)]


def _in_order(labels: set[str]) -> list[str]:
    """Numbers are sorted as numbers, so that 10 follows 9."""
    return sorted(sorted(labels), key=float if {*map(_type_of, labels)} <= {int, float} else str)


def _type_of(value: Any) -> type:
    """Return int, float or bool for such a value, also for one in a text, and str for a label."""
    if isinstance(value, str):
        if value.lower() in _TRUTHS:
            return bool
        if not _INTEGER.fullmatch(value):
            return float if _FLOAT.fullmatch(value) else str
        value = int(value)
    return str if type(value) is int and abs(value) >= 1 << 63 else type(value)


def _odd_numbers(labels: list[str]) -> list[str]:
    """The few cells that keep a column from being numbers: gaps such as N/A, spellings as 2,5.

    Whole numbers beside a word, as in 1, 2 and many, are labels. Fractions are not.
    """
    types = list(map(_type_of, labels))
    odd = [label for label, form in zip(labels, types, strict=True) if form in (str, bool)]
    words = [label for label in odd if label.isdecimal() or not _NEARLY_A_NUMBER.fullmatch(label)]
    only_gaps = all(map(_GAP.fullmatch, words)) and len(words) < len(labels)
    return (words or odd) if only_gaps or types.count(float) > len(labels) / 2 else []


def _decode(records: pa.Table, keep: list[str], name: str) -> tuple[list[Any], pa.Array]:
    """A column's distinct values, and each record's place among them."""
    cells, offsets = unlist(records["kept"])
    coded = cells.take(offsets[:-1] + keep.index(name)).dictionary_encode()
    return list(map(msgspec.json.decode, coded.dictionary.to_pylist())), coded.indices
