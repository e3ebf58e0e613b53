"""Write a new project's params.yaml, so that the user's files build at the first try."""

import io
import re
import shutil
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

from ruamel.yaml import YAML

from tokenmill.cli.trial_read import Trial, try_source
from tokenmill.cli.trial_report import report
from tokenmill.errors import InputError
from tokenmill.params import SourceParams
from tokenmill.params.advice import as_yaml, nothing_to_train_on
from tokenmill.params.kinds import TRAITS
from tokenmill.pipeline.ingest.held_out_path import by_path
from tokenmill.pipeline.ingest.split_names import held_out_among, splits_named

# With fewer documents, a share of 5% drawn by hash may well come out empty.
FEW_DOCUMENTS = 400
LITTLE_TEXT = 1000  # bytes, of which 5% may hold no window


class _Source(NamedTuple):
    paths: list[Path]  # as the user gave them
    place: Path  # its `path` in params.yaml
    trial: Trial

    @property
    def params(self) -> SourceParams:
        return SourceParams(path=str(self.place), **self.trial.guess.settings)


def params_for(
    template: bytes, sources: list[list[Path]], project: Path
) -> tuple[bytes, dict[Path, Path], list[str]]:
    """Return the edited template, the files to copy into the project, and lines to print."""
    yaml = _yaml()
    params = yaml.load(template)
    (commented,) = params["sources"].values()  # its comments list more keys, so it is reused
    params["sources"].clear()
    copies: dict[Path, Path] = {}
    said = []
    tried: dict[str, _Source] = {}
    for paths in sources:
        name = _name(paths, list(tried))
        tried[name] = _Source(paths, *_try_source(paths, name, project))
    _hold_out_by_paths(list(tried.values()), project)
    held_out = [s.trial.splits for s in tried.values() if "train" not in s.trial.splits]
    given = [split for splits in held_out for split in splits]
    for name, (paths, place, trial) in tried.items():
        settings = {"kind": "text"} | trial.guess.settings
        is_text = TRAITS[settings["kind"]].plain_text
        params["sources"][name] = commented if paths is sources[-1] else yaml.map()
        _put(params["sources"][name], {"path": place.as_posix()} | settings)

        chosen = [f"{key}: {as_yaml(value)}" for key, value in settings.items()]
        if trial.splits.keys() - {"train"}:
            noun = "splits" if len(trial.splits) > 1 else "split"
            chosen.append(f"ready-made {noun} {', '.join(trial.splits)}")
        for section, values in _changes(trial, is_text, given).items():
            chosen += [f"{section}.{key}: {value}" for key, value in values.items()]
            if len(sources) > 1:
                values = {"overrides": params[section].get("overrides", {}) | {name: values}}
            _put(params[section], values)
        # The next power of two, or the one after it if some documents were not read.
        needed = min(1 << ((trial.max_tokens - 1).bit_length() + (not trial.complete)), 1 << 24)
        if not is_text and needed > params["window"]["context_length"]:
            params["window"]["context_length"] = needed
            chosen.append(f"window.context_length: {needed}, to cut no {settings['kind']}")
        said.append(f"source {name}: {'; '.join(chosen)}")
        said += report(trial, name, place)
        if len(paths) > 1:
            copies |= {path: place / path.name for path in paths}
            said.append(f"its files are copied to {place.as_posix()}, as DVC tracks one path")
        if to_do := trial.error or trial.question:
            said.append(f"to do, under sources.{name} in params.yaml: {to_do}")
    out = io.BytesIO()
    yaml.dump(params, out)
    return out.getvalue(), copies, said


def _hold_out_by_paths(sources: list[_Source], project: Path) -> None:
    """Give each trial the split that its source's path is named for, as ingest will.

    Ingest sees one source at a time, so it would ask about news_dev.txt. Beside a source that is
    named for train, that name is plain, and `files` is set to say so.
    """
    names = [source.paths[0].absolute().name for source in sources]
    for source, name, split in zip(sources, names, splits_named(names), strict=True):
        trial = source.trial
        if split and name in held_out_among(names) and list(trial.splits) == ["train"]:
            trial.guess.settings["files"] = {split: trial.guess.settings.get("files", "*")}
            trial.splits = {split: trial.splits["train"]}
    by_their_paths = []
    for source in sources:
        by_names = source.trial.splits
        try:
            source.trial.splits = by_path(by_names, source.params, project)
        except InputError as error:
            source.trial.error = source.trial.error or str(error)
        if source.trial.splits != by_names:
            by_their_paths.append(source)
    if not any("train" in source.trial.splits or source.trial.error for source in sources):
        for source in by_their_paths:
            (split,) = source.trial.splits
            source.trial.error = nothing_to_train_on(split, source.params.files)


def _yaml() -> YAML:
    yaml = YAML()
    yaml.width, yaml.preserve_quotes, yaml.default_flow_style = 10_000, True, None
    yaml.representer.add_representer(
        type(None), lambda writer, _: writer.represent_scalar("tag:yaml.org,2002:null", "null")
    )
    return yaml


def _put(section: Any, values: dict[str, Any]) -> None:
    """Update a section. Its last key stays last, as ruamel ties the comments below it to it."""
    keys = list(section)
    section.update(values)
    if keys:
        section.move_to_end(keys[-1])


def _name(paths: list[Path], taken: list[str]) -> str:
    """Name a source after its first file, with only characters that are safe in a stage's name."""
    stem = paths[0].absolute().name
    name = re.sub(r"[^a-z0-9]+", "_", stem.lower().split(".")[0]).strip("_")[:40]
    if not re.match(r"[a-z]", name) or name in ("true", "false", "null", "train"):
        name = "corpus"
    while name in taken:
        name += "_2"
    return name


def _try_source(paths: list[Path], name: str, project: Path) -> tuple[Path, Trial]:
    """Return the source's `path`, and what a trial read of its files found."""
    paths[:] = [path.expanduser() for path in paths]
    for path in paths:
        if not path.exists():
            raise InputError(f"--source {path}: there is no such file or folder")
        if len(paths) > 1 and not path.is_file():
            raise InputError(f"{path} is a folder; give it a --source of its own")
    names = [path.name for path in paths]
    with tempfile.TemporaryDirectory() as scratch:
        if len(paths) == 1:
            return _source_path(paths[0], project), try_source(paths[0], Path(scratch), [])
        place = Path("data/raw", name)
        if len(set(names)) < len(names):
            raise InputError("two files of one --source have the same name; name their folder")
        if (project / place).exists():
            raise InputError(f"{project / place} is in the way; name that folder as the source")
        (together := Path(scratch, "files")).mkdir()
        for path in paths:
            shutil.copyfile(path, together / path.name)
        return place, try_source(together, Path(scratch, "unpacked"), names)


def _source_path(path: Path, project: Path) -> Path:
    """A path outside the project is absolute, as a queued experiment runs in a copy elsewhere."""
    source, root = path.parent.resolve() / path.name, project.resolve()
    source = source.resolve() if source.is_dir() else source  # a link's own name gives the format
    if (root / "data/export").is_relative_to(source):
        raise InputError(
            f"--source {path} would hold the project's outputs; "
            "make the project outside it, or name the files themselves"
        )
    if "${" in str(source):
        raise InputError(f"DVC would take the ${{ in {source} for a variable; rename it")
    return source.relative_to(root) if source.is_relative_to(root) else source


def _changes(trial: Trial, is_text: bool, given: list[str]) -> dict[str, dict[str, Any]]:
    """Return the params to change, by section. `given` has the splits that other sources are."""
    changes: dict[str, dict[str, Any]] = {}
    if is_text and trial.is_list:
        changes["clean"] = {"unit": "line"}
    missing = [split for split in ("valid", "test") if split not in trial.splits]
    if not missing or "train" not in trial.splits:
        return changes
    count = _count_to_hold_out(trial, is_text, len(missing))
    sizes = {} if count is None else dict.fromkeys(missing, count)
    if sizes := sizes | {split: 0 for split in missing if split in given}:
        changes["split"] = sizes
    return changes


def _count_to_hold_out(trial: Trial, is_text: bool, splits: int) -> int | None:
    """Return how many documents each held-out split gets, or None if the default share will do."""
    groups = len(set(trial.lines) if is_text and trial.is_list else trial.hashes)
    if trial.error or not trial.complete or groups >= FEW_DOCUMENTS:
        return None
    if is_text and groups < 100:  # `split.by: auto` then splits by position
        return 0 if trial.train_bytes < LITTLE_TEXT else None
    return max(round(groups / 20), 1) if groups > splits else 0
