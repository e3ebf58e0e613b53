"""Decide which text is held out, before anything learns from it, and which copies are dropped."""

from tokenmill.assign.holdout import hold_out
from tokenmill.assign.leave_out import leave_out
from tokenmill.assign.overlap import count_splits, report_overlap
from tokenmill.assign.table import SideTable
from tokenmill.base.excerpts import write_excerpts
from tokenmill.base.layout import ASSIGNED, CLEANED, Index
from tokenmill.base.ledger import Tally
from tokenmill.base.params import Params
from tokenmill.base.stage import run_stage


def main(params: Params) -> str:
    cleaned = Index.read(CLEANED)
    exported = params.exported
    shards = [shard for shard in cleaned.shards if shard.source in exported]
    benchmarks = [shard for shard in cleaned.shards if shard.source not in exported]
    tallies = {name: Tally("records", cleaned.ledger["clean"][name].kept) for name in exported}

    table = SideTable(shards)
    methods = hold_out(table, params)
    write_excerpts(ASSIGNED, leave_out(table, benchmarks, tallies, params))
    count_splits(table, tallies)
    report_overlap(table, tallies, "hash", "text")
    if any(source.group for source in exported.values()):
        report_overlap(table, tallies, "group", "group")

    table.write(ASSIGNED)
    index = Index(shards, cleaned.ledger, cleaned.facts).after("assign", tallies, split_by=methods)
    index.write(ASSIGNED)
    return f"{index.summary('assign')}; split by {', '.join(sorted(set(methods.values())))}"


if __name__ == "__main__":
    run_stage(main)
