"""The section `sources`."""

import re
from string import Formatter
from typing import Literal

import msgspec

from tokenmill.errors import InputError
from tokenmill.format import SPLITS
from tokenmill.params.kinds import TRAITS, KindName, Traits
from tokenmill.params.section import Positive, Section, check_keys

Patterns = str | list[str]
Value = str | int | float | bool | None
KeptForm = Literal["auto", "class", "multi_label", "float", "text"]


class Condition(Section, frozen=True, kw_only=True, omit_defaults=True):
    """What `where` asks of a cell. All the keys that are given must hold."""

    min: float | None = None
    """The cell is a number, and at least this."""
    max: float | None = None
    """The cell is a number, and at most this."""
    not_: Value | list[Value] = msgspec.field(default_factory=list, name="not")
    """The cell has none of these values."""
    matches: str | None = None
    """This regular expression matches somewhere in the cell."""

    def check(self, place: str) -> None:
        if self == Condition():
            raise InputError(f"{place} asks for nothing; give it min, max, not or matches")
        try:
            re.compile(self.matches or "")
        except re.error as error:
            raise InputError(
                f"{place}.matches is {self.matches!r}, which is no regular expression ({error})"
            ) from None


class SourceParams(Section, frozen=True, kw_only=True):
    path: str
    """A local file or folder."""
    kind: KindName = "text"
    """What the files hold."""
    files: Patterns | dict[str, Patterns] | None = None
    """Patterns of the files to read, or patterns for each ready-made split. By default, file names
    decide the splits."""
    exclude: Patterns = []
    """Patterns of files to leave out."""
    format: str | None = None
    """A built-in format, or a reader in stages/hooks.py. By default, the suffix decides."""
    encoding: str | dict[str, str] = "utf-8"
    """The text encoding, or one for each pattern, such as `{"old/*": cp1252}`."""
    field: str | list[str] | dict[str, str] | None = None
    """The column with the text, or a template such as `{title}: {body}`. A pair takes two columns
    or file suffixes. A chat or preference takes a column for each role, and a chat may instead take
    its column of turns."""
    roles: dict[str, Literal["system", "user", "assistant", "tool"]] = {}
    """Maps your role names to the standard ones, such as `{agent: assistant}`."""
    system: str | None = None
    """The system prompt for chats and preferences that have none."""
    records: str | None = None
    """The key of the list of rows in a JSON object, such as `data` or `data.paragraphs`."""
    where: dict[str, Value | list[Value] | Condition] = {}
    """Read only matching rows, such as `{lang: [en, de], score: {min: 3}}`. The conditions are
    `min`, `max`, `not` and `matches`."""
    map: str | None = None
    """A function in `MAPS` of stages/hooks.py that reshapes or drops each row."""
    ignore: list[str] = []
    """Columns to leave out."""
    columns: list[str] = []
    """Column names for a table with no header."""
    delimiter: str | None = None
    """The character between a table's cells. By default, it is found from the header."""
    quote: str = '"'
    """The character that encloses a table's cells."""
    quoting: bool | Literal["auto"] = "auto"
    """Whether quotes enclose cells. With `auto` they do, unless a tab-separated file has quotes
    that cannot be read that way."""
    sheet: str | None = None
    """The sheet to read. By default, all visible sheets with the needed columns are read."""
    group: str | None = None
    """Documents with the same value in this column share a split."""
    keep: list[str] | dict[str, KeptForm] = []
    """Columns to include in batches. A mapping gives each a type: `class`, `multi_label`, `float`,
    `text` or `auto`."""
    on_error: Literal["fail", "skip"] = "fail"
    """Whether a bad record stops the build, or is counted and skipped."""
    benchmark: bool = False
    """Do not export this source, and drop training text that overlaps it."""
    shard_bytes: Positive = 1 << 24
    """The size of a shard, which is what one worker processes at a time."""
    max_record_bytes: Positive = 1 << 27
    """The largest row or line, or the largest file for formats that are read whole."""
    max_growth: Positive = 200
    """A compressed file may unpack to this many times its size, or to 64 MiB if that is more."""

    def __post_init__(self) -> None:
        if isinstance(self.keep, dict):  # DVC reruns nothing when keys are reordered
            msgspec.structs.force_setattr(self, "keep", dict(sorted(self.keep.items())))

    @property
    def kept(self) -> dict[str, KeptForm]:
        """The form of each kept column, in the order in which shards store them."""
        return self.keep if isinstance(self.keep, dict) else dict.fromkeys(self.keep, "auto")

    @property
    def has_labels(self) -> bool:
        """Whether a kept column could be what a model is trained to give."""
        return any(form != "text" for form in self.kept.values())

    @property
    def traits(self) -> Traits:
        return TRAITS[self.kind]

    @property
    def fields(self) -> list[str]:
        """The columns or templates in `field`."""
        if isinstance(self.field, dict):
            return list(self.field.values())
        return [self.field] if isinstance(self.field, str) else self.field or []

    @property
    def encodings(self) -> dict[str, str]:
        """The encoding for each pattern."""
        return {"*": self.encoding} if isinstance(self.encoding, str) else self.encoding

    def check(self, place: str) -> None:
        if not self.path or self.path.startswith("~") or "://" in self.path:
            raise InputError(
                f"{place}.path is {self.path!r}, which DVC cannot track; spell out a local path, "
                "or fetch a URL under `downloads`"
            )
        if isinstance(self.files, dict):
            check_keys(f"{place}.files", self.files, SPLITS)
        for encoding in self.encodings.values():
            try:
                "".encode(encoding)
            except (LookupError, ValueError):
                raise InputError(
                    f"{place}.encoding is {encoding!r}, which Python does not know; "
                    "try utf-8, cp1252, utf-16-le, shift_jis or gb18030"
                ) from None
        if self.delimiter is not None and not re.fullmatch(r"[^\r\n]", self.delimiter):
            raise InputError(f'{place}.delimiter must be one character; a tab is "\\t", in quotes')
        if not re.fullmatch(r"[^\s,;|]", self.quote) or self.quote == self.delimiter:
            raise InputError(
                f"{place}.quote is {self.quote!r}, but must be one character that is no delimiter; "
                f"for no quotes, set {place}.quoting to false"
            )
        for key in ("roles", "system"):
            if getattr(self, key) and not self.traits.templated:
                raise InputError(
                    f"{place}.{key} is for chats and preferences, but {place}.kind is {self.kind}; "
                    "remove it, or correct the kind"
                )
        for key in ("shard_bytes", "max_record_bytes"):
            if getattr(self, key) > 1 << 30:  # a shard's strings have 32-bit offsets
                raise InputError(f"{place}.{key} is over the limit of {1 << 30:,}; lower it")
        for key in ("keep", "columns"):
            if len(set(names := getattr(self, key))) < len(names):
                raise InputError(f"{place}.{key} has a name twice; give each once")
        for name in sorted({*self.ignore} & {*self.fields, *self.keep, self.group}):
            raise InputError(f"{place}.ignore has {name!r}, which the source also reads; remove it")
        if self.field is not None:
            self._check_field(f"{place}.field", self.field)

    def _check_field(self, place: str, field: str | list[str] | dict[str, str]) -> None:
        if self.traits.plain_text and not isinstance(field, str):
            raise InputError(
                f"{place} of a text is one column, or a template in quotes such as "
                '"{title}\\n{body}"; for two sides, set the kind to pair or chat'
            )
        if self.traits.two_sided and not (isinstance(field, list) and len(set(field)) == 2):
            raise InputError(f"{place} of a pair is two columns or file suffixes, such as [en, de]")
        if self.traits.branches and not isinstance(field, dict):
            example = ", ".join(f"{key}: COLUMN" for key in ("user", *self.traits.branches))
            raise InputError(f"{place} of a {self.kind} names its columns, as in {{{example}}}")
        if isinstance(field, list) and len(field) != 2:
            raise InputError(f"{place} as a list is two columns, such as [question, answer]")
        if isinstance(field, dict):
            check_keys(place, field, self.traits.field_keys)
            for key in self.traits.needed_keys:
                if key not in field:
                    raise InputError(f"{place}.{key} is missing; add it")
        for template in self.fields:
            try:
                list(Formatter().parse(template))
            except ValueError:
                raise InputError(
                    f"{place} has a lone brace in {template!r}; write {{{{ or }}}} for a brace"
                ) from None
