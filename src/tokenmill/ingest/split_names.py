"""Tell the ready-made splits from the names of files, folders and sheets."""

import posixpath
import re
from collections import defaultdict

_WORDS = {
    "train": "train", "training": "train", "trn": "train",
    "valid": "valid", "validation": "valid", "val": "valid", "dev": "valid",
    "test": "test", "testing": "test", "tst": "test", "predict": "predict",
}  # fmt: skip
_WORD = f"({'|'.join(_WORDS)})(?:set)?"
# A split's word stands alone between dots or slashes, else it ends or opens such a piece.
_NAMINGS = [
    re.compile(rf"(?:^|[/.]){_WORD}(?=[/.]|$)"),
    re.compile(rf".*(?<![a-z]){_WORD}(?:[-_ \d]|of)*(?=[/.]|$)"),
    re.compile(rf"(?:^|[/.]){_WORD}(?![a-z])"),
]
_ANYWHERE = re.compile(rf"(?:(?<![A-Za-z])|(?<=[a-z])(?=[A-Z]))(?ai:{_WORD})(?![a-z])")


def split_named(name: str) -> str | None:
    """The split that a name plainly gives: "wiki.dev.txt", not "a-train-ride.txt"."""
    for naming in _NAMINGS:
        if found := naming.search(name.lower()):
            return _WORDS[found[1]]
    return None


def splits_named(names: list[str]) -> list[str | None]:
    """The split of each of these files. Together, names say more than each one does.

    >>> splits_named(["training/a_train_b.txt", "training/a_test_b.txt"])
    ['train', 'test']
    """
    folder = posixpath.commonprefix(names).rpartition("/")[0]
    inner = [name.removeprefix(f"{folder}/") for name in names]
    plain, by_word = list(map(split_named, inner)), _by_one_word(inner)
    if by_word and not all(plain):
        return [split or by_word.get(name) for name, split in zip(inner, plain, strict=True)]
    return plain if any(plain) or not folder else list(map(split_named, names))


def _by_one_word(names: list[str]) -> dict[str, str]:
    """Where two names differ only by a split's word, it counts wherever in a name it stands."""
    found = {name: word for name in names if (word := _ANYWHERE.search(name))}
    splits = {name: _WORDS[word[1].lower()] for name, word in found.items()}
    alike = defaultdict(set)
    for name, word in found.items():
        alike[name[: word.start()], name[word.end() :]].add(splits[name])
    return splits if any(len(own) > 1 for own in alike.values()) else {}
