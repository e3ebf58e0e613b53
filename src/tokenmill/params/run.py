"""The section `run`: how the work is done. It never changes the output."""

from typing import Annotated, Literal

from msgspec import Meta

from tokenmill.params.section import Positive, Section


class RunParams(Section, frozen=True, kw_only=True):
    engine: Literal["local", "ray"] = "local"
    """Run jobs on this machine, or on Ray."""
    workers: Positive | None = None
    """How many processes to use. By default, there is one per core, as memory allows."""
    address: str | None = None
    """The Ray head's HOST:PORT. By default, `$RAY_ADDRESS` is used, or else a local cluster is
    started."""
    memo_gb: Annotated[float, Meta(ge=0)] | None = None
    """The size of data/memo, the cache of finished shards. 0 turns it off. By default, it holds the
    latest build plus 5 GB."""
