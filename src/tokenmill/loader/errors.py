"""The loader's errors. Each message gives the cause and the next step."""

from collections.abc import Collection
from numbers import Integral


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
