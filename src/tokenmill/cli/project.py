"""Make a project, or bring its code up to the installed version. No file of the user's is lost."""

import json
import os
import shlex
import shutil
import subprocess
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

from ruamel.yaml import YAML

import tokenmill
from tokenmill.cli.first_params import params_for
from tokenmill.cli.schema import SCHEMA, schema_text
from tokenmill.errors import InputError, counted
from tokenmill.format import digest
from tokenmill.params import load_params
from tokenmill.shards.folders import (
    CODE,
    EXPORT_ENTRIES,
    HOOKS,
    MEMO,
    METRICS,
    STAGE_FOLDERS,
    TOKENIZERS,
    write_json,
)

PACKAGE = Path(tokenmill.__file__).parent
# A wheel has the rest of a project beside the package, and a checkout has it above src/.
_IN_WHEEL = PACKAGE.with_name("tokenmill_project")
TEMPLATE = _IN_WHEEL if _IN_WHEEL.is_dir() else PACKAGE.parent.parent
# It has the digest of each file of code as it was copied, so an upgrade can tell the user's edits.
STAMP = ".tokenmill.json"
PARAMS = "params.yaml"
OUTPUTS = [*STAGE_FOLDERS, METRICS, MEMO, CODE, *EXPORT_ENTRIES]
RULES = {
    ".gitignore": [
        "__pycache__/", "/.venv/", "/dvc_plots/", "/report.html",
        "/data/*", "!/data/raw/", "!/data/tokenizers/",
    ],
    ".gitattributes": ["* -text"],  # DVC hashes bytes, so git must not change line ends
    ".dvcignore": ["__pycache__"],
    ".dvc/.gitignore": ["/config.local", "/tmp", "/cache"],
}  # fmt: skip

Contents = dict[str, bytes]


def create(folder: Path, sources: list[list[Path]]) -> list[str]:
    """Make a project, and return lines to print. All checks come before anything is written."""
    if (folder / STAMP).exists():
        raise InputError(f"{folder} is a project already; --upgrade brings its code up to date")
    if not shutil.which("git"):
        raise InputError("a project needs git, which is not on the PATH; install it")
    code = _code()
    _check_nothing_in_the_way(folder, code, bool(sources))
    own = _read(TEMPLATE, PARAMS, HOOKS, ".dvc/config", TOKENIZERS)
    said: list[str] = []
    copies: dict[Path, Path] = {}
    if sources:
        own[PARAMS], copies, said = params_for(own[PARAMS], sources, folder)
    elif not (folder / PARAMS).exists():
        own |= _read(TEMPLATE, "data/raw")

    missing = {name: data for name, data in (code | own).items() if not (folder / name).exists()}
    _write(folder, missing)
    for origin, copy in copies.items():
        (folder / copy).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(origin, folder / copy)
    said += _add_rules(folder)
    _stamp(folder, code)
    said += _set_up_git(folder, [*missing, *RULES, STAMP])
    go = "" if folder.resolve() == Path.cwd() else f"cd {shlex.quote(str(folder))} && "
    return [f"made a project in {folder}", *said, f"next: {go}dvc repro"]


def upgrade(folder: Path) -> list[str]:
    """Replace the code that the user has not edited. Where both changed, write NAME.new."""
    try:
        copied = dict(json.loads((folder / STAMP).read_bytes())["files"])
    except (FileNotFoundError, ValueError, LookupError, TypeError):
        raise InputError(
            f"{folder / STAMP} is missing or damaged, so edits cannot be told from old code; "
            "restore it with git, or leave out --upgrade to make a project"
        ) from None
    code, said, changed = _code(), [], 0
    for name in sorted(code.keys() | copied.keys()):
        path = folder / name
        if not path.resolve().is_relative_to(folder.resolve()):
            said.append(f"kept {name}, which lies outside the project")
            continue
        current = digest(path.read_bytes()) if path.exists() else None
        new = digest(code[name]) if name in code else None
        if current == new:
            continue
        if current in (None, copied.get(name)):
            changed += 1
            _write(folder, {name: code[name]}) if new else _remove(path)
        elif new is None:
            said.append(f"kept your edited {name}, which this version no longer has")
        elif new != copied.get(name) or Path(f"{path}.new").exists():
            _write(folder, {f"{name}.new": code[name]} if new != copied.get(name) else {})
            said.append(f"kept your edited {name}; merge {name}.new into it, then delete that")
        else:
            said.append(f"kept your edited {name}, which this version does not change")
    said += _add_rules(folder)
    _stamp(folder, code)
    try:
        _check_params(folder)
    except InputError as error:
        said.append(f"to do: {error}")
    summary = counted(changed, "files changed")
    return [f"{folder} is at tokenmill {version('tokenmill')}: {summary}", *said]


def _code() -> Contents:
    """Return the files that a project gets from tokenmill, and that an upgrade replaces."""
    code = _read(TEMPLATE, "dvc.yaml", "stages") | {SCHEMA: schema_text().encode()}
    del code[HOOKS.as_posix()]
    return code | {f"src/{name}": data for name, data in _read(PACKAGE.parent, "tokenmill").items()}


def _read(root: Path, *names: str | Path) -> Contents:
    paths = sorted(path for name in names for path in (root / name, *(root / name).rglob("*")))
    named = {path.relative_to(root).as_posix(): path for path in paths if path.is_file()}
    return {name: path.read_bytes() for name, path in named.items() if "__pycache__" not in name}


def _write(folder: Path, files: Contents) -> None:
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)


def _remove(path: Path) -> None:
    """Remove a file of code, the bytecode beside it, and the folders that are then empty."""
    path.unlink()
    shutil.rmtree(path.parent / "__pycache__", ignore_errors=True)
    with suppress(OSError):  # the folder holds other files
        os.removedirs(path.parent)


def _check_nothing_in_the_way(folder: Path, code: Contents, new_params: bool) -> None:
    advice = f"move it, or make the project in a folder of its own, such as {folder / 'corpus'}"
    for name in [*code, *RULES, f"{TOKENIZERS}/README.md"]:
        path = folder / name
        for parent in path.parents:
            if parent.is_file():
                raise InputError(f"{parent} is a file, where the project needs a folder; move it")
        if name in code and path.exists() and (path.is_dir() or path.read_bytes() != code[name]):
            raise InputError(f"{path} is in the way; {advice}")
    for path in (folder / output for output in OUTPUTS):
        if path.exists():
            raise InputError(f"`dvc repro` would replace {path}; {advice}")
    if (folder / PARAMS).exists():
        if new_params:
            raise InputError(f"--source would replace {folder / PARAMS}; {advice}")
        try:
            _check_params(folder)
        except InputError as error:
            raise InputError(f"{error}. If the file is not for tokenmill, {advice}") from None


def _check_params(folder: Path) -> None:
    load_params(folder / PARAMS)
    has, needs = (YAML(typ="safe").load(root / PARAMS) for root in (folder, TEMPLATE))
    for section in sorted(needs.keys() - has.keys() - {"run"}):
        raise InputError(f"{folder / PARAMS}: DVC needs every section; add `{section}: {{}}`")


def _add_rules(folder: Path) -> list[str]:
    said = []
    for name, rules in RULES.items():
        path = folder / name
        had = path.read_bytes() if path.exists() else b""
        lines = [rule.encode() + b"\n" for rule in rules if rule.encode() not in had.splitlines()]
        gap = b"\n" if lines and had and not had.endswith(b"\n") else b""
        _write(folder, {name: had + gap + b"".join(lines)})
        if had and lines:
            said.append(f"added to your {name}: {', '.join(b''.join(lines).decode().splitlines())}")
    return said


def _stamp(folder: Path, code: Contents) -> None:
    files = {name: digest(data) for name, data in code.items()}
    write_json(folder / STAMP, {"version": version("tokenmill"), "files": files})


def _set_up_git(folder: Path, names: list[str]) -> list[str]:
    """Commit our own files in a new repository. In the user's, touch neither index nor history."""

    def git(*words: str) -> subprocess.CompletedProcess[str]:
        command = ["git", "-C", str(folder), *words]
        return subprocess.run(command, capture_output=True, text=True, errors="replace")

    later = "commit the new files before a sweep: `dvc exp run` starts from a commit"
    if git("rev-parse").returncode == 0 and git("check-ignore", "-q", "dvc.yaml").returncode:
        return [f"it is part of the git repository that was there; {later}"]
    if (done := git("init", "-q")).returncode:
        raise InputError(f"`git init` failed in {folder}: {done.stderr.strip()}")
    git("add", "--", *names)
    return [later] if git("commit", "-q", "-m", "Start a tokenmill project").returncode else []
