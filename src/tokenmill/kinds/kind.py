"""What the stages ingest, tokenize and window ask of a kind."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, Protocol

import pyarrow as pa

from tokenmill.errors import InputError
from tokenmill.kinds.examples import Examples
from tokenmill.kinds.languages import with_language
from tokenmill.params import SourceParams, TokenizeParams, WindowParams
from tokenmill.shards.excerpts import Excerpt
from tokenmill.shards.ids import Engine, Ids
from tokenmill.shards.ledger import Tally
from tokenmill.shards.outputs import Frame, Vocab
from tokenmill.shards.tokens import TokenShard


class Parts(NamedTuple):
    """The parts of some documents, end to end. A part is a text with a Role."""

    counts: list[int]  # how many each document has
    roles: bytes
    texts: list[str]


class Reader(ABC):
    """Turns the rows of one file into documents. `columns` and `read` raise BadRecordError."""

    # Whether, with no `field`, it tells a prompt and a reply by the names of their columns.
    has_known_forms = False
    # Columns that it does not read, but must see, as they can change what should be trained on.
    watched_columns: tuple[str, ...] = ()

    def __init__(self, source: SourceParams, predict: bool) -> None:
        self.source, self.predict = source, predict  # in the predict split, answers may be missing
        self.infers_columns = self.has_known_forms and not source.field

    @abstractmethod
    def columns(self, header: dict[str, Any]) -> tuple[list[str], list[str]]:
        """The columns that a row must have, and those that are read if it has them.

        Ingest names all others as not read, and under `infers_columns` stops if one holds text.
        """

    def field_with(self, row: Any, columns: list[str]) -> list[str] | dict[str, str] | None:
        """The `field` that would put these columns before the row's prompt, if there is one."""
        return None

    def question_about(self, name: str, cell: Any) -> str | None:
        """What the user must settle first, if this cell of a watched column is left unread.

        Ingest ends it with the line that ignores the column.
        """
        return None

    @abstractmethod
    def read(self, rows: list[Any], notes: Counter[str]) -> Parts:
        """One document for each row. What is counted in `notes` goes into the ledger."""


class TextEncoder(Protocol):
    """The tokenizer, in a form in which only a special token's alias gives that token's id."""

    tokenizer: Any
    special: dict[str, int]  # ids by spelling

    def alias(self, token_id: int) -> str: ...
    def with_aliases(self, texts: list[str], spellings: Iterable[str]) -> list[str]: ...
    def engine_for(self, texts: pa.StringArray, tally: Tally, aliases: bool = False) -> Engine: ...


class Kind(ABC):
    reader: type[Reader]

    @abstractmethod
    def frame(
        self,
        source: SourceParams,
        params: TokenizeParams,
        vocab: Vocab,
        load_encoder: Callable[[], TextEncoder],
    ) -> Frame:
        """Settle what goes around this source's texts. Loading the encoder takes a while."""

    @abstractmethod
    def encode(
        self,
        records: pa.Table,
        frame: Frame,
        encoder: TextEncoder,
        tally: Tally,
        dropped: list[Excerpt],
    ) -> tuple[pa.Table, Ids]:
        """The records with their parts as they were encoded, and the ids of each part.

        A record may become several. One that is left out goes into `tally` and `dropped`.
        """

    @abstractmethod
    def examples(
        self, shard: TokenShard, window: WindowParams, frame: Frame, packed: bool
    ) -> Examples:
        """The examples for the modes single and pack, truncated as `window.too_long` says."""


def bos_and_eos(
    params: TokenizeParams, vocab: Vocab, *, bos: bool, eos: bool, target: bool = False
) -> tuple[list[int], list[int]]:
    """The ids that open and close a text, or with `target` the target side of a pair.

    `bos` and `eos` say what `auto` means for this kind.
    """
    bos = bos if params.bos == "auto" else params.bos
    eos = eos if params.eos == "auto" else params.eos
    own_head = vocab.target_head if target else vocab.head
    head = (own_head or [special_id(vocab, "bos", "tokenize.bos")]) if bos else []
    tail = (vocab.tail or [special_id(vocab, "eos", "tokenize.eos")]) if eos else []
    return with_language(head, params, vocab, target), with_language(tail, params, vocab, target)


def special_id(vocab: Vocab, role: str, needed_by: str) -> int:
    if role not in vocab.special:
        raise InputError(
            f"{needed_by} needs a {role} token, and the tokenizer has none; "
            f"name one under vocab.special, as in {{{role}: <{role}>}}. A token that it lacks is "
            "added, and the model's embeddings must then be resized"
        )
    return vocab.special[role]
