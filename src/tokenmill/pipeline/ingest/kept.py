"""Turn a cell of a kept column into the JSON that a shard stores. Export gives it its type."""

import unicodedata
from typing import Any

from tokenmill.errors import BadRecordError
from tokenmill.kinds.columns import as_text, to_json
from tokenmill.params.advice import as_yaml
from tokenmill.params.sources import KeptForm
from tokenmill.shards.labels import split_labels


def normal_label(text: str) -> str:
    """Make values that look the same equal, so that they are one label or one group."""
    return unicodedata.normalize("NFC", text.strip())


def kept_cell(value: Any, name: str, form: KeptForm, optional: bool) -> str:
    """Several labels become a list. If the value is `optional`, a missing one becomes null.

    >>> [kept_cell(" 3,10", "y", form, False) for form in ("auto", "multi_label", "text")]
    ['"3,10"', '["3","10"]', '" 3,10"']
    """
    if value is None:
        cell = "null"
    elif form == "text":
        return to_json(to_json(value) if _is_nested(value) else str(as_text(value, name)))
    elif form == "multi_label" or (form == "auto" and isinstance(value, list | tuple)):
        return to_json(_labels(value, name))
    else:
        cell = to_json(_single(value, name))
    if cell not in ("null", '""'):
        return cell
    if optional:
        return "null"
    raise BadRecordError("lacking a kept value", f"{name!r} is empty, and `keep` needs a value")


def _is_nested(value: Any) -> bool:
    return isinstance(value, dict | list | tuple)


def _single(value: Any, name: str) -> Any:
    if _is_nested(value):
        raise _unusable(value, name, "which is no number or label")
    return normal_label(as_text(value, name)) if type(value) in (str, bytes) else value


def _labels(value: Any, name: str) -> list[str]:
    if type(value) in (str, bytes):
        listed: Any = split_labels(as_text(value, name).strip())
    else:
        listed = value if isinstance(value, list | tuple) else [value]
    if not all(type(label) in (str, int) for label in listed):
        raise _unusable(value, name, "but a label is a word or a whole number")
    labels = [label for each in listed if (label := normal_label(str(each)))]
    if len(set(labels)) < len(labels):  # such as a vector of 0 and 1, or a tag for each word
        raise _unusable(value, name, "but a list of labels names each one once")
    return labels


def _unusable(value: Any, name: str, why: str) -> BadRecordError:
    return BadRecordError(
        "malformed",
        f"{name!r} in `keep` holds {str(value)[:60]}, {why}; change it in a `map`, or keep it "
        f"as text, as in `keep: {as_yaml({name: 'text'})}`",
    )
