"""The views: each makes the batches for one way of training. `view.py` says what one must do."""

from collections.abc import Iterable
from dataclasses import fields
from typing import Any

from tokenmill.format import Manifest
from tokenmill.loader.errors import OptionError, check_choice, whole_number
from tokenmill.loader.storage.export import Export
from tokenmill.loader.storage.resized import ResizedIndex
from tokenmill.loader.storage.split import SplitIndex, choose_sources
from tokenmill.loader.views.causal import Causal
from tokenmill.loader.views.classify import Classify
from tokenmill.loader.views.masked import Masked
from tokenmill.loader.views.next_token import NextToken
from tokenmill.loader.views.preference import PreferenceView
from tokenmill.loader.views.prompt import Prompt
from tokenmill.loader.views.seq2seq import Seq2Seq
from tokenmill.loader.views.shifted import Shifted
from tokenmill.loader.views.span_corruption import SpanCorruption
from tokenmill.loader.views.view import View

VIEWS: dict[str, type[View]] = {
    view.name: view
    for view in (
        Causal,
        Shifted,
        NextToken,
        Masked,
        SpanCorruption,
        Seq2Seq,
        PreferenceView,
        Classify,
        Prompt,
    )
}
_OPTIONS = {
    name: {field.name for field in fields(view) if field.kw_only} for name, view in VIEWS.items()
}
VIEW_OPTIONS = set().union(*_OPTIONS.values())

Sources = str | Iterable[str] | None


def open_view(
    export: Export,
    split: str,
    source: Sources,
    name: str | None = None,
    context_length: int | None = None,
    **options: Any,
) -> View:
    """The view of this name, or else the default one, over one split of some sources."""
    sources = choose_sources(export.manifest, split, source)
    name = name or _default_view(export.manifest, split, sources)
    check_choice("view", name, VIEWS)
    for option in options.keys() & VIEW_OPTIONS - _OPTIONS[name]:
        if options.pop(option):
            others = " or ".join(repr(view) for view, own in _OPTIONS.items() if option in own)
            raise OptionError(f"{option} is for the view {others}, not {name!r}")
    which = export, split, sources, VIEWS[name].count_column
    if context_length in (None, export.manifest.context_length):
        return VIEWS[name](SplitIndex(*which), **options)
    length = whole_number("context_length", context_length, 1)
    return VIEWS[name](ResizedIndex(*which, length), **options)


def _default_view(manifest: Manifest, split: str, sources: list[str]) -> str:
    kinds = {manifest.sources[name].kind for name in sources}
    # Pairs to predict may lie in a source of their own, which keeps no label and so is not joined.
    # Then `classify` says so, where `seq2seq` would give only their first texts.
    related = manifest.sources if split == "predict" and "pair" in kinds else sources
    if any(manifest.sources[name].joined for name in related):
        return Classify.name
    return next((name for name, view in VIEWS.items() if {view.default_for} == kinds), Causal.name)
