"""Turn a chat into its examples."""

import re
import secrets
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial

from tokenmill.format import Role
from tokenmill.kinds.chat.rendering.conversation import Conversation, with_tools_as_text
from tokenmill.kinds.chat.rendering.division import Piece, divide
from tokenmill.kinds.chat.rendering.grouping import ReplyGroup, group_replies
from tokenmill.kinds.chat.rendering.markup import Markup
from tokenmill.kinds.chat.rendering.omissions import check_turn
from tokenmill.kinds.chat.rendering.outlines import (
    Outline,
    OutlineCache,
    RenderedExample,
    Rendering,
)
from tokenmill.kinds.chat.rendering.search import ReplyNotFoundError
from tokenmill.kinds.chat.rendering.template import Template, TemplateError
from tokenmill.kinds.chat.rendering.tracing import Trace
from tokenmill.kinds.chat.turns import ATTACHED_ROLES, Part
from tokenmill.kinds.kind import TextEncoder
from tokenmill.kinds.spellings import any_of
from tokenmill.shards.outputs import ChatFormat
from tokenmill.shards.tokens import CONTEXT_ONLY, RESUMES

ESCAPE = f"_{secrets.randbelow(10**16):016}_"  # with a secret, so that no message can spell it


class Renderer:
    """Its methods raise TemplateError for a chat that the template cannot render in full."""

    def __init__(self, chat: ChatFormat, encoder: TextEncoder) -> None:
        self.notes: Counter[str] = Counter()  # what the template has changed or left out
        self._aliases = {text: encoder.alias(token) for text, token in encoder.special.items()}
        self._head, self._tail = ("".join(map(encoder.alias, ids)) for ids in (chat.bos, chat.eos))
        self._eos = chat.variables.get("eos_token", "") if chat.may_add_stop else ""

        # A special token that a message spells is escaped before rendering, and restored after
        # it. So only the template's own special tokens turn into aliases.
        escapes = {spelling: f"{ESCAPE}{n}_" for n, spelling in enumerate(self._aliases)}
        self._escape = _replacer(escapes | {alias: text for text, alias in self._aliases.items()})
        self._restore = _replacer(self._aliases | {new: old for old, new in escapes.items()})

        def markup(source: str) -> Markup:
            template = Template(source, chat.variables, chat.now)
            return Markup(template, special, chat.variables.get("eos_token", ""))

        special = re.compile(any_of(self._aliases))
        self._plain = markup(chat.template)
        self._with_tools = markup(chat.tool_template) if chat.tool_template else self._plain
        self._outlines = {
            (each, predict): OutlineCache(partial(self._render_outline, each, predict))
            for each in (self._plain, self._with_tools)
            for predict in (False, True)
        }

    @property
    def variable_names(self) -> set[str]:
        return self._plain.template.names | self._with_tools.template.names

    def render(self, parts: list[Part], predict: bool = False) -> list[RenderedExample]:
        """As few examples as score each reply once, in the context that it has at inference.

        With `predict`, the last example is the prompt for the last reply, or for the next one.
        """
        if predict:
            parts = _without_last_reply(parts)
        markup = self._with_tools if parts[0][0] == Role.TOOLS else self._plain
        parts = with_tools_as_text(parts, markup)
        rendering = self._outlines[markup, predict].render(parts)
        examples, notes, refusal = rendering or self._render(markup, predict, parts)
        if refusal:
            raise refusal.with_traceback(None)  # an outline's is raised again for each chat
        if notes:
            self.notes.update(notes)
        return examples

    def _render_outline(
        self, markup: Markup, predict: bool, outline: Outline
    ) -> tuple[Rendering, Trace]:
        sandbox = markup.template.sandbox
        trace = sandbox.trace = Trace()
        try:
            rendering = self._render(markup, predict, outline, skip_alike=True)
        except ReplyNotFoundError:
            rendering = self._render(markup, predict, outline)
        sandbox.trace = Trace()
        trace.searched |= set(map(self._restore, trace.searched))  # as a chat may hold aliases
        return rendering, trace

    def _render(
        self, markup: Markup, predict: bool, parts: Sequence[Part], skip_alike: bool = False
    ) -> Rendering:
        chat = Conversation([(role, self._escape(text)) for role, text in parts], markup)
        try:
            return self._examples(chat, predict, skip_alike)
        except TemplateError as error:
            return Rendering([], Counter(), type(error)(self._restore(str(error))))

    def _examples(self, chat: Conversation, predict: bool, skip_alike: bool) -> Rendering:
        notes: Counter[str] = Counter()
        groups = group_replies(chat, self._eos, predict, skip_alike, notes)
        examples = []
        for group, own in zip(groups, _own_turns(chat, groups), strict=True):
            pieces = divide(chat, group)
            texts = {(piece.turn, piece.role): text for piece, text in pieces}
            for index in own:
                text = texts.get((index, chat.turns[index].role), "")
                check_turn(chat, index, text, "" if group.scores(index) else group.text, notes)
            counted = {n for n in own if not chat.turns[n].context_only}
            context = set(range(len(chat.turns))) - counted
            examples.append(self._framed(pieces, context, "" if predict else self._tail))
        return Rendering(examples, notes)

    def _framed(
        self, pieces: list[tuple[Piece, str]], context: set[int], tail: str
    ) -> RenderedExample:
        """Add the BOS and EOS that were asked for, unless the template has given them."""
        roles = [piece.role for piece, _ in pieces]
        flags = [CONTEXT_ONLY * (p.turn in context) | RESUMES * p.resumes for p, _ in pieces]
        texts = [self._restore(text) for _, text in pieces]
        whole = "".join(texts)
        if not whole.startswith(self._head):
            roles, flags, texts = [Role.SYSTEM, *roles], [flags[0], *flags], [self._head, *texts]
        if not whole.rstrip().endswith(tail):
            texts[max(place for place, text in enumerate(texts) if text)] += tail
        return RenderedExample(bytes(roles), bytes(flags), texts)


def _own_turns(chat: Conversation, groups: list[ReplyGroup]) -> list[list[int]]:
    """The turns of each example. A turn belongs to the one that scores it, or the next reply.

    In all other examples it is repeated history, which no `window.loss` makes a target.
    """
    scorers = {n: place for place, g in enumerate(groups) for n in (*g.spans, *g.unrendered)}
    own: list[list[int]] = [[] for _ in groups]
    place = len(groups) - 1
    for index in reversed(range(len(chat.turns))):
        place = scorers.get(index, place)
        if index < groups[place].turns:
            own[place].append(index)
    return [turns[::-1] for turns in own]


def _replacer(replacements: dict[str, str]) -> Callable[[str], str]:
    return partial(re.compile(any_of(replacements)).sub, lambda found: replacements[found[0]])


def _without_last_reply(parts: list[Part]) -> list[Part]:
    last = max(n for n, (role, _) in enumerate(parts) if role not in ATTACHED_ROLES)
    if parts[last][0] != Role.ASSISTANT:
        return parts
    if all(role == Role.TOOLS for role, _ in parts[:last]):
        raise TemplateError("it has no turn before the reply to predict")
    return parts[:last]
