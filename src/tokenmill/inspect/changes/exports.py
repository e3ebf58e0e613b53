"""Open what one side of a diff names: an export, the workspace's, or that of a DVC revision."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import fsspec

from tokenmill.errors import InputError
from tokenmill.format import MANIFEST
from tokenmill.loader import Corpus, ExportError
from tokenmill.loader.storage.export import Export
from tokenmill.shards.folders import EXPORT

WORKSPACE = "workspace"
ExportName = str | os.PathLike[str] | Corpus


def _find_project(start: Path) -> Path | None:
    """The project that this folder is, or lies in."""
    folders = (start, *start.resolve().parents)
    return next((folder for folder in folders if is_project(folder)), None)


def is_project(folder: Path) -> bool:
    return (folder / "dvc.yaml").exists() and (folder / "params.yaml").exists()


@contextmanager
def open_export(
    name: ExportName, start: Path, storage_options: dict[str, Any] | None
) -> Iterator[Export]:
    """A folder wins over a revision of the same name only if it is an export or a project."""
    if isinstance(name, Corpus):
        yield name.export
    elif "://" in str(name):
        yield Export(name, storage_options)
    elif is_project(Path(name)):
        yield Export(Path(name) / EXPORT, None)
    elif (Path(name) / MANIFEST).exists() or not isinstance(name, str):
        yield Export(name, None)
    elif not (project := _find_project(start)):
        raise InputError(
            f"{name} is not a folder with a {MANIFEST}, and it cannot be a revision, because "
            f"{start.resolve()} is not inside a project; name the folders of two exports, or "
            "change to a project's folder"
        )
    elif name == WORKSPACE:
        yield Export(project / EXPORT, None)
    else:
        with _revision(project.resolve(), name) as export:
            yield export


@contextmanager
def _revision(project: Path, revision: str) -> Iterator[Export]:
    from dvc.api import DVCFileSystem
    from dvc.exceptions import DvcException
    from dvc.repo import Repo

    with ExitStack() as stack:
        try:
            # DVCFileSystem's own `rev` takes the project to be at the top of its git repository.
            repo = stack.enter_context(Repo(str(project)))
            stack.enter_context(repo.switch(revision))
        except DvcException as error:
            raise InputError(
                f"{revision} is neither a folder with a {MANIFEST} nor a revision of {project} "
                f"({error}); `git log` and `dvc exp list --all-commits` list the revisions"
            ) from None
        yield _RevisionExport(DVCFileSystem(repo), revision)


class _RevisionExport(Export):
    """Reads from DVC's cache, or else from its remote. Nothing is checked out or copied."""

    def __init__(self, files: fsspec.AbstractFileSystem, revision: str) -> None:
        self.files, self.revision = files, revision
        if not files.exists("/dvc.lock"):
            raise InputError(
                f"the revision {revision} has no dvc.lock, and so no export; "
                "name one that was committed after `dvc repro`"
            )
        super().__init__(revision, None)
        self.threads = 1  # DVC does not promise that threads may share its file system

    def _connect(self) -> tuple[fsspec.AbstractFileSystem, str]:
        return self.files, f"/{EXPORT.as_posix()}"

    def _read(self, path: str, start: int | None = None, end: int | None = None) -> bytes:
        try:
            return super()._read(path, start, end)
        except FileNotFoundError as error:
            raise OSError("it is neither in DVC's cache nor in a remote") from error

    def _check_sizes(self) -> None:
        """DVC lists files that it does not have, so only reading them tells."""

    def _unreadable(self, path: str, error: object) -> ExportError:
        return self._mismatch(path, f"cannot be read ({error})")

    def _mismatch(self, path: str, cause: str) -> ExportError:
        return ExportError(
            f"{EXPORT / path} of the revision {self.revision} {cause}; run `dvc push` where it was "
            "built, or check the revision out and run `dvc repro`"
        )
