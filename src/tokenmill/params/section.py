"""Turn parsed YAML into typed sections, with errors that name the key."""

from collections.abc import Collection, Iterable
from typing import Annotated, Any, Literal, Self, TypeVar, Union, get_args, get_origin

import msgspec
from msgspec import Meta

from tokenmill.errors import InputError, suggest

Positive = Annotated[int, Meta(ge=1)]
NonNegative = Annotated[int, Meta(ge=0)]
T = TypeVar("T")


class Section(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The string under each key describes it in the JSON Schema and in docs/params.md."""

    def check(self, place: str) -> None:
        """Raise InputError for values that are each of the right type, but wrong together."""


class Overridable(Section, frozen=True, kw_only=True):
    overrides: dict[str, dict[str, Any]] = {}
    """Other values of these keys for single sources, by source name."""

    def of(self, source: str) -> Self:
        """Return this section with one source's overrides applied."""
        shared = msgspec.structs.replace(self, overrides={})
        if source not in self.overrides:
            return shared
        section = type(self).__name__.removesuffix("Params").lower()
        values = msgspec.to_builtins(shared) | self.overrides[source]
        return parse(type(self), values, f"{section}.overrides.{source}")


def parse(hint: type[T], value: Any, place: str) -> T:
    """Convert `value`, found at the dotted key `place`, to the type `hint`.

    >>> parse(dict[str, bool], {"eos": "ture"}, "tokenize")
    Traceback (most recent call last):
    tokenmill.errors.InputError: tokenize.eos cannot be 'ture'; did you mean 'true'?
    """
    bare: Any = get_args(hint)[0] if get_origin(hint) is Annotated else hint
    if get_origin(bare) is dict:
        entries = mapping(value, place).items()
        return bare({k: parse(get_args(bare)[1], v, f"{place}.{k}") for k, v in entries})
    # Where a section or a dict by name is one of several types, a mapping is that one.
    for option in (bare, *(get_args(bare) if isinstance(value, dict) else ())):
        if isinstance(option, type) and issubclass(option, Section):
            return _parse_section(option, mapping(value, place), place)  # type: ignore[return-value]
        if get_origin(option) is dict and get_args(option)[0] is str:
            return parse(option, value, place)
    try:
        return msgspec.convert(value, hint, strict=False)
    except msgspec.ValidationError as error:
        choices = _choices(bare)
        advice = suggest(value, choices) if choices else str(error).replace("Expected", "expected")
        if "`array`" in advice:
            advice += ". A list stands in brackets, also if it has one item"
        elif "float" in advice and str(value).endswith("%"):
            advice = "write a share as a fraction, such as 0.05"
        raise InputError(f"{place} cannot be {value!r}; {advice}") from None


def _parse_section(section: type[Section], given: dict[str, Any], place: str) -> Section:
    prefix = f"{place}." if place else ""
    fields = {field.encode_name: field for field in msgspec.structs.fields(section)}
    check_keys(place, given, fields)
    for key, field in fields.items():
        if field.required and key not in given:
            raise InputError(f"{prefix}{key} is missing; add it")
    values = {fields[k].name: parse(fields[k].type, v, prefix + k) for k, v in given.items()}
    parsed = section(**values)
    parsed.check(place)
    return parsed


def check_keys(place: str, given: Iterable[str], known: Collection[str]) -> None:
    for key in given:
        if key not in known:
            dotted = f"{place}.{key}" if place else key
            raise InputError(f"{dotted} is not a known key; {suggest(key, known)}")


def mapping(value: Any, place: str) -> dict[str, Any]:
    if value is None:  # a heading with nothing under it
        return {}
    if not isinstance(value, dict):
        raise InputError(f"{place or 'the file'} must hold `key: value` lines, not {value!r}")
    for key in value:
        if not isinstance(key, str):
            raise InputError(f"{place}: YAML does not read the name {key!r} as text; use a word")
    return value


def _choices(hint: Any) -> list[str]:
    """List the values that a Literal or bool type allows. Other types have none."""
    if get_origin(hint) is Literal:
        return list(get_args(hint))
    if get_origin(hint) is Union:
        return [word for option in get_args(hint) for word in _choices(option)]
    return ["true", "false"] if hint is bool else []
