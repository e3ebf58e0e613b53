"""Decide where windows start and end."""

from tokenmill.params import Params
from tokenmill.pipeline.window.shard import (
    WindowResult,
    refuse_too_long,
    source_tally,
    window_shard,
)
from tokenmill.runner.jobs import Job, run_jobs
from tokenmill.runner.stage import run_stage
from tokenmill.shards.excerpts import first_excerpts, write_excerpts
from tokenmill.shards.folders import TOKENIZED, WINDOWED
from tokenmill.shards.outputs import Tokenized, Windowed
from tokenmill.shards.predict import refuse_lost_rows


def main(params: Params) -> str:
    tokenized = Tokenized.read(TOKENIZED)
    shards, jobs = tokenized.shards, []
    for shard in shards:
        name, split = shard.source, shard.split
        settings = params.mode(name, split), params.window_of(name, split), tokenized.frames[name]
        args = shard.under(TOKENIZED), params.sources[name], *settings
        jobs.append(Job(args, shard.under(WINDOWED)))
    results = run_jobs("window", window_shard, jobs, params.run, memo=False)

    by_source: dict[str, list[WindowResult]] = {}
    for shard, result in zip(shards, results, strict=True):
        by_source.setdefault(shard.source, []).append(result)
    dropped = {}
    for name, own in by_source.items():
        refuse_too_long(name, own, params.window.of(name))
        dropped[name] = first_excerpts(excerpt for result in own for excerpt in result.dropped)
    for shard, result in zip(shards, results, strict=True):
        refuse_lost_rows(shard, result.dropped)
    write_excerpts(WINDOWED, dropped)

    ledger = tokenized.ledger | {"window": {n: source_tally(own) for n, own in by_source.items()}}
    output = Windowed(shards, ledger, tokenized.assignments, [r.windows for r in results])
    output.write(WINDOWED)
    return output.summary()


if __name__ == "__main__":
    run_stage(main)
