"""Decide which files are read, in which format and encoding, and for which split."""

import re
from pathlib import Path

from msgspec.structs import replace

from tokenmill.errors import InputError, suggest
from tokenmill.format import SPLITS
from tokenmill.params import SourceParams
from tokenmill.pipeline.ingest.aligned import check_paired, pair_by_name, pair_in_order
from tokenmill.pipeline.ingest.archives import suffixes
from tokenmill.pipeline.ingest.listing import Files, as_list, matcher, unread_file
from tokenmill.pipeline.ingest.readers import FORMATS, NO_HOOKS, NO_TEXT, ROW_FORMATS, SUFFIXES
from tokenmill.pipeline.ingest.ready_made import by_names, overrides_names, refuse_pooling
from tokenmill.pipeline.ingest.split_names import splits_named
from tokenmill.runner.hooks import Hooks
from tokenmill.shards.excerpts import Excerpt

_README = re.compile(r"(^|/)(readme|licen[cs]e|copying|citation|changelog)(\.\w+)?$", re.IGNORECASE)
_DATASETS_OWN = re.compile(r"(^|/)(dataset_(info|infos|dict)\.json|state\.json|cache-\w+\.arrow)$")


def select_files(
    listed: Files, source: SourceParams, unread: list[Excerpt], hooks: Hooks = NO_HOOKS
) -> dict[str, Files]:
    """Return the files of each ready-made split, and append those left out to `unread`.

    >>> from tokenmill.pipeline.ingest.listing import ListedFile
    >>> files = [ListedFile(name, Path(name), 1) for name in ("dev.csv", "logo.png", "train.txt")]
    >>> splits = select_files(files, SourceParams(path="corpus"), [])
    >>> {split: [file.format for file in files] for split, files in splits.items()}
    {'train': ['text'], 'valid': ['csv']}
    """
    for key, known in (("format", [*FORMATS, *hooks.readers]), ("map", list(hooks.maps))):
        if (name := getattr(source, key)) and name not in known:
            advice = suggest(name, known) if known else "add it to MAPS in stages/hooks.py"
            raise InputError(f"`{key}` cannot be {name!r}; {advice}")
    files = _with_formats(_with_encodings(listed, source), source, unread, hooks)
    if source.files is not None:
        splits = _by_patterns(files, source, unread)
        if not overrides_names(source):
            refuse_pooling(splits["train"], files, source)
    else:
        files = _without_readmes(files, source, unread)
        if source.traits.two_sided:
            files = pair_by_name(files, source, unread)
        splits = by_names(files, source)
    if not any(splits.values()):
        why = f" ({unread[0].file}: {unread[0].text})" if unread else ""
        raise InputError(f"there is no file to read{why}; put some there, or correct `path`")
    if source.traits.two_sided and not source.map:
        check_paired([f for split in splits if split != "predict" for f in splits[split]], source)
    if source.traits.plain_text and not source.format:
        _check_rows_expected([file for files in splits.values() for file in files], source)
    return {split: splits[split] for split in SPLITS if split in splits}


def _with_encodings(files: Files, source: SourceParams) -> Files:
    if isinstance(source.encoding, str):
        return [replace(file, encoding=source.encoding) for file in files]
    found: dict[str, str] = {}
    for pattern, encoding in sorted(source.encoding.items()):
        for file in _matching(files, pattern, "encoding"):
            if (other := found.setdefault(file.name, encoding)) != encoding:
                raise InputError(f"`encoding` gives {file.name} {other} and {encoding}; pick one")
    return [replace(file, encoding=found.get(file.name, file.encoding)) for file in files]


def _with_formats(
    listed: Files, source: SourceParams, unread: list[Excerpt], hooks: Hooks
) -> Files:
    """Give each file its format, and leave out those that hold no text."""
    files = []
    binary = set() if source.format in hooks.readers else NO_TEXT - _named_suffixes(source)
    saved_dataset = any(file.name.endswith(("dataset_info.json", ".arrow")) for file in listed)
    for file in listed:
        suffix = suffixes(file.name)[0]
        by_suffix = suffix if suffix in hooks.readers else SUFFIXES.get(suffix, "text")
        if saved_dataset and _DATASETS_OWN.search(file.name):
            unread.append(unread_file(file.name, "the bookkeeping of a `datasets` folder"))
        elif suffix in binary and suffix not in hooks.readers:
            why = f'.{suffix} files are taken to be binary, unless `files` has "*.{suffix}"'
            unread.append(unread_file(file.name, why))
        else:
            files.append(replace(file, format=source.format or by_suffix))
    return files


def _named_suffixes(source: SourceParams) -> set[str]:
    """The suffixes that the params spell out. With `field: [en, pt]`, train.pt is Portuguese."""
    patterns = [pattern for each in _patterns(source).values() for pattern in each]
    sides = [f".{side}" for side in source.field] if isinstance(source.field, list) else []
    own = [source.path] if Path(source.path).is_file() else []
    return {suffixes(name.rstrip(".*"))[0] for name in [*patterns, *sides, *own]}


def _patterns(source: SourceParams) -> dict[str, list[str]]:
    """The patterns in `files`, by split."""
    given = source.files if isinstance(source.files, dict) else {"train": source.files or []}
    return {split: as_list(patterns) for split, patterns in sorted(given.items())}


def _check_rows_expected(files: Files, source: SourceParams) -> None:
    for_rows = ["columns", "delimiter", "records", "where"] + ([] if source.map else ["field"])
    keys = [key for key in for_rows if getattr(source, key)]
    if keys and all(file.format == "text" for file in files):
        raise InputError(
            f"`{keys[0]}` is for rows, but by its name {files[0].name} is plain text; "
            "set `format`, such as to jsonl or tsv"
        )


def _without_readmes(files: Files, source: SourceParams, unread: list[Excerpt]) -> Files:
    """Leave out READMEs and licences, unless the other files are plain texts like them."""
    data = [file for file in files if not _README.search(file.name)]
    if len(data) in (0, len(files)):
        return files
    splits = splits_named([file.name for file in data])
    if source.traits.plain_text and not all(
        file.format in ROW_FORMATS or split for file, split in zip(data, splits, strict=True)
    ):
        return files
    names = [file.name for file in files if _README.search(file.name)]
    unread += [unread_file(name, "it describes the data; `files` can name it") for name in names]
    return data


def _by_patterns(files: Files, source: SourceParams, unread: list[Excerpt]) -> dict[str, Files]:
    splits: dict[str, Files] = {}
    taken: dict[str, str] = {}
    for split, patterns in _patterns(source).items():
        found = [_matching(files, pattern, "files") for pattern in patterns]
        chosen = {file.name: file for matches in found for file in matches}
        for name in chosen:
            if taken.setdefault(name, split) != split:
                raise InputError(f"`files` puts {name} in {taken[name]} and in {split}; pick one")
        splits[split] = [chosen[name] for name in sorted(chosen)]
        if not source.traits.two_sided:
            continue
        if len(found) == 2 and not source.field and found[0][0].format == "text":
            splits[split] = pair_in_order(*found)
        elif split != "predict" or len(chosen) > 1:
            splits[split] = pair_by_name(splits[split], source, unread)
    names = [file.name for file in files if file.name not in taken]
    unread += [unread_file(name, "it does not match `files`") for name in names]
    return splits


def _matching(files: Files, pattern: str, key: str) -> Files:
    matches = matcher(pattern)
    if found := [file for file in files if matches(file.name)]:
        return found
    some = ", ".join(file.name for file in files[:8]) or "none that can be read"
    raise InputError(f"{pattern!r} in `{key}` matches no file; among those there are {some}")
