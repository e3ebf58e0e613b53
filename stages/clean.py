"""Cut documents into units, edit their text, and drop the records that are not wanted."""

from tokenmill.base.errors import InputError
from tokenmill.base.executor import Job, run_jobs
from tokenmill.base.layout import CLEANED, INGESTED, Index
from tokenmill.base.ledger import by_source
from tokenmill.base.params import Params
from tokenmill.base.shards import read_table
from tokenmill.base.stage import run_stage
from tokenmill.clean.shard import clean_shard


def main(params: Params) -> str:
    ingested = [Index.read(INGESTED / name) for name in sorted(params.sources)]
    shards = [shard for index in ingested for shard in index.shards]
    ledger = {name: tally for index in ingested for name, tally in index.ledger["ingest"].items()}
    jobs = []
    for n, shard in enumerate(shards):
        path = shard.under(INGESTED)
        goes_on = read_table(path)["ends"][-1:].to_pylist() == [False]
        following = shards[n + 1].under(INGESTED) if goes_on else None
        args = (path, following, params.sources[shard.source].kind, params.clean.of(shard.source))
        jobs.append(Job(args, shard.under(CLEANED)))
    results = run_jobs("clean", clean_shard, jobs, params.run)
    tallies = by_source((s.source, r.tally) for s, r in zip(shards, results, strict=True))
    for name, tally in tallies.items():
        if not tally.kept:
            raise InputError(f"source {name} has nothing left after cleaning: {tally}")
    index = Index(shards, {"ingest": ledger}).after("clean", tallies)
    index.write(CLEANED)
    return index.summary("clean")


if __name__ == "__main__":
    run_stage(main)
