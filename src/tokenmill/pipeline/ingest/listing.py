"""List a source's files, those inside archives too, in an order that is the same everywhere."""

import fnmatch
import os
import re
import shutil
import unicodedata
from collections.abc import Callable, Iterator
from itertools import pairwise
from pathlib import Path

import msgspec

from tokenmill.errors import InputError
from tokenmill.params.sources import Patterns, SourceParams
from tokenmill.pipeline.ingest import archives
from tokenmill.runner.deps import watched_by_dvc
from tokenmill.shards.excerpts import Excerpt
from tokenmill.shards.folders import CHECKSUMS

MAX_ARCHIVE_DEPTH = 3
HIDDEN = "hidden or system file"
_SYSTEM = re.compile(
    r"(^|/)(\.(?!\./)[^/]*|~\$[^/]*|[^/]*(~|\.dvc)|__MACOSX|__pycache__|Thumbs\.db|desktop\.ini"
    r"|\$RECYCLE\.BIN|System Volume Information|lost\+found|Icon\r)(/|$)",
    re.IGNORECASE,
)


class ListedFile(msgspec.Struct, frozen=True, array_like=True):
    """A file of a source. Selection fills in how to read it, and the plan `span`."""

    name: str  # inside the source's path
    path: Path
    size: int
    format: str = ""
    encoding: str = "utf-8"
    target: "ListedFile | None" = None  # of line-aligned pairs, the file with the other side
    in_place: bool = False  # whether `name` leads to it from the source's folder
    span: tuple[int, int, int] | None = None  # the part to read: start, end, and lines before it

    @property
    def codec(self) -> str | None:
        return archives.suffixes(self.name)[1]

    @property
    def sides(self) -> "list[ListedFile]":
        return [self, self.target] if self.target else [self]


Files = list[ListedFile]


def unread_file(name: str, why: str) -> Excerpt:
    return Excerpt("files not read", name, 0, why)


def as_list(patterns: Patterns) -> list[str]:
    return [patterns] if isinstance(patterns, str) else patterns


def matcher(patterns: Patterns) -> Callable[[str], bool]:
    """A pattern matches a file or a folder at any depth; with a leading slash, at the top only."""
    globs = []
    for pattern in as_list(patterns):
        pattern = unicodedata.normalize("NFC", pattern).replace("**/", "*").removeprefix("./")
        start = "/" if pattern.startswith("/") else "*/"
        for spelling in {pattern, pattern.replace("[", "[[]")}:  # a name may hold brackets
            globs.append(fnmatch.translate(f"{start}{spelling.strip('/')}/*"))
    match = re.compile("|".join(globs) or "(?!)").match
    return lambda name: bool(match(f"/{name}/"))


def list_files(source: SourceParams, scratch: Path) -> tuple[list[ListedFile], list[Excerpt]]:
    """Return the files, sorted by name, and those left out. Archives are unpacked in `scratch`."""
    root = Path(source.path)
    if not root.exists():
        advice = "a pattern goes in `files`" if "*" in source.path else "correct `path`"
        raise InputError(f"there is no such file or folder; {advice}")
    lister = _Lister(source, scratch)
    if root.is_dir():
        found = lister.walk(root, "", watched_by_dvc(root))
    else:
        found = lister.expand(_listed(_portable(root.name), root))
    files = sorted(found, key=lambda file: file.name)
    for first, second in pairwise(files):
        if first.name == second.name:
            raise InputError(f"two files are named {first.name}; rename one")
    return files, sorted(lister.unread, key=lambda excerpt: excerpt.file)


def _listed(name: str, path: Path) -> ListedFile:
    in_place = f"/{path.as_posix()}".endswith(f"/{name}")
    return ListedFile(name, path, path.stat().st_size, in_place=in_place)


def _portable(name: str) -> str:
    """macOS may decompose a name's accents, and elsewhere a name need not be text at all."""
    return unicodedata.normalize("NFC", os.fsencode(name).decode(errors="backslashreplace"))


class _Lister:
    def __init__(self, source: SourceParams, scratch: Path) -> None:
        self.source, self.scratch = source, scratch
        self.excluded = matcher(source.exclude)
        self.unread: list[Excerpt] = []
        self.unpacked = 0

    def wanted(self, name: str, own_name: str) -> bool:
        hidden = _SYSTEM.search(own_name)
        if hidden or self.excluded(name):
            self.unread.append(unread_file(name, HIDDEN if hidden else "it matches `exclude`"))
            return False
        return True

    def walk(
        self, folder: Path, prefix: str, watched: Callable[[Path], bool]
    ) -> Iterator[ListedFile]:
        for item in sorted(os.scandir(folder), key=lambda item: item.name):
            name = prefix + _portable(item.name)
            if item.name == CHECKSUMS or not self.wanted(name, item.name):
                continue
            path = folder / item.name
            if item.is_file() and not watched(path):
                self.unread.append(unread_file(name, "it matches .dvcignore"))
            elif item.is_file():
                yield from self.expand(_listed(name, path))
            elif not item.is_dir():
                raise InputError(f"{name} is a broken link or no plain file; add it to `exclude`")
            elif item.is_symlink() or (path / ".dvc").is_dir():
                what = "a link to a folder" if item.is_symlink() else "a DVC project"
                raise InputError(
                    f"{name} is {what}, in which DVC would miss edits; "
                    "add it to `exclude`, and make it a source of its own"
                )
            else:
                yield from self.walk(path, f"{name}/", watched)

    def expand(
        self, file: ListedFile, limit: archives.GrowthLimit | None = None, depth: int = 0
    ) -> Iterator[ListedFile]:
        """Yield a plain file, or the files in an archive."""
        if not archives.is_archive(file.name):
            yield file
            return
        if depth == MAX_ARCHIVE_DEPTH:
            raise InputError(f"{file.name}: archives nest over {depth} deep; unpack it first")
        limit = limit or archives.GrowthLimit(file.name, file.size, self.source.max_growth)
        self.scratch.mkdir(parents=True, exist_ok=True)
        try:
            for member, content in archives.members(file.path, file.name, limit):
                member = re.sub(r"^(\.?/)+", "", _portable(member).replace("\\", "/"))
                name = f"{file.name}/{member}"
                if not self.wanted(name, member):
                    continue
                if content is None:
                    self.unread.append(unread_file(name, "a link or a device inside an archive"))
                    continue
                self.unpacked += 1
                path = self.scratch / str(self.unpacked)  # its own name could lead elsewhere
                with path.open("wb") as copy:
                    shutil.copyfileobj(content, copy)
                inner = ListedFile(name, path, path.stat().st_size)
                yield from self.expand(inner, limit, depth + 1)
        except archives.DamagedError as error:
            raise InputError(f"{file.name} {error}; replace it, or add it to `exclude`") from None
