"""Learn what a template writes around the turns, by rendering a few made-up conversations."""

import re
from bisect import bisect_left
from contextlib import suppress
from functools import reduce
from itertools import product
from typing import Any

from tokenmill.kinds.chat.rendering.template import Template, TemplateError

# The made-up texts are digits, which come through a template that changes the case of a text.
FIRST, REPLY, SECOND, NAME = (f"73019{number}48265" for number in range(4))
TAG = re.compile(r"<[^<>\s]+>")  # what looks like a token, though the tokenizer may lack it
LONGEST_TOKEN = 100  # characters
CALL_ID = "abcdefghi"  # Mistral's templates want nine characters
PARAMETERS = {"type": "object", "properties": {"a": {"type": "string", "description": "a"}}}
FUNCTION = {"name": NAME, "description": "a", "parameters": PARAMETERS}
TOOLS = [{"type": "function", "function": FUNCTION}]


class Markup:
    """The examples in the comments are ChatML's."""

    user_header: str  # <|im_start|>user\n
    user_end: str  # <|im_end|>\n
    reply_header: str  # <|im_start|>assistant\n
    generation_prompt: str  # that header, and with some templates the start of the reasoning
    ending: str  # what closes every conversation, if the template has no generation prompt
    stop: str  # <|im_end|>, the token that stops generation
    writes_stop: bool  # if not, as in GLM, `stop` is the token that opens the next turn
    earlier_stop: str  # what closes a reply that is not the last
    call_stop: str  # what stops a reply that calls a tool
    trailer: str  # \n, which follows the stop
    typed_content = False  # whether it wants [{"type": "text", "text": ...}], as for images
    json_arguments = False  # whether it wants a call's arguments as JSON text
    shows_tools: bool  # whether it prints the tools on offer
    shows_calls: bool

    def __init__(self, template: Template, special: re.Pattern[str], eos: str) -> None:
        """`special` finds special tokens."""
        self.template, self.special = template, special
        self._units = re.compile(rf"{special.pattern}|{TAG.pattern}|\w+|.", re.DOTALL)
        self._learn_form()
        asked, answered = [self._user(FIRST)], [self._user(FIRST), self._reply()]
        history = self._render([*answered, self._user(SECOND)], prompt=True)
        before_reply, _, after_reply = _after(FIRST, history).partition(REPLY)
        self._learn_headers(asked, before_reply)
        self._learn_stop(_after(REPLY, self._render(answered)), after_reply.split(SECOND)[0], eos)
        self._learn_tools()

    def ends_in_generation_prompt(self, text: str) -> bool:
        return bool(self.generation_prompt) and text.endswith(self.generation_prompt)

    def shared_start(self, left: str, right: str) -> str:
        """What both texts start with, in whole tokens and words."""
        same = bisect_left(
            range(len(left)), True, key=lambda n: not right.startswith(left[: n + 1])
        )
        start = max(same - LONGEST_TOKEN, 0)
        ends = [
            {unit.end() for unit in self._units.finditer(text, start, same + LONGEST_TOKEN)}
            for text in (left, right)
        ]
        return left[: max((end for end in ends[0] & ends[1] if end <= same), default=start)]

    def content(self, text: str) -> Any:
        return [{"type": "text", "text": text}] if self.typed_content else text

    def _learn_form(self) -> None:
        """Find a form of chat that it prints. A template named `tool_use` may need tools."""
        causes = []
        for tools, typed in product((None, TOOLS), (False, True)):
            self._tools, self.typed_content = tools, typed
            try:
                text = self._render([self._user(FIRST), self._reply()])
                if FIRST in text and REPLY in text:
                    return
                causes.append("it does not print the content of each message")
            except TemplateError as error:
                causes.append(str(error))
        raise TemplateError(causes[0])

    def _learn_headers(self, asked: list[dict[str, Any]], before_reply: str) -> None:
        """`before_reply` lies between the user's text and that of an earlier reply."""
        prompted, ended = (_after(FIRST, self._render(asked, prompt)) for prompt in (True, False))
        self.user_end = reduce(self.shared_start, (prompted, ended, before_reply))
        added = prompted.removeprefix(self.user_end)
        self.generation_prompt, self.ending = ("", added) if prompted == ended else (added, "")
        header = before_reply.removeprefix(self.user_end)
        shared = self.shared_start(self.generation_prompt, header)
        self.reply_header = shared or header.removesuffix(" ")  # that space is the first word's

    def _learn_stop(self, last: str, between: str, eos: str) -> None:
        """`last` follows a last reply. `between` lies between a reply and the user's next text."""
        closing = self._closing_token(last, between, eos) or last.strip()
        self.writes_stop = bool(closing)
        self.stop = closing or self._opening_token(between)
        self.earlier_stop = self.stop
        if self.stop not in between:  # gpt-oss closes an earlier reply with another token
            self.earlier_stop = self._opening_token(between)
            last = between
        rest, following = (_after(self.earlier_stop, text) for text in (between, last))
        blank = following[: len(following) - len(following.lstrip())]
        self.trailer = self.shared_start(rest, blank) if self.writes_stop else ""
        self.user_header = rest.removeprefix(self.trailer)

    def _closing_token(self, last: str, between: str, eos: str) -> str:
        """The last token after a last reply that follows earlier ones too, or else the first.

        So it is not an EOS that only ends the whole conversation, as Phi 3's does.
        """
        tokens: list[re.Match[str]] = []
        for token in list(self.special.finditer(last)) or TAG.finditer(last):
            opens_header = last[token.end() : token.end() + 1].isalpha()
            if tokens and (opens_header or tokens[-1][0] == eos):
                break
            tokens.append(token)
        always = [token for token in tokens if between.startswith(last[: token.end()])]
        return always[-1][0] if always else tokens[0][0] if tokens else ""

    def _opening_token(self, text: str) -> str:
        found = self.special.match(text.lstrip()) or TAG.match(text.lstrip())
        return found[0] if found else ""

    def _learn_tools(self) -> None:
        self.shows_tools = "tools" in self.template.names
        self.shows_calls = "tool_calls" in self.template.source
        self.call_stop, self._tools = self.stop, TOOLS
        with suppress(TemplateError):
            self.shows_tools = NAME in self._render([self._user(FIRST)], prompt=True)
        for arguments in ({"a": "a"}, '{"a": "a"}'):
            function = {"name": NAME, "arguments": arguments}
            call = {"type": "function", "function": function, "id": CALL_ID}
            messages = [self._user(FIRST), self._reply() | {"tool_calls": [call]}]
            result = self._user(SECOND) | {"role": "tool", "name": NAME, "tool_call_id": CALL_ID}
            with suppress(TemplateError):
                called = self._render(messages)
                self.json_arguments = isinstance(arguments, str)
                following = self._render([*messages, result]).removeprefix(called)
                closing = self.special.findall(called)[-1:] if self.writes_stop else []
                self.call_stop = closing[0] if closing else self._opening_token(following)
                return

    def _user(self, text: str) -> dict[str, Any]:
        return {"role": "user", "content": self.content(text)}

    def _reply(self) -> dict[str, Any]:
        return {"role": "assistant", "content": self.content(REPLY)}

    def _render(self, messages: list[dict[str, Any]], prompt: bool = False) -> str:
        return self.template.render(messages, self._tools, prompt)


def _after(mark: str, text: str) -> str:
    """What follows the first `mark`. With none, that is all of the text."""
    return text.split(mark, 1)[-1] if mark else text
