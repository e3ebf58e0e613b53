"""params.yaml, typed and checked as a whole, so that any mistake stops the first stage."""

import re
from pathlib import Path

from msgspec.structs import replace
from ruamel.yaml import YAML, YAMLError

from tokenmill.errors import InputError, suggest
from tokenmill.format import ROW_COLUMNS, SEGMENT_COLUMNS, SLIDING, TRAINER_COLUMNS, Mode
from tokenmill.params.clean import CleanParams
from tokenmill.params.downloads import DownloadParams, hide_credentials
from tokenmill.params.run import RunParams
from tokenmill.params.section import Section, mapping, parse
from tokenmill.params.sources import SourceParams
from tokenmill.params.split import SplitParams
from tokenmill.params.tokenize import TokenizeParams
from tokenmill.params.vocab import VocabParams
from tokenmill.params.window import WindowParams

PARAMS = Path("params.yaml")
NOT_OVERRIDABLE = {
    "context_length",
    "seed",
    "near_threshold",
    "ngram_words",
    "boilerplate_documents",
    "overrides",
}


class Params(Section, frozen=True, kw_only=True):
    downloads: dict[str, DownloadParams] = {}
    """Files to fetch, by name."""
    sources: dict[str, SourceParams]
    """The files to read, by name."""
    clean: CleanParams = CleanParams()
    vocab: VocabParams = VocabParams()
    tokenize: TokenizeParams = TokenizeParams()
    window: WindowParams = WindowParams()
    split: SplitParams = SplitParams()
    run: RunParams = RunParams()

    @property
    def exported(self) -> dict[str, SourceParams]:
        """The sources to export, sorted because DVC reruns nothing when they are reordered."""
        return {name: s for name, s in sorted(self.sources.items()) if not s.benchmark}

    def window_of(self, name: str, split: str) -> WindowParams:
        """Return one source's `window`. In predict, it makes exactly one example of each record."""
        window = self.window.of(name)
        if split == "predict":
            return replace(window, mode="single", examples="conversation", min_length=0)
        return window

    def mode(self, name: str, split: str = "train") -> Mode:
        """Return one source's `window.mode`, with `auto` resolved."""
        source, mode = self.sources[name], self.window_of(name, split).mode
        if mode != "auto":
            return mode
        return "concat" if source.traits.plain_text and not source.keep else "single"

    def check(self, place: str) -> None:
        if not self.exported:
            raise InputError("sources has nothing to export; add one, such as `books: {path: ...}`")
        for section, names in (("downloads", self.downloads), ("sources", self.sources)):
            for name in names:
                if not re.fullmatch(r"[^\W\d][\w-]*", name):
                    raise InputError(
                        f"{section}.{name}: a name starts with a letter, "
                        "and has only letters, digits, _ and -; rename it"
                    )
        self._check_overrides()
        self._check_kept_forms()
        self.vocab.check_weights(self.exported)
        self.split.check_stratify({name: list(own.keep) for name, own in self.exported.items()})
        if self.tokenize.prefix and not any(s.traits.two_sided for s in self.exported.values()):
            raise InputError('tokenize.prefix is for pairs, and no source has them; set it to ""')
        if self.clean.boilerplate and not any(s.traits.plain_text for s in self.exported.values()):
            raise InputError(
                "clean.boilerplate is for plain text, and no source has it; turn it off"
            )
        modes = set(map(self.mode, self.exported))
        for name in self.exported:
            self._check_window(name, modes)

    def _check_overrides(self) -> None:
        for key in ("clean", "tokenize", "window", "split"):
            section = getattr(self, key)
            for name, values in section.overrides.items():
                place = f"{key}.overrides.{name}"
                if name not in self.sources:
                    raise InputError(f"{place} is not a source; {suggest(name, self.sources)}")
                for shared in values.keys() & NOT_OVERRIDABLE & set(section.__struct_fields__):
                    raise InputError(f"{place}.{shared}: set {key}.{shared}, for all sources")
                section.of(name)

    def _check_kept_forms(self) -> None:
        """The export has one column of each name."""
        first: dict[str, tuple[str, str]] = {}
        for name, source in self.exported.items():
            for column, form in source.kept.items():
                other, other_form = first.setdefault(column, (name, form))
                if form != other_form:
                    raise InputError(
                        f"sources.{name}.keep has {column!r} as {form}, but sources.{other}.keep "
                        f"has it as {other_form}; write the same in both"
                    )

    def _check_window(self, name: str, all_modes: set[Mode]) -> None:
        source, window, mode = self.sources[name], self.window.of(name), self.mode(name)
        own = self.window.overrides.get(name, {})
        # A key that is set for all sources is a mistake only if it affects none of them.
        modes = {mode} if "stride" in own else all_modes
        if window.step < window.context_length and modes.isdisjoint(SLIDING):
            raise InputError(f"window.stride has no effect in mode {mode}; set it to null")
        modes = {mode} if "lead_in" in own else all_modes
        if window.lead_in and "slide" not in modes:
            raise InputError(
                f"window.lead_in needs window.mode slide, but {name} has {mode}; "
                "change the mode, or set lead_in to false"
            )
        has_examples = "single" in all_modes or not all(
            s.traits.plain_text for s in self.exported.values()
        )
        if (window.min_length or window.max_length) and not has_examples:
            raise InputError(
                f"window.min_length and max_length have no effect on text in mode {mode}; "
                "use mode single, or the length filters of clean"
            )
        if source.traits.branches and mode != "single":
            raise InputError(
                f"window.mode is {mode}, but each {source.kind} of {name} needs a row of its own; "
                f"set window.overrides.{name}.mode to single"
            )
        if mode in SLIDING and not source.traits.plain_text:
            raise InputError(
                f"window.mode {mode} would cut through the {source.kind}s of {name}; "
                f"set window.overrides.{name}.mode to single or pack"
            )
        if source.keep and mode != "single":
            raise InputError(
                f"sources.{name}.keep needs window.mode single, not {mode}, as a row has room for "
                f"one record's columns; set window.overrides.{name}.mode to single"
            )
        for column in {*ROW_COLUMNS, *SEGMENT_COLUMNS, *TRAINER_COLUMNS}.intersection(source.keep):
            raise InputError(
                f"sources.{name}.keep: the export has its own {column!r}; give the column another "
                f"name in the files or with a `map`, such as my_{column}, and keep that"
            )


def load_params(path: Path = PARAMS) -> Params:
    try:
        # DVC reads YAML 1.2, and so must we: in 1.1, `no` is false and `1e-3` is text.
        values = mapping(YAML(typ="safe").load(path.read_bytes()), "")
        if values.pop("export", None) not in (None, {}, {"path": "data/export"}):
            raise InputError(
                "the export is always in data/export, since DVC would delete whatever "
                "`export.path` named; remove the section `export`. To have the export elsewhere "
                "too, copy it after the build"
            )
        return parse(Params, values, "")
    except (InputError, YAMLError) as error:
        raise InputError(f"{path}: {hide_credentials(str(error))}") from None
