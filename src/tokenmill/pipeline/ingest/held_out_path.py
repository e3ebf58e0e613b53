"""Give a whole source the held-out split that its path is named for, or else ask."""

from pathlib import Path

from tokenmill.errors import InputError
from tokenmill.params import SourceParams
from tokenmill.params.advice import hold_out_or_train
from tokenmill.pipeline.ingest.listing import Files
from tokenmill.pipeline.ingest.ready_made import is_code, overrides_names, telling_names
from tokenmill.pipeline.ingest.split_names import (
    as_train,
    split_named,
    split_stated,
    splits_mentioned,
)


def by_path(
    splits: dict[str, Files], source: SourceParams, project: Path = Path()
) -> dict[str, Files]:
    """If nothing else has given the files a split, give them the one that `path` is named for."""
    if list(splits) != ["train"] or overrides_names(source):
        return splits
    files = splits["train"]
    stated, mentioned = _splits_in_path(Path(source.path), project, is_code(files))
    if not mentioned:
        return splits
    if not source.files and any(map(split_named, telling_names(files, project / source.path))):
        return splits  # the files are named for train
    if len(mentioned) == 1 and stated:
        return {stated: files}
    lines = hold_out_or_train(min(mentioned - {"train"}), source.files)
    raise InputError(f"by its path, this source may be held out. {lines}")


def _splits_in_path(path: Path, project: Path, code: bool) -> tuple[str | None, set[str]]:
    """The split that a path states plainly, and all that it mentions from a held-out one on."""
    inside = not path.is_absolute() and ".." not in path.parts
    stated, mentioned = None, set[str]()
    for part in (*reversed(path.parents), path):
        # A folder above the source, such as /home/dev, may have nothing to do with the data. And
        # test runners name their scratch folders test_something.
        scratch = part.name.startswith("test_") and not split_stated(part.name)
        own = part == path and not (scratch and (project / part).is_dir())
        counts = (inside or own) and not code
        splits = splits_mentioned(part.name)
        if not mentioned and splits <= {"train"}:
            continue
        if counts:
            stated = stated or split_stated(part.name)
        if counts or any((project / part).with_name(n).exists() for n in as_train(part.name)):
            mentioned |= splits
    return stated, mentioned
