"""The report: one HTML page with no script, which fetches nothing.

Each section has a file in templates/. Those that take some working out have a module here too.
"""

import os
from itertools import product
from pathlib import Path
from typing import Any, get_args

import msgspec

from tokenmill.errors import counted, escape_lines
from tokenmill.inspect.figures import percent
from tokenmill.inspect.page import lengths, samples
from tokenmill.inspect.page.dropped import cleaning_of, steps_of
from tokenmill.inspect.page.stages import Stages
from tokenmill.inspect.params import as_param
from tokenmill.loader import Corpus
from tokenmill.shards import ledger as ledgers
from tokenmill.shards.ledger import IN_SPLIT, OVERLAP, Ledger, Shared, Tally


def report(
    export: str | os.PathLike[str] | Corpus = "data/export",
    out: str | os.PathLike[str] = "report.html",
) -> Path:
    """Write the page, and return its path. It quotes the corpus, dropped text included."""
    corpus = export if isinstance(export, Corpus) else Corpus(export)
    manifest, stages = corpus.manifest, Stages(corpus.export.url, corpus.manifest)
    ledger = msgspec.convert(manifest.ledger, Ledger)
    page = _render(
        manifest=manifest,
        splits=corpus.splits,
        ledger=ledger,
        notes=ledgers,
        alone=not stages.tokenized,
        dropped_records=_dropped_records(ledger),
        steps=steps_of(corpus, ledger, stages),
        cleaning={name: cleaning_of(manifest, name) for name in ledger["ingest"]},
        lengths={name: lengths.describe(corpus, name, stages) for name in corpus.sources},
        overlaps={name: _overlaps(tally) for name, tally in ledger["assign"].items()},
        samples=[shown for name in corpus.sources for shown in samples.of_source(corpus, name)],
    )
    path = Path(out)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(page.encode())
    return path


def _render(**values: Any) -> str:
    from jinja2 import Environment, FileSystemLoader, StrictUndefined

    jinja = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        # Whatever a template prints, no markup and no control character in it has any effect.
        finalize=lambda value: escape_lines(value) if type(value) is str else value,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    jinja.filters.update(n="{:,}".format, percent=percent, as_param=as_param, counted=counted)
    return jinja.get_template("page.html").render(values)


def _dropped_records(ledger: Ledger) -> int:
    """The stage split is left out, because it drops windows."""
    tallies = (tally for stage, own in ledger.items() if stage != "split" for tally in own.values())
    return sum(sum(tally.dropped.values()) for tally in tallies)


def _overlaps(assigned: Tally) -> list[tuple[int, int, str]]:
    """For each overlap that assign noted: its records, all records of its split, and the note."""
    totals = {
        OVERLAP.format(split=split, what=what, earlier=earlier): IN_SPLIT.format(split=split)
        for split, what, earlier in product(("valid", "test"), get_args(Shared), ("train", "valid"))
    }
    notes = assigned.notes
    return [(n, notes[totals[note]], note) for note, n in notes.items() if note in totals]
