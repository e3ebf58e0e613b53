"""Drop duplicates and contaminated records. Both depend on each record's split."""

from collections.abc import Iterator
from contextlib import ExitStack

from tokenmill.errors import InputError, counted
from tokenmill.params import Params
from tokenmill.pipeline.assign.table import SplitTable, Unwanted
from tokenmill.shards.excerpts import Excerpt, first_excerpts
from tokenmill.shards.ledger import Tally
from tokenmill.shards.outputs import Shard


def leave_out(
    table: SplitTable,
    benchmarks: list[Shard],
    tallies: dict[str, Tally],
    params: Params,
    cleanup: ExitStack,
) -> dict[str, list[Excerpt]]:
    """Mark the records as LEFT_OUT and count them. Return excerpts of them, by source.

    The table may then refer to scratch files, so write it before `cleanup` deletes them.
    """
    excerpts: dict[str, list[Excerpt]] = {name: [] for name in tallies}
    before = {name: table.splits_of(name) for name in tallies}
    for unwanted in _find_unwanted(table, benchmarks, params, cleanup):
        table.leave_out(unwanted.rows)
        for name, tally in tallies.items():
            tally.drop(unwanted.reason, unwanted.rows[table.rows_of(name)].sum())
        for name, tally in unwanted.tallies:
            tallies[name].add(tally)
        for name, listed in unwanted.excerpts:
            excerpts[name] = first_excerpts(excerpts[name] + listed)
    for name, tally in tallies.items():
        for split in before[name]:
            if split not in table.splits_of(name):
                dropped = ", ".join(counted(count, why) for why, count in tally.dropped.items())
                raise InputError(
                    f"source {name} has nothing left in {split} (dropped: {dropped}). "
                    "Remove the source, or let it keep more by changing clean.dedup, "
                    "clean.decontaminate or clean.ngram_words"
                )
    return excerpts


def _find_unwanted(
    table: SplitTable, benchmarks: list[Shard], params: Params, cleanup: ExitStack
) -> Iterator[Unwanted]:
    """A search sees only what those before it have left."""
    settings = {name: params.clean.of(name) for name in params.exported}
    if not benchmarks and all(c.dedup == "none" and not c.decontaminate for c in settings.values()):
        return  # before the imports, which would be a third of this stage's time
    from tokenmill.pipeline.assign.contamination import contaminated
    from tokenmill.pipeline.assign.duplicates import exact_duplicates, near_duplicates

    if sources := {name for name, clean in settings.items() if clean.dedup != "none"}:
        yield exact_duplicates(table, sources, params)
    if sources := {name for name, clean in settings.items() if clean.dedup == "near"}:
        yield near_duplicates(table, sources, params)
    if benchmarks:
        yield contaminated(table, set(settings), benchmarks, params, cleanup)
    if sources := {name for name, clean in settings.items() if clean.decontaminate}:
        yield contaminated(table, sources, [], params, cleanup)
