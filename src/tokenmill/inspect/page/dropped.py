"""The ledger as the page shows it: what each stage dropped or noted, with examples."""

from collections import defaultdict
from typing import NamedTuple

from tokenmill.errors import counted
from tokenmill.format import SPLITS, Manifest
from tokenmill.inspect.page.decoded import with_texts
from tokenmill.inspect.page.samples import direction_of
from tokenmill.inspect.page.stages import SourceExcerpt, Stages
from tokenmill.inspect.params import as_param, clean_params, without_defaults
from tokenmill.loader import Corpus
from tokenmill.params import CleanParams
from tokenmill.shards.excerpts import EXCERPT_CHARS
from tokenmill.shards.ledger import BYTES, ENCODED_WITH, IN_SPLIT, TOKENS, Ledger, Tally

EXAMPLES = 5  # for each reason
# Every build has these notes. They are folded away, so that the others stand out.
ROUTINE = {
    "files", "characters in", "characters out", "edited", "windows", BYTES, TOKENS,
    *(IN_SPLIT.format(split=split) for split in SPLITS),
}  # fmt: skip
ENGINE_NOTES = (ENCODED_WITH, "shards by ")  # the second is in older exports


class Quote(NamedTuple):
    place: str
    detail: str
    before: str
    cause: str  # the part of the text that caused the drop, or ""
    after: str
    direction: str


class Entry(NamedTuple):
    """A reason for dropping, or a note."""

    name: str
    total: int
    quotes: list[Quote]
    listed: int  # how many examples the stage has listed
    listed_in: str


class StageResult(NamedTuple):
    """What one stage did to one source."""

    stage: str
    tally: Tally
    dropped: list[Entry]
    noted: list[Entry]
    routine: list[str]


def steps_of(corpus: Corpus, ledger: Ledger, stages: Stages) -> dict[str, list[StageResult]]:
    """For each source, its stages in order."""
    excerpts: dict[tuple[str, str], dict[str, list[SourceExcerpt]]] = defaultdict(dict)
    files: dict[tuple[str, str], str] = {}
    for stage, file, excerpt in stages.excerpts():
        excerpts[excerpt.source, stage].setdefault(excerpt.reason, []).append(excerpt)
        files[excerpt.source, stage] = file.as_posix()

    def step(source: str, stage: str, tally: Tally) -> StageResult:
        def entry(name: str, total: int) -> Entry:
            listed = excerpts[source, stage].get(name, [])
            quotes = list(map(_quote, with_texts(listed[:EXAMPLES], corpus, stages)))
            return Entry(name, total, quotes, len(listed), files.get((source, stage), ""))

        routine = [name for name in tally.notes if name in ROUTINE or name.startswith(ENGINE_NOTES)]
        return StageResult(
            stage,
            tally,
            dropped=[entry(*each) for each in tally.dropped.items()],
            noted=[entry(name, n) for name, n in tally.notes.items() if name not in routine],
            routine=[counted(tally.notes[name], name) for name in routine],
        )

    return {
        source: [step(source, stage, own[source]) for stage, own in ledger.items() if source in own]
        for source in ledger["ingest"]
    }


def cleaning_of(manifest: Manifest, source: str) -> list[str]:
    """The keys of `clean` that are not at their defaults, as in params.yaml."""
    changed = without_defaults(clean_params(manifest, source), CleanParams)
    return [f"{key}: {as_param(value)}" for key, value in changed.items()]


def _quote(excerpt: SourceExcerpt) -> Quote:
    text, (start, stop) = excerpt.text, excerpt.cause or (0, 0)
    place = f"{excerpt.file}:{excerpt.line}" if excerpt.line else excerpt.file
    pieces = text[:start], text[start:stop], text[stop:] + "…" * (len(text) == EXCERPT_CHARS)
    return Quote(place, excerpt.detail, *pieces, direction_of(text))
