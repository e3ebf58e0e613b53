"""Clean all shards, so that the slices of one record are kept or dropped together."""

from collections.abc import Iterator
from itertools import compress, count, islice, pairwise
from pathlib import Path

from tokenmill.errors import InputError, suggest
from tokenmill.params import Params
from tokenmill.params.advice import nothing_to_train_on
from tokenmill.pipeline.clean.boilerplate import boilerplate_file, find_boilerplate
from tokenmill.pipeline.clean.filters import NOT_MATCHED
from tokenmill.pipeline.clean.languages import check_languages
from tokenmill.pipeline.clean.shard import CleanResult, CleanTask, clean_shard
from tokenmill.runner.hooks import load_hooks
from tokenmill.runner.jobs import Job, run_jobs
from tokenmill.shards.folders import CLEANED, HOOKS, INGESTED
from tokenmill.shards.outputs import Ingested, Shard
from tokenmill.shards.tables import read_column


def refuse_without_train(ingested: dict[str, Ingested], params: Params) -> None:
    """Ingest cannot check this, as DVC does not rerun it when another source is removed."""
    if any(shard.split == "train" for name in params.exported for shard in ingested[name].shards):
        return
    for name, source in params.exported.items():
        if ingested[name].held_out_by_path:
            question = nothing_to_train_on(ingested[name].shards[0].split, source.files)
            raise InputError(f"sources.{name} ({source.path}): {question}")


def clean_shards(shards: list[Shard], params: Params) -> list[CleanResult]:
    settings = {name: params.clean.of(name) for name in params.sources}
    for name in sorted({name for clean in settings.values() for name in clean.filters}):
        if name not in (known := load_hooks(HOOKS).filters):
            advice = suggest(name, known) if known else "add it there"
            raise InputError(f"clean.filters: {name!r} is not in FILTERS of {HOOKS}; {advice}")

    if languages := [code for clean in settings.values() for code in clean.languages]:
        check_languages(languages)
    boilerplate = {shard: file for shard in shards if (file := boilerplate_file(shard, params))}
    openings = _openings([s for s in shards if s in boilerplate or settings[s.source].languages])
    if boilerplate:
        find_boilerplate({shard: openings.get(shard) for shard in boilerplate}, params)

    def job(n: int, slice_reasons: list[str] | None = None) -> Job:
        source, clean = params.sources[shards[n].source], settings[shards[n].source]
        path, following = shards[n].under(INGESTED), None
        if clean.unit != "document" and not read_column(path, "ends")[-1:].all():
            following = shards[n + 1].under(INGESTED)
        # Scores on a published test set can be compared only if nothing is filtered out of it.
        filtered = shards[n].split == "train" and not source.benchmark
        hooks, plain_text = HOOKS if clean.filters else None, source.traits.plain_text
        keeps_empty = shards[n].split == "predict"
        task = CleanTask(
            path,
            following,
            openings.get(shards[n]),
            boilerplate.get(shards[n]),
            hooks,
            clean,
            plain_text,
            filtered,
            keeps_empty,
            slice_reasons,
        )
        return Job((task,), shards[n].under(CLEANED))

    results = run_jobs("clean", clean_shard, [job(n) for n in range(len(shards))], params.run)
    agreed, again = _agreed_reasons(results), {}
    for n, result in enumerate(results):
        reasons = list(islice(agreed, len(result.slice_reasons)))
        if reasons != result.slice_reasons:
            again[n] = job(n, reasons)
    if again:
        redone = run_jobs("clean slices", clean_shard, list(again.values()), params.run)
        for n, result in zip(again, redone, strict=True):
            results[n] = result
    return results


def _openings(shards: list[Shard]) -> dict[Shard, Path]:
    """For each shard whose first row continues a document, the shard in which that one starts."""
    found, latest = {}, Path()
    for shard in shards:
        starts = read_column(shard.under(INGESTED), "starts")
        if not starts[:1].all():
            found[shard] = latest
        if starts.any():
            latest = shard.under(INGESTED)
    return found


def _agreed_reasons(results: list[CleanResult]) -> Iterator[str]:
    """For each slice, the reason to drop its whole record, or "".

    One slice that fails a filter drops the record, but one that has a match for `keep_matching`
    is enough to keep it.
    """
    reasons = [reason for result in results for reason in result.slice_reasons]
    starts = [start for result in results for start in result.slice_starts]
    for first, stop in pairwise([*compress(count(), starts), len(starts)]):
        own = reasons[first:stop]
        failures = [reason for reason in own if reason not in ("", NOT_MATCHED)]
        yield from [failures[0] if failures else "" if "" in own else NOT_MATCHED] * len(own)
