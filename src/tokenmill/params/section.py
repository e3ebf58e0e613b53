"""Turn parsed YAML into typed sections, with errors that name the key."""

from collections.abc import Collection, Iterable
from typing import Annotated, Any, Self, TypeVar, get_args, get_origin

import msgspec
from msgspec import Meta
from msgspec import inspect as types

from tokenmill.errors import InputError, nearest, suggest
from tokenmill.params.advice import as_yaml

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
        values = msgspec.to_builtins(shared) | self.overrides[source]
        return parse(type(self), values, f"{self.heading()}.overrides.{source}")

    @classmethod
    def heading(cls) -> str:
        return cls.__name__.removesuffix("Params").lower()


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
    except msgspec.ValidationError:
        shown = repr(value) if isinstance(value, str) else as_yaml(value)
        advice = _advice(value, types.type_info(hint))
        raise InputError(f"{place} cannot be {shown}; {advice}") from None


def _parse_section(section: type[Section], given: dict[str, Any], place: str) -> Section:
    prefix = f"{place}." if place else ""
    fields = {field.encode_name: field for field in msgspec.structs.fields(section)}
    for other in Overridable.__subclasses__():
        for key in given:
            if key not in fields and key in other.__struct_fields__ and key != "overrides":
                raise InputError(f"{prefix}{key} belongs under `{other.heading()}`; move it there")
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


def _advice(value: Any, allowed: types.Type) -> str:
    options = _options(allowed)
    words = [word for option in options for word in _words(option)]
    if all(map(_words, options)) or nearest(value, words):
        return suggest(value, words)
    if str(value).endswith("%") and any(isinstance(each, types.FloatType) for each in options):
        return "write a share as a fraction, such as 0.05"
    return f"write {_in_words(allowed)}"


def _options(allowed: types.Type) -> tuple[types.Type, ...]:
    return allowed.types if isinstance(allowed, types.UnionType) else (allowed,)


def _words(allowed: types.Type) -> list[str]:
    """List the values that a Literal or bool type allows. Other types have none."""
    if isinstance(allowed, types.LiteralType):
        return list(map(str, allowed.values))
    return ["true", "false"] if isinstance(allowed, types.BoolType) else []


def _in_words(allowed: types.Type) -> str:
    """Describe a type to someone who knows only YAML.

    >>> _in_words(types.type_info(Positive | list[str]))
    'a whole number of 1 or more, or a list in brackets, in which each item is a text'
    """
    match allowed:
        case types.UnionType(options):
            return ", or ".join(map(_in_words, options))
        case types.IntType(ge=least, le=most) | types.FloatType(ge=least, le=most):
            number = "a whole number" if isinstance(allowed, types.IntType) else "a number"
            if least is None:
                return number
            return f"{number} " + (f"from {least} to {most:g}" if most else f"of {least} or more")
        case types.ListType(item) | types.VarTupleType(item):
            return f"a list in brackets, in which each item is {_in_words(item)}"
        case types.TupleType(items):
            return f"a list of {len(items)} texts"
        case types.DictType(key) if keys := _words(key):
            return f"`key: value` lines with the keys {', '.join(keys)}"
        case types.DictType() | types.StructType():
            return "`key: value` lines"
        case types.StrType():
            return "a text"
        case types.NoneType():
            return "null"
    return f"one of {', '.join(_words(allowed))}"
