"""The section `run`: how the work is done, never what comes out."""

from typing import Annotated, Literal

from tokenmill.base.params.section import Positive, Section, about


class Run(Section, frozen=True, kw_only=True):
    engine: Annotated[Literal["local", "ray"], about("Where shards are worked on.")] = "local"
    workers: Annotated[Positive | None, about("How many processes. Null: one a core.")] = None
