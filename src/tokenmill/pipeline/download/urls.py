"""Fetch all the files that `url` names, several at once, and lay them out in a folder."""

import os
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path, PureWindowsPath

from tqdm import tqdm

from tokenmill.errors import InputError, counted
from tokenmill.params import DownloadParams
from tokenmill.pipeline.download.cache import CACHE, CachedFile, fetch_cached
from tokenmill.pipeline.download.filesystems import StoredFile, find_files
from tokenmill.pipeline.download.remote import RemoteFile
from tokenmill.pipeline.download.web import WebFile, parts_of
from tokenmill.pipeline.ingest import archives


def fetch_urls(download: DownloadParams, folder: Path) -> str:
    """Download into the empty `folder`, and return a summary for the user."""
    files = _files_by_name(download)
    if len(files) > 1:
        return _fetch_several(files, download, folder)
    ((name, file),) = files.items()
    name, cached = download.name or name, fetch_cached(file, download)
    if download.sha256 and cached.sha256 != download.sha256.lower():
        raise InputError(
            f"the file's sha256 is {cached.sha256}, not {download.sha256}; "
            "check `url`. Only if you know why the file has changed, set `sha256` to the first"
        )
    summary = f"{name}, {cached.path.stat().st_size:,} bytes"
    summary += f", unchanged in {CACHE.as_posix()}" * cached.reused
    if download.unpack and archives.is_archive(name):
        count, links = _unpack(cached.path, name, folder, download.max_growth)
        summary += f", unpacked to {counted(count, 'files')}{_left_out(links)}"
    else:
        _copy(cached.path, _inside(folder, name))
    return summary if download.sha256 else f"{summary}; to pin it, add `sha256: {cached.sha256}`"


def _fetch_several(files: dict[str, RemoteFile], download: DownloadParams, folder: Path) -> str:
    """An archive becomes a folder of its own name, so that no two can write the same file."""
    for key in ("sha256", "name"):
        if getattr(download, key):
            raise InputError(f"`{key}` is for one file, but `url` names {len(files):,}; remove it")
    links: list[str] = []

    def fetch(name: str) -> CachedFile:
        target = _inside(folder, name)
        try:
            cached = fetch_cached(files[name], download)
        except InputError as error:
            raise InputError(f"{name}: {error}") from None
        if download.unpack and archives.is_archive(name):
            left_out = _unpack(cached.path, name, target, download.max_growth)[1]
            links.extend(f"{name}/{link}" for link in left_out)
        else:
            _copy(cached.path, target)
        return cached

    with ThreadPoolExecutor(download.parallel) as threads:
        results = threads.map(fetch, files)  # an error cancels the files that have not begun
        done = list(tqdm(results, total=len(files), unit=" files", delay=1, disable=None))
    size = sum(cached.path.stat().st_size for cached in done)
    reused = sum(cached.reused for cached in done)
    return (
        f"{counted(len(done), 'files')}, {size:,} bytes; {len(done) - reused:,} fetched, "
        f"{reused:,} unchanged in {CACHE.as_posix()}{_left_out(sorted(links))}"
    )


def _files_by_name(download: DownloadParams) -> dict[str, RemoteFile]:
    """Name each file by its path below the deepest folder that all the URLs share.

    So train/ and test/ stay in the names, and a pattern's further matches rename no earlier file.
    """
    folders, files = [], []
    for url in download.urls:
        fixed, matches = _find(url, download)
        if not matches:
            raise InputError(f"{url} matches no file; correct it")
        folders += [fixed, *(file.parts[:-1] for file in matches)]
        files += matches
    shared = len(os.path.commonprefix(folders))  # noqa: RUF071 (of lists, so of whole names)
    by_name: dict[str, RemoteFile] = {}
    for file in files:
        name = "/".join(file.parts[shared:])
        if by_name.setdefault(name, file).address != file.address:
            raise InputError(
                f"two files of `url` would be saved as {name}; make a download of each"
            )
    return dict(sorted(by_name.items()))


def _find(url: str, download: DownloadParams) -> tuple[list[str], list[RemoteFile]]:
    """Return the parts of a URL's path before any wildcard, and the files that it names."""
    if not re.match("https?://", url, re.IGNORECASE):
        fixed, paths = find_files(url)
        return StoredFile(url, fixed).parts, [StoredFile(url, path) for path in paths]
    if "*" not in url.partition("?")[0]:
        return parts_of(url), [WebFile(url, download)]
    # These are the links of a folder's index page. With trust_env, it uses proxies and ~/.netrc.
    fixed, links = find_files(url, client_kwargs={"trust_env": True})
    named = [link for link in links if parts_of(link)[-1]]  # unlike ?C=N, which sorts the page
    return parts_of(fixed), [WebFile(link, download) for link in named]


def _inside(folder: Path, name: str) -> Path:
    spelled = PureWindowsPath(name)  # it knows both slashes, and drives
    if spelled.anchor or ".." in spelled.parts or not spelled.parts:
        raise InputError(f"{name!r} would be written outside its folder; refused")
    return folder.joinpath(*spelled.parts)


def _copy(cached: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    target.touch(exist_ok=False)  # the disk may take A.txt and a.txt for one name
    shutil.copyfile(cached, target)


def _unpack(archive: Path, name: str, folder: Path, max_growth: int) -> tuple[int, list[str]]:
    """Write plain files only, and never a link, so that no name can lead out of the folder.

    Return the number of files, and the names of the links and devices.
    """
    files, links = 0, []
    limit = archives.GrowthLimit(name, archive.stat().st_size, max_growth)
    try:
        for member, content in archives.members(archive, name, limit):
            target = _inside(folder, member)
            if content is None:
                links.append(member)
                continue
            target.parent.mkdir(parents=True, exist_ok=True)
            with target.open("wb") as copy:
                shutil.copyfileobj(content, copy)
            files += 1
    except archives.DamagedError as error:
        raise InputError(f"{name} {error}; check `url`, or set `unpack` to false") from None
    return files, links


def _left_out(links: list[str]) -> str:
    return f"; links and devices left out: {', '.join(links)}" if links else ""
