"""Chats: a document is a list of turns, which a template renders. The replies are the targets.

| stage | file | job |
|---|---|---|
| ingest | reader, preamble, turns, content | Find the turns in a row, and make parts of each |
| tokenize | settings | Chooses the template |
| | records | Has `rendering/` make the examples of each chat in a shard |
| | encode | Encodes them |
| window | examples | Truncates examples by whole turns |
"""

from collections.abc import Callable
from typing import TYPE_CHECKING

import pyarrow as pa

from tokenmill.kinds.chat.encode import encode_chats
from tokenmill.kinds.chat.examples import chat_examples
from tokenmill.kinds.chat.reader import ChatReader
from tokenmill.kinds.chat.records import render_chats
from tokenmill.kinds.chat.settings import chat_format
from tokenmill.kinds.chat.turns import Part
from tokenmill.kinds.examples import Examples
from tokenmill.kinds.kind import Kind, TextEncoder
from tokenmill.params import SourceParams, TokenizeParams, WindowParams
from tokenmill.shards.excerpts import Excerpt
from tokenmill.shards.ids import Ids
from tokenmill.shards.ledger import Tally
from tokenmill.shards.outputs import Frame, Vocab
from tokenmill.shards.tokens import TokenShard

if TYPE_CHECKING:  # ingest and window need no Jinja
    from tokenmill.kinds.chat.rendering.outlines import RenderedExample
    from tokenmill.kinds.chat.rendering.renderer import Renderer


class Chat(Kind):
    reader: type[ChatReader] = ChatReader

    def frame(
        self, source: SourceParams, params: TokenizeParams, vocab: Vocab, load_encoder: Callable
    ) -> Frame:
        return Frame(chat=chat_format(source, params, vocab, load_encoder()))

    def encode(
        self,
        records: pa.Table,
        frame: Frame,
        encoder: TextEncoder,
        tally: Tally,
        dropped: list[Excerpt],
    ) -> tuple[pa.Table, Ids]:
        assert frame.chat
        records = render_chats(records, frame.chat, encoder, tally, dropped, self.render)
        return records, encode_chats(records, encoder, tally)

    def render(
        self, renderer: "Renderer", parts: list[Part], predict: bool
    ) -> list["RenderedExample"]:
        examples = renderer.render(parts, predict)
        if len(examples) > 1:
            renderer.notes["chats divided into several examples"] += 1
        return examples

    def examples(
        self, shard: TokenShard, window: WindowParams, frame: Frame, packed: bool
    ) -> Examples:
        return chat_examples(shard, window)


KIND = Chat()
