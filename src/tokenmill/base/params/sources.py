"""The sections `downloads` and `sources`."""

from typing import Annotated, Literal

from tokenmill.base.params.section import Positive, Section, about
from tokenmill.format import Kind


class Download(Section, frozen=True, kw_only=True):
    url: Annotated[str | None, about("A file or archive to fetch.")] = None


class Source(Section, frozen=True, kw_only=True):
    path: Annotated[str, about("A file or a folder, anywhere.")]
    kind: Annotated[Kind, about("What a document is.")] = "text"
    files: Annotated[
        str | dict[str, str] | None, about("A pattern, or one for each ready-made split.")
    ] = None
    field: Annotated[str | list[str] | None, about("The column that holds the text.")] = None
    group: Annotated[
        str | None, about("A column; documents with the same value share a split.")
    ] = None
    keep: Annotated[list[str], about("Columns that travel to the batch (mode `single`).")] = []
    on_error: Annotated[
        Literal["fail", "skip"], about("Stop at a bad record, or count it, list it and go on.")
    ] = "fail"
    benchmark: Annotated[
        bool, about("Never export this source; drop training text that shares n-grams with it.")
    ] = False
    shard_bytes: Annotated[Positive, about("The text in one shard, the unit of work.")] = 1 << 24
