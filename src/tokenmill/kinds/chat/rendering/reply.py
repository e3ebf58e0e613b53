"""The rule for one reply: its context is its prompt, and its targets are what must follow that.

The prompt is the conversation before the reply, rendered with the generation prompt. What follows
is taken from the conversation through the reply, since a template may shorten earlier replies.
"""

import re
from bisect import bisect_left
from typing import NamedTuple

from tokenmill.format import Role
from tokenmill.kinds.chat.rendering.conversation import Conversation, printed_forms
from tokenmill.kinds.chat.rendering.markup import Markup
from tokenmill.kinds.chat.rendering.template import MissingArgumentError, TemplateError
from tokenmill.kinds.chat.turns import THINK_END, THINK_START

OPEN_REASONING = re.compile(rf"{THINK_START}(\s*)\Z")


class Reply(NamedTuple):
    prompt: str
    target: str  # through the token that stops generation
    trailer: str  # what the template writes after that token, if the conversation ends here


def render_reply(chat: Conversation, index: int, eos: str) -> Reply:
    """`eos` ends the reply if the template has nothing that would stop generation."""
    markup, turn = chat.markup, chat.turns[index]
    whole = chat.render(index + 1)
    prompt = chat.render(index, prompt=True) if index else _first_prompt(chat, whole)
    has_header = markup.ends_in_generation_prompt(prompt)
    if not has_header and whole.startswith(prompt + markup.reply_header):
        prompt += markup.reply_header  # it is no target, even if the generation prompt lacks it
    if whole.startswith(prompt):
        rest = whole[len(prompt) :]
    else:
        rest = _target_after_other_prompt(chat, index, prompt, whole)

    if not markup.writes_stop:
        following = chat.turns[index + 1 : index + 2]
        before_result = turn.calls or any(later.role == Role.TOOL for later in following)
        stop = markup.call_stop if before_result else markup.stop
        return Reply(prompt, rest + (stop or eos), "")
    # A call may have a stop token of its own, as gpt-oss's `<|call|>`. Then nothing follows that.
    end = rest.rfind(markup.stop) + len(markup.stop) if markup.stop in rest else len(rest.rstrip())
    return Reply(prompt, rest[:end], rest[end:])


def next_prompt(chat: Conversation) -> str:
    """The prompt of the reply that is still to be written, after all the turns."""
    prompt = chat.render(len(chat.turns), prompt=True)
    return prompt if chat.markup.generation_prompt else prompt + chat.markup.reply_header


def _first_prompt(chat: Conversation, whole: str) -> str:
    """For a chat that starts with a reply. A conversation with no turns cannot be rendered."""
    for header in filter(None, (chat.markup.generation_prompt, chat.markup.reply_header)):
        if header in whole:
            return whole[: whole.index(header) + len(header)]
    return whole[: min((whole.find(text) for text in chat.turns[0].search_texts), default=0)]


def _target_after_other_prompt(chat: Conversation, index: int, prompt: str, whole: str) -> str:
    """What must follow the prompt, if `whole`, the text through the reply, starts otherwise."""
    markup, turn = chat.markup, chat.turns[index]
    if markup.ends_in_generation_prompt(prompt):
        history = prompt.removesuffix(markup.generation_prompt)
    else:
        history = markup.shared_start(prompt, chat.render(index))
    generation_prompt = prompt[len(history) :]
    earlier = (each.search_texts for each in reversed(chat.turns[:index]) if each.search_texts)
    asked = [form for text in next(earlier, []) for form in printed_forms(text)]

    def reply_in(text: str) -> str:
        written = _after_history(history, text, asked, markup)
        return written.removeprefix(markup.shared_start(generation_prompt, written))

    rest, own = reply_in(whole), " ".join([turn.content, str(turn.calls), *turn.reasonings])
    has_too_much = any(_has_words(rest, text) and text not in own for text in asked)
    has_too_little = any(text in whole and text not in prompt + rest for text in turn.search_texts)
    if has_too_much or has_too_little:
        raise TemplateError("it writes a reply in another place than after the generation prompt")
    if whole.endswith(generation_prompt + rest):
        return rest

    # The generation prompt goes on where the reply does not: it opens or closes the reasoning.
    if opened := OPEN_REASONING.search(generation_prompt):
        if THINK_END in rest:
            return rest
        # DeepSeek R1's template leaves out all reasoning, which the model must yet write and close.
        reasoning, space = "".join(turn.reasonings[:1]), opened[1]
        return reasoning + space + THINK_END + space * 2 + rest.lstrip()
    if not any(text in rest for text in turn.reasonings):
        return rest
    if "enable_thinking" in markup.template.names - markup.template.variables.keys():
        raise MissingArgumentError(
            "its generation prompt allows no reasoning, and a reply has some; set "
            "tokenize.template_args to {enable_thinking: true}, or to false to leave it out"
        )
    return reply_in(chat.render(index, turn.without_reasoning()))


def _has_words(text: str, words: str) -> bool:
    return words in text and bool(re.search(rf"(?<!\w){re.escape(words)}(?!\w)", text))


def _after_history(history: str, whole: str, asked: list[str], markup: Markup) -> str:
    """What `whole` has after the history, which it may write in another way.

    `asked` has the search texts of the history's last turn.
    """
    if whole.startswith(history):
        return whole[len(history) :]
    same = len(markup.shared_start(history, whole))
    if 0 <= max(map(history.rfind, asked), default=-1) < same:
        return whole[same:]  # only the markup after that turn differs
    history, whole = history[same:], whole[same:]
    # Mistral's template moves the system prompt to the last turn. Find the longest end in common.
    end = history[bisect_left(range(len(history)), True, key=lambda n: history[n:] in whole) :]
    return whole[whole.index(end) + len(end) :]
