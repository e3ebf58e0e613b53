"""The section `clean`."""

from typing import Annotated, Literal

from tokenmill.base.params.section import Overridable, about


class Clean(Overridable, frozen=True, kw_only=True):
    unit: Annotated[
        Literal["document", "paragraph", "line"], about("What becomes a record with its own ends.")
    ] = "document"
    normalize: Annotated[
        Literal["NFC", "NFKC", "NFD", "NFKD", "none"], about("The Unicode normal form.")
    ] = "NFC"
    dedup: Annotated[Literal["none", "exact", "near"], about("Which duplicates to drop.")] = "none"
