"""The section `downloads`."""

import re

from tokenmill.errors import InputError
from tokenmill.format import SPLITS
from tokenmill.params.section import NonNegative, Positive, Section, check_keys

# A password, which may hold a slash. A port is none, nor is the end of github://owner:repo@commit.
_PASSWORD = r"(?<=://)(?<!github://)(?<!git://)[^\s/:@\[]*:(?!\d+[/?]|:)\S*(?=@)"
# A name alone, as in sftp://me@host, is no secret. But web servers take a token in its place.
_WEB_USER = r"((?<=http://)|(?<=https://))[^\s/?#]+(?=@)"
_SECRETS = "auth|authorization|credential|jwt|key|password|secret|sig|signature|token"
_IN_QUERY = rf"(?<=[?&;])([\w.-]*[_.-]|api|access|auth)?({_SECRETS})=[^\s&]*"
CREDENTIALS = re.compile(f"{_PASSWORD}|{_WEB_USER}|{_IN_QUERY}", re.IGNORECASE)


def hide_credentials(text: str) -> str:
    """
    >>> hide_credentials("ftp://me:secret@example.org/a.txt?token=1234&raw=1")
    'ftp://***@example.org/a.txt?***&raw=1'
    """
    return CREDENTIALS.sub("***", text)


class DownloadParams(Section, frozen=True, kw_only=True):
    url: str | list[str] | None = None
    """A file, folder or pattern, such as `s3://bucket/crawl/*.gz`, or a list of them."""
    sha256: str | None = None
    """The expected checksum, if `url` is a single file."""
    name: str | None = None
    """The name to save a single file under, in place of the URL's."""
    unpack: bool = True
    """Unpack a zip or tar archive."""
    max_growth: Positive = 200
    """A compressed file may unpack to this many times its size, or to 64 MiB if that is more."""
    retries: NonNegative = 4
    """How many times to retry after a temporary failure."""
    parallel: Positive = 8
    """How many files to fetch at once."""
    hub: str | None = None
    """A dataset on the Hugging Face Hub, such as `owner/dataset`."""
    config: str | None = None
    """The Hub dataset's configuration."""
    revision: str | None = None
    """The Hub dataset's branch, tag or commit."""
    splits: dict[str, str] = {}
    """Which Hub split becomes each of yours, as in `{train: train_sft}`. By default, all are
    taken."""
    rows: Positive | None = None
    """How many rows to take from the start of each Hub split."""

    @property
    def urls(self) -> list[str]:
        return [self.url] if isinstance(self.url, str) else self.url or []

    def check(self, place: str) -> None:
        if bool(self.url) == bool(self.hub):
            raise InputError(f"{place} needs either `url` or `hub`; give one of them")
        others = ("config", "revision", "splits", "rows") if self.url else ("sha256", "name")
        for key in others:
            if getattr(self, key):
                raise InputError(f"{place}.{key} goes with `{'hub' if self.url else 'url'}` only")
        for url in self.urls:
            if CREDENTIALS.search(url):
                raise InputError(
                    f"{place}.url has credentials in it, which git and dvc.lock would store; take "
                    "them out, and put them in the environment or in ~/.netrc, as "
                    "docs/downloads.md describes"
                )
            if not re.match(r"https?://[^/]|(?!https?:)\w+(://|::)", url, re.I):
                raise InputError(
                    f"{place}.url is {url!r}; start it with https://, s3:// or the like"
                )
        if self.sha256 and not re.fullmatch(r"[0-9a-fA-F]{64}", self.sha256):
            raise InputError(f"{place}.sha256 is {self.sha256!r}; give 64 hexadecimal digits")
        if self.name and not re.fullmatch(r"[^./\\][^/\\]*", self.name):
            raise InputError(f"{place}.name is {self.name!r}; give a plain file name")
        check_keys(f"{place}.splits", self.splits, SPLITS)
