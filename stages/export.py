"""Gather the tokens into Parquet files, then write the manifest and the metrics."""

from collections import Counter
from pathlib import Path

from tokenmill.base.executor import Job, run_jobs
from tokenmill.base.layout import SPLIT, TOKENIZED, WINDOWED, Index
from tokenmill.base.ledger import Tally
from tokenmill.base.params import Params
from tokenmill.base.stage import run_stage
from tokenmill.export.kept import describe_kept
from tokenmill.export.manifest import describe, write_manifest, write_tokenizer
from tokenmill.export.metrics import write_metrics
from tokenmill.export.shard import Plan, export_shard


def main(params: Params) -> str:
    index, export = Index.read(SPLIT), Path(params.export.path)
    kept = describe_kept(index.shards, params.exported)
    plans = {name: Plan.of(params, name, kept) for name in params.exported}
    write_tokenizer(export, index.facts["template"])

    jobs, names, numbers = [], [], Counter[str]()
    for shard, taken in zip(index.shards, index.facts["taken"], strict=True):
        names.append(f"{shard.source}-{numbers[shard.source]:06}.parquet")
        numbers[shard.source] += 1
        args = (shard.under(TOKENIZED), shard.under(WINDOWED), taken, plans[shard.source])
        jobs.append(Job(args, export / "{}" / names[-1]))
    results = run_jobs("export", export_shard, jobs, params.run)

    files = [
        (written.as_file(name, shard.source, split), written)
        for shard, name, by_split in zip(index.shards, names, results, strict=True)
        for split, written in by_split.items()
    ]
    tallies = {name: Tally("windows", came=index.ledger["split"][name].kept) for name in plans}
    for file, written in files:
        tallies[file.source].kept += sum(group.windows for group in file.row_groups)
        tallies[file.source].note("tokens", written.summary.counts.tokens)
        tallies[file.source].note("bytes", file.size)
    index = index.after("export", tallies)
    manifest = describe(export, params, index, plans, files)
    write_metrics(manifest, index, [written.summary for _, written in files])
    write_manifest(export, manifest)
    return f"{index.summary('export')} in {export}"


if __name__ == "__main__":
    run_stage(main)
