"""Write the lines of params.yaml that messages offer for pasting."""

import json
import re
from typing import Any

_BARE = re.compile(r"(?!(true|false|null)$)[^\W\d][\w.-]*", re.IGNORECASE)
POOL = "*"  # the value of `files` that overrides all names


def as_yaml(value: Any) -> str:
    r"""Write a value on one line, with quotes only where YAML needs them.

    >>> print(as_yaml({"user": "{a}\n{b}", "columns": ["id", "7"]}))
    {user: "{a}\n{b}", columns: [id, "7"]}
    """
    if isinstance(value, dict):
        return "{" + ", ".join(f"{as_yaml(k)}: {as_yaml(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(as_yaml, value))}]"
    if isinstance(value, str) and _BARE.fullmatch(value):
        return value
    return json.dumps(value, ensure_ascii=False, default=str)


def hold_out_or_train(split: str, files: Any) -> str:
    """Both answers for a source whose path may mean `split`. `files` is the source's."""
    return (
        f"To keep it as the split {split}, add\n"
        f"    files: {as_yaml({split: files or POOL})}\n"
        "or, to train on it and hold out shares of it,\n"
        f"    files: {as_yaml(POOL if files is None else {'train': files})}"
    )


def nothing_to_train_on(split: str, files: Any) -> str:
    what = "by its path, this source is held out, and there is no other to train on"
    return f"{what}. {hold_out_or_train(split, files)}"
