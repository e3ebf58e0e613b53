"""The params in a manifest of any release, which may lack the keys that came later."""

import json
from typing import Any

import msgspec

from tokenmill.format import Manifest
from tokenmill.params import Params, SourceParams, WindowParams


def as_param(value: object) -> str:
    """A value as it could stand in params.yaml."""
    return json.dumps(value, ensure_ascii=False)


def defaults_of(section: type[msgspec.Struct]) -> dict[str, Any]:
    """The default of each key that has one, in the form that a manifest stores."""
    defaults = {
        field.encode_name: field.default_factory()
        if callable(field.default_factory)
        else field.default
        for field in msgspec.structs.fields(section)
        if not field.required
    }
    return json.loads(msgspec.json.encode(defaults))


def without_defaults(values: dict[str, Any], section: type[msgspec.Struct]) -> dict[str, Any]:
    defaults = defaults_of(section)
    return {key: value for key, value in values.items() if value != defaults.get(key)}


def with_defaults(manifest: Manifest) -> dict[str, Any]:
    """The export's params, with today's default for each key that its release did not have."""
    defaults, source = defaults_of(Params), defaults_of(SourceParams)
    params = {name: defaults.get(name, {}) | own for name, own in manifest.params.items()}
    return params | {"sources": {name: source | own for name, own in params["sources"].items()}}


def clean_params(manifest: Manifest, source: str) -> dict[str, Any]:
    """The section `clean`, with one source's overrides applied."""
    clean = manifest.params["clean"]
    return clean | clean["overrides"].get(source, {}) | {"overrides": {}}


def window_params(manifest: Manifest, source: str) -> WindowParams:
    return msgspec.convert(manifest.params["window"], WindowParams).of(source)
