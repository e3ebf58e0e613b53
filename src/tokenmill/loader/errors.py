"""The loader's errors. Each message gives the cause and the next step."""

import functools
import inspect
from collections.abc import Callable, Collection, Iterable
from numbers import Integral, Real
from typing import Any, TypeVar, cast

from tokenmill.errors import suggest

F = TypeVar("F", bound=Callable[..., Any])


class LoaderError(Exception):
    """The base of the loader's errors."""


class ExportError(LoaderError):
    """The export is missing, damaged, too new, or was rebuilt while in use."""


class OptionError(LoaderError, ValueError):
    """An option is wrong, or does not go with this export."""


class ResumeError(LoaderError, ValueError):
    """A saved state does not belong to this loader."""


def check_choice(option: str, value: object, choices: Collection[object]) -> None:
    if value not in list(choices):
        listed = ", ".join(map(repr, choices)) or "nothing: this export has none"
        raise OptionError(f"{option} is {value!r}; choose from {listed}")


def whole_number(option: str, value: object, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise OptionError(f"{option} is {value!r}; give a whole number, {least} or more")
    return int(value)


def number_between(option: str, value: object, least: float, most: float) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not least <= float(value) <= most:
        raise OptionError(f"{option} is {value!r}; give a number from {least} to {most:,}")
    return float(value)


def options_of(*functions: Callable[..., Any]) -> list[str]:
    """The names of their parameters."""
    parameters = (p for f in functions for p in inspect.signature(f).parameters.values())
    return [p.name for p in parameters if p.name != "self" and p.kind != p.VAR_KEYWORD]


def check_options(owner: str, given: Iterable[str], known: Collection[str]) -> None:
    for name in given:
        if name not in known:
            raise OptionError(f"{owner} has no option {name!r}; {suggest(name, known)}")


def checks_options(function: F) -> F:
    """For a function with no `**options`: raise OptionError in place of Python's TypeError."""
    owner, known = function.__qualname__.removesuffix(".__init__"), options_of(function)

    @functools.wraps(function)
    def checked(*arguments: Any, **options: Any) -> Any:
        check_options(owner, options, known)
        return function(*arguments, **options)

    return cast(F, checked)
