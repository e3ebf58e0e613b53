"""Give files their ready-made splits by their own names, or else ask."""

import re
from pathlib import Path

from tokenmill.errors import InputError
from tokenmill.format import SPLITS
from tokenmill.params import SourceParams
from tokenmill.params.advice import POOL, as_yaml
from tokenmill.pipeline.ingest.archives import suffixes
from tokenmill.pipeline.ingest.listing import Files, ListedFile, matcher
from tokenmill.pipeline.ingest.readers import CODE, ROW_FORMATS
from tokenmill.pipeline.ingest.split_names import (
    HOLDOUT,
    held_out_among,
    split_named,
    splits_mentioned,
    splits_named,
)

_OF_A_PROGRAM = re.compile(r"(^|/)tests?/|requirements|\.(md|rst)$")  # no data, by any name


def is_code(files: Files) -> bool:
    """Whether these are a program's files: many are code, and there is more code than data."""
    code = [file.size for file in files if suffixes(file.name)[0] in CODE]
    data = [f.size for f in files if f.format in ROW_FORMATS or suffixes(f.name)[0] == "txt"]
    return len(code) >= len(files) / 4 and sum(code) > sum(data)


def overrides_names(source: SourceParams) -> bool:
    """Whether the params settle the splits, whatever the files and the path are called."""
    return isinstance(source.files, dict) or source.files == POOL or source.benchmark


def by_names(files: Files, source: SourceParams) -> dict[str, Files]:
    names = telling_names(files, Path(source.path))
    named = splits_named(names)
    splits = _grouped(files, named)
    others = splits.pop("", [])
    if splits and others:
        first = next(iter(splits.values()))[0]
        what = f"{first.name} is named like a ready-made split, but {others[0].name} is not"
        raise _question(f"{what}. To read just the splits", splits, files)
    hinted = [
        _hint(name, file, set(splits)) if split in (None, "train") else None
        for name, file, split in zip(names, files, named, strict=True)
    ]
    for file, hint in zip(files, hinted, strict=True):
        if hint:
            meant = [hint or split or "train" for hint, split in zip(hinted, named, strict=True)]
            what = f"by its name, {file.name} may be held out. If it is"
            raise _question(what, _grouped(files, meant), files)
    return splits or {"train": others}


def refuse_pooling(chosen: Files, listed: Files, source: SourceParams) -> None:
    """Stop if plain patterns in `files` would put a file into train that is named as held out."""
    named = [split or "train" for split in splits_named(telling_names(chosen, Path(source.path)))]
    for file, split in zip(chosen, named, strict=True):
        if split != "train":
            what = f"`files` matches {file.name}, which by its name is held out. If it is"
            raise _question(what, _grouped(chosen, named), listed, {"train": source.files})


def telling_names(files: Files, path: Path) -> list[str]:
    """Return, for each file, the part of its name that can tell its split."""
    lone = path.is_file()  # then only the names inside an archive count
    names = [file.name.partition("/")[2] if lone else file.name for file in files]
    # A program has a train.py, a test/ or a requirements-dev.txt, and means no split by them.
    names = [name.rpartition("/")[0] + "/" if suffixes(name)[0] in CODE else name for name in names]
    if is_code(files) and not (held_out_among(names) or any(map(_marks_data, names))):
        return [""] * len(files)
    return names


def _marks_data(name: str) -> bool:
    """Whether a name among a program's files is for held-out data, though nothing is for train."""
    held = split_named(name.rpartition("/")[2]) not in (None, "train")
    return (held and not _OF_A_PROGRAM.search(name)) or bool(re.search(HOLDOUT, name.lower()))


def _hint(name: str, file: ListedFile, found: set[str]) -> str | None:
    """The held-out split that a file for train mentions, unless other files are that split."""
    own = name.rpartition("/")[2]
    # A document may be named for its subject, as "Blood test.txt" and "the-test-of-time.txt" are.
    if file.format not in ROW_FORMATS and (" " in own or not split_named(own)):
        return None
    return min(splits_mentioned(own) - found - {"train"}, default=None)


def _grouped(files: Files, splits: list[str] | list[str | None]) -> dict[str, Files]:
    grouped: dict[str, Files] = {}
    for file, split in zip(files, splits, strict=True):
        grouped.setdefault(split or "", []).append(file)
    return grouped


def _question(what: str, splits: dict[str, Files], files: Files, pool: object = POOL) -> InputError:
    line = {split: _patterns_for(splits[split], files) for split in SPLITS if split in splits}
    return InputError(
        f"{what}, add\n    files: {as_yaml(line)}\n"
        "or, to disregard the names and let the build hold out a share of the data, add\n"
        f"    files: {as_yaml(pool)}"
    )


def _patterns_for(files: Files, among: Files) -> list[str]:
    """Suggest a few patterns that match these files, and no others `among` those."""
    own = {side.name for file in files for side in file.sides}
    patterns = {f"/{name}" for name in own}
    for widen in (lambda p: re.sub(r"\d+", "*", p), lambda p: p.rpartition("/")[0] or p):
        matches = matcher(wider := sorted(set(map(widen, patterns))))
        if len(patterns) > 4 and not any(matches(f.name) for f in among if f.name not in own):
            patterns = set(wider)
    targets = [file.target.name for file in files if file.target]
    # Two patterns are read as a pair's source and target, in that order.
    return sorted(patterns, key=lambda pattern: (any(map(matcher(pattern), targets)), pattern))
