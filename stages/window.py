"""Decide where windows start and end."""

from tokenmill.base.excerpts import first_excerpts, write_excerpts
from tokenmill.base.executor import Job, run_jobs
from tokenmill.base.layout import TOKENIZED, WINDOWED, Index
from tokenmill.base.ledger import by_source
from tokenmill.base.params import Params
from tokenmill.base.stage import run_stage
from tokenmill.base.tokens import Frame
from tokenmill.window.shard import Plan, refuse_too_long, window_shard


def main(params: Params) -> str:
    tokenized = Index.read(TOKENIZED)
    frames = tokenized.fact("frames", dict[str, Frame])
    plans = {
        name: Plan(s.kind, params.mode(name), params.window.of(name), frames[name], bool(s.keep))
        for name, s in params.exported.items()
    }

    shards = tokenized.shards
    jobs = [Job((s.under(TOKENIZED), plans[s.source]), s.under(WINDOWED)) for s in shards]
    results = list(
        zip(shards, run_jobs("window", window_shard, jobs, params.run, memo=False), strict=True)
    )
    dropped = {}
    for name, plan in plans.items():
        own = [result for shard, result in results if shard.source == name]
        refuse_too_long(name, own, plan.window)
        dropped[name] = first_excerpts(excerpt for result in own for excerpt in result.dropped)
    write_excerpts(WINDOWED, dropped)

    index = tokenized.after(
        "window",
        by_source((shard.source, result.tally) for shard, result in results),
        streams=[result.streams for _, result in results],
    )
    index.write(WINDOWED)
    return index.summary("window")


if __name__ == "__main__":
    run_stage(main)
