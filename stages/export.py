"""Gather the tokens into Parquet files, then write the manifest and the metrics."""

from collections import Counter

from msgspec.structs import replace

from tokenmill.params import Params
from tokenmill.pipeline.export.kept import describe_kept, summary_of
from tokenmill.pipeline.export.manifest import describe, write_manifest, write_tokenizer
from tokenmill.pipeline.export.metrics import write_metrics
from tokenmill.pipeline.export.shard import RowFormat, export_shard
from tokenmill.runner.jobs import Job, run_jobs
from tokenmill.runner.lock import refuse_stale_stages
from tokenmill.runner.stage import run_stage
from tokenmill.shards.folders import EXPORT, SPLIT, TOKENIZED, WINDOWED
from tokenmill.shards.ledger import BYTES, TOKENS, Tally
from tokenmill.shards.outputs import Tokenized, Windowed


def main(params: Params) -> str:
    refuse_stale_stages(params)
    taken = Windowed.read(SPLIT)
    kept = describe_kept(taken.shards, params.exported)
    frames = Tokenized.read(TOKENIZED).frames
    # A source on `auto` comes first, so that it keeps its template if this tokenizer is frozen.
    by_choice = sorted(frames, key=lambda name: params.tokenize.of(name).template != "auto")
    write_tokenizer(EXPORT, {name: frames[name] for name in by_choice})

    jobs, names, numbers = [], [], Counter[str]()
    for shard, windows in zip(taken.shards, taken.windows, strict=True):
        names.append(f"{shard.source}-{numbers[shard.source]:06}.parquet")
        numbers[shard.source] += 1
        tokens = taken.ledger["tokenize"][shard.source].notes.get(TOKENS, 0)
        row_format = RowFormat.of(params, shard.source, shard.split, kept, tokens)
        args = (shard.under(TOKENIZED), shard.under(WINDOWED), windows, row_format)
        jobs.append(Job(args, EXPORT / "{}" / names[-1]))
    results = run_jobs("export", export_shard, jobs, params.run)
    files = [
        (replace(file, path=f"{file.split}/{name}"), summary)
        for name, written in zip(names, results, strict=True)
        for file, summary in written
    ]

    tallies = {
        name: Tally("windows", before.kept) for name, before in taken.ledger["split"].items()
    }
    for file, summary in files:
        tallies[file.source].kept += sum(group.windows for group in file.row_groups)
        tallies[file.source].note(TOKENS, summary.counts.tokens)
        tallies[file.source].note(BYTES, file.size)
    output = replace(taken, ledger=taken.ledger | {"export": tallies})
    manifest = describe(EXPORT, params, output, frames, kept, files)
    write_metrics(manifest, output.ledger, [summary for _, summary in files])
    write_manifest(EXPORT, manifest)
    return "; ".join([f"{output.summary()} in {EXPORT}", *summary_of(kept)])


if __name__ == "__main__":
    run_stage(main)
