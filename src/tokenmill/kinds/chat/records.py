"""Render a shard of chats. Each example of a chat becomes a record of its own."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from tokenmill.arrays import lists, numbers, offsets_of, with_columns
from tokenmill.errors import BadRecordError, InputError
from tokenmill.format import PREDICT
from tokenmill.kinds.chat.turns import Part
from tokenmill.kinds.kind import TextEncoder
from tokenmill.shards.excerpts import EXCERPT_CHARS, EXCERPTS_PER_REASON, Excerpt
from tokenmill.shards.ledger import Tally
from tokenmill.shards.outputs import ChatFormat

if TYPE_CHECKING:
    from tokenmill.kinds.chat.rendering.outlines import RenderedExample
    from tokenmill.kinds.chat.rendering.renderer import Renderer

MOST_REPEATED_BYTES = 1 << 30  # in one shard, as Arrow's offsets must stay under twice this


def render_chats(
    records: pa.Table,
    chat: ChatFormat,
    encoder: TextEncoder,
    tally: Tally,
    dropped: list[Excerpt],
    render: Callable[["Renderer", list[Part], bool], list["RenderedExample"]],
) -> pa.Table:
    """`render` makes the examples of one record's parts, and is told if it is in predict."""
    # Imported here, as ingest and window need no Jinja.
    from tokenmill.kinds.chat.rendering.renderer import Renderer
    from tokenmill.kinds.chat.rendering.template import MissingArgumentError

    renderer, repeated = Renderer(chat, encoder), 0
    rows: list[int] = []
    examples: list[RenderedExample] = []
    columns = [records[name].to_pylist() for name in ("roles", "texts")]
    predict = (numbers(records["split"]) == PREDICT).tolist()
    for row, (roles, texts) in enumerate(zip(*columns, strict=True)):
        try:
            rendered = render(renderer, list(zip(roles, texts, strict=True)), predict[row])
        except BadRecordError as error:
            file, line = records["file"][row].as_py(), records["line"][row].as_py()
            refusal = f"{file}:{line}: the chat template refuses this conversation: {error}"
            if isinstance(error, MissingArgumentError):
                raise InputError(refusal) from None
            if not chat.skip_refused:
                raise InputError(
                    f"{refusal}. Change such chats with a `map`, or drop and count them all with "
                    "the source's `on_error: skip`. Choose another tokenize.template only if the "
                    "model will also be prompted with it"
                ) from None
            tally.drop(error.reason)
            if len(dropped) < EXCERPTS_PER_REASON:
                text = "\n".join([f"({error})", *texts])[:EXCERPT_CHARS]
                dropped.append(Excerpt(error.reason, file, line, text))
            continue
        rows += [row] * len(rendered)
        examples += rendered
        if len(rendered) > 1:
            repeated += sum(len("".join(example.texts).encode()) for example in rendered[:-1])
            if repeated > MOST_REPEATED_BYTES:
                raise InputError(
                    f"{records['file'][row]}:{records['line'][row]}: this chat template rewrites "
                    f"earlier replies, so this chat needs {len(rendered):,} examples, and those of "
                    "its shard are over 1 GB; drop the longest chats with clean.max_chars, or "
                    "divide them"
                )
    for what, count in renderer.notes.items():
        tally.note(what, count)
    return _with_examples(records.take(np.array(rows, int)), examples)


def _with_examples(records: pa.Table, examples: list["RenderedExample"]) -> pa.Table:
    """The records with the parts of one example each, ready for `encode_chats`."""
    offsets = offsets_of([len(example.roles) for example in examples])
    roles = np.frombuffer(b"".join(example.roles for example in examples), np.uint8)
    flags = np.frombuffer(b"".join(example.flags for example in examples), np.uint8)
    texts = pa.array([text for example in examples for text in example.texts], pa.string())
    columns = {"roles": roles, "flags": flags, "texts": texts}
    return with_columns(records, **{name: lists(each, offsets) for name, each in columns.items()})
