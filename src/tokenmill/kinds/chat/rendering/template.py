"""A Jinja chat template, run as transformers runs it."""

from datetime import datetime
from typing import Any, NoReturn

import jinja2
from jinja2 import nodes
from jinja2.ext import Extension
from jinja2.parser import Parser

from tokenmill.errors import BadRecordError
from tokenmill.kinds.chat.rendering.placeholders import tojson
from tokenmill.kinds.chat.rendering.tracing import TracingSandbox


class TemplateError(BadRecordError):
    def __init__(self, cause: str) -> None:
        super().__init__("refused by the chat template", cause)


class MissingArgumentError(TemplateError):
    """The chat is sound, but the user has yet to set a template argument. It is never skipped."""


class Template:
    def __init__(self, source: str, variables: dict[str, Any], now: datetime) -> None:
        self.source, self.variables = source, {"documents": None} | variables
        self.sandbox = TracingSandbox(
            {"tojson": tojson},
            trim_blocks=True,
            lstrip_blocks=True,
            extensions=[_GenerationTag, "jinja2.ext.loopcontrols"],
        )
        self.sandbox.globals |= {"raise_exception": _refuse, "strftime_now": now.strftime}
        try:
            tree = self.sandbox.parse(source)
            self.names = {node.name for node in tree.find_all(nodes.Name) if node.ctx == "load"}
            constants = [node.value for node in tree.find_all(nodes.Const)]
            self.largest_number = max((n for n in constants if type(n) is int), default=0)
            self.compiled = self.sandbox.from_tree(tree)
        except jinja2.TemplateSyntaxError as error:
            raise TemplateError(f"line {error.lineno}: {error.message}") from None

    def render(self, messages: list[dict[str, Any]], tools: Any, prompt: bool = False) -> str:
        """With `prompt`, the text ends in the generation prompt."""
        try:
            text = self.compiled.render(
                self.variables, messages=messages, tools=tools, add_generation_prompt=prompt
            )
        except Exception as error:  # a template is a program, and can fail in any way
            raise TemplateError(str(error) or type(error).__name__) from None
        self.sandbox.trace.check_output(text)
        return text


class _GenerationTag(Extension):
    """Accepts transformers' `{% generation %}`, which we do not need."""

    tags = {"generation"}

    def parse(self, parser: Parser) -> list[nodes.Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


def _refuse(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)
