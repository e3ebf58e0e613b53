"""Decide which text is held out, before anything learns from it, and which copies are dropped."""

from contextlib import ExitStack

from tokenmill.params import Params
from tokenmill.pipeline.assign.holdout import hold_out
from tokenmill.pipeline.assign.leave_out import leave_out
from tokenmill.pipeline.assign.overlap import count_splits, report_overlap
from tokenmill.pipeline.assign.prompts import Prompts
from tokenmill.pipeline.assign.table import SplitTable
from tokenmill.runner.stage import run_stage
from tokenmill.shards.excerpts import write_excerpts
from tokenmill.shards.folders import ASSIGNED, CLEANED
from tokenmill.shards.ledger import Tally
from tokenmill.shards.outputs import Assigned, Assignment, Sharded

SAID = {
    "position": "split by position, so a record may be cut and count in several splits",
    "ready-made": "ready-made splits",
    "none": "",
}


def main(params: Params) -> str:
    cleaned = Sharded.read(CLEANED)
    exported = params.exported
    shards = [shard for shard in cleaned.shards if shard.source in exported]
    benchmarks = [shard for shard in cleaned.shards if shard.source not in exported]
    tallies = {name: Tally("records", cleaned.ledger["clean"][name].kept) for name in exported}

    table = SplitTable(shards, params)
    prompts = Prompts(table, params)
    methods = hold_out(table, prompts, tallies, params)
    with ExitStack() as cleanup:
        write_excerpts(ASSIGNED, leave_out(table, benchmarks, tallies, params, cleanup))
        table.write(ASSIGNED)
    count_splits(table, tallies)
    report_overlap(table, prompts, tallies, params)

    assignments = {name: Assignment(methods[name], table.splits_of(name)) for name in exported}
    output = Assigned(shards, cleaned.ledger | {"assign": tallies}, assignments)
    output.write(ASSIGNED)
    how = [SAID.get(method, f"split by {method}") for method in sorted(set(methods.values()))]
    return "; ".join([output.summary(), *filter(None, how)])


if __name__ == "__main__":
    run_stage(main)
