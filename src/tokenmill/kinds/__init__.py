"""The kinds of data. Each has a module here that reads its rows, encodes them and makes examples.

`kind.py` says what a kind must provide. The other files here have what kinds share.
"""

from importlib import import_module

from tokenmill.kinds.kind import Kind


def load_kind(name: str) -> Kind:
    return import_module(f"tokenmill.kinds.{name}").KIND
