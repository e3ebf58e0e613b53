"""Render all chats that differ only in their texts at once.

A chat's outline is the chat with a placeholder for each text. Most chats share a few outlines, such
as "user, assistant, user, assistant". Each outline is rendered once, to format strings that the
texts of each chat then fill.
"""

import json
import re
from collections import Counter
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from tokenmill.format import Role
from tokenmill.kinds.chat.rendering.placeholders import (
    AS_JSON,
    EDGE,
    PLACEHOLDER,
    in_json,
    numbered_placeholder,
)
from tokenmill.kinds.chat.rendering.template import TemplateError
from tokenmill.kinds.chat.rendering.tracing import Trace
from tokenmill.kinds.chat.turns import REASONING_KEYS, THINK_END, THINK_START, Part

REMEMBERED_OUTLINES = 1024
_WITH_EDGES = re.compile(f"({EDGE})?{PLACEHOLDER.pattern}(?(1){EDGE})")
_THINK_TAG = re.compile(f"({THINK_START}|{THINK_END})")

Outline = tuple[Part, ...]


class RenderedExample(NamedTuple):
    """One example, with an entry for each of its parts. Special tokens are their aliases."""

    roles: bytes
    flags: bytes  # CONTEXT_ONLY and RESUMES
    texts: list[str]


class Rendering(NamedTuple):
    examples: list[RenderedExample]
    notes: Counter[str]
    refusal: TemplateError | None = None


class RenderedOutline(NamedTuple):
    rendering: Rendering  # its texts are format strings
    searched: set[str]  # it holds only for chats whose texts have none of these strings


class OutlineCache:
    def __init__(self, render: Callable[[Outline], tuple[Rendering, Trace]]) -> None:
        self._render = render
        self._rendered = lru_cache(REMEMBERED_OUTLINES)(self._render_to_formats)

    def render(self, parts: list[Part]) -> Rendering | None:
        """It is None if the template may treat this chat otherwise than its outline."""
        # An outline with tools or calls holds their JSON, and so is seldom used twice.
        texts = HiddenTexts(keep_edges=any(role in (Role.TOOLS, Role.CALLS) for role, _ in parts))
        found = self._rendered(texts.outline(parts), texts.has_edges)
        if not found and texts.has_edges:
            texts = HiddenTexts(keep_edges=True)
            found = self._rendered(texts.outline(parts), False)
        if not found or any(sought in text for sought in found.searched for text in texts.values()):
            return None
        examples, notes, refusal = found.rendering
        filled = [
            RenderedExample(roles, flags, [text.format_map(texts) for text in formats])
            for roles, flags, formats in examples
        ]
        return Rendering(filled, notes, refusal)

    def _render_to_formats(self, outline: Outline, edges: bool) -> RenderedOutline | None:
        """With `edges`, the formats are for texts that may have white space around them.

        Each placeholder then gets some. The template must keep or remove it whole, and it must
        change nothing else.
        """
        rendering, trace = self._render(_with_edges(outline) if edges else outline)
        for example in rendering.examples:
            example.texts[:] = (_as_format(text, edges) for text in example.texts)
        if trace.read or (edges and not self._ignores_edges(rendering.examples, outline)):
            return None
        return RenderedOutline(rendering, trace.searched)

    def _ignores_edges(self, examples: list[RenderedExample], outline: Outline) -> bool:
        bare = self._rendered(outline, False)
        if not bare or any(EDGE in text for example in examples for text in example.texts):
            return False
        return [each.flags for each in examples] == [each.flags for each in bare.rendering.examples]


class HiddenTexts(dict[str, str]):
    """The texts that were taken out of one chat, by name.

    >>> from tokenmill.kinds.chat.rendering.placeholders import tojson
    >>> texts = HiddenTexts(keep_edges=False)
    >>> ((_, asked),) = texts.outline([(Role.USER, 'Say "hi".')])
    >>> _as_format(f"[{asked}] {tojson(asked)}", edges=False).format_map(texts)
    '[Say "hi".] "Say \\\\"hi\\\\"."'
    """

    def __init__(self, keep_edges: bool) -> None:
        """With `keep_edges`, the white space around each text stays in the outline."""
        self.keep_edges = keep_edges
        self.has_edges = False  # whether any text that was taken out has such white space

    def outline(self, parts: list[Part]) -> Outline:
        return tuple(
            [(role, _HIDERS.get(role, HiddenTexts._hide)(self, text)) for role, text in parts]
        )

    def _hide(self, text: str) -> str:
        if not (core := text.strip()):
            return text
        name, placeholder = numbered_placeholder(len(self))
        if len(core) < len(text):
            if self.keep_edges:
                placeholder, text = text.replace(core, placeholder, 1), core
            else:
                self.has_edges = True
        self[name] = text
        return placeholder

    def _hide_reply(self, text: str) -> str:
        if THINK_END not in text:
            return self._hide(text)
        pieces = _THINK_TAG.split(text)
        pieces[::2] = map(self._hide, pieces[::2])
        return "".join(pieces)

    def _hide_reasoning(self, text: str) -> str:
        details = json.loads(text)
        for key in REASONING_KEYS:
            if isinstance(details.get(key), str):
                details[key] = self._hide(details[key])
        return json.dumps(details, ensure_ascii=False)

    def _hide_names(self, text: str) -> str:
        """The placeholder of a call's name shows whether and where the template prints the call."""
        calls = json.loads(text)
        for call in calls:
            call["function"]["name"] = self._hide(call["function"]["name"])
        return json.dumps(calls, ensure_ascii=False)

    def __missing__(self, name: str) -> str:
        """An `s` after a name asks for its text stripped, and a `j` for it as inside JSON."""
        text = self[name[:-1]]
        return text.strip() if name.endswith("s") else in_json(text)


_HIDERS = {
    Role.ASSISTANT: HiddenTexts._hide_reply,
    Role.DETAILS: HiddenTexts._hide_reasoning,
    Role.CALLS: HiddenTexts._hide_names,
    Role.TOOLS: lambda _, text: text,
}


def _with_edges(outline: Outline) -> Outline:
    return tuple((role, PLACEHOLDER.sub(rf"{EDGE}\g<0>{EDGE}", text)) for role, text in outline)


def _as_format(text: str, edges: bool) -> str:
    """A text with placeholders as a format string, which `HiddenTexts` fills.

    With `edges`, a placeholder that has lost its own stands for the stripped text.
    """

    def field(found: re.Match[str]) -> str:
        *_, name, marks = found.groups()
        return "{" + name + "s" * (edges and not found[1]) + "j" * marks.count(AS_JSON) + "}"

    escaped = text.replace("{", "{{").replace("}", "}}")
    return (_WITH_EDGES if edges else PLACEHOLDER).sub(field, escaped)
