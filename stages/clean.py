"""Cut documents into units, edit their text, and drop the records that are not wanted."""

from tokenmill.errors import InputError
from tokenmill.params import Params
from tokenmill.pipeline.clean.boilerplate import CommonLines, commonest_lines
from tokenmill.pipeline.clean.corpus import clean_shards, refuse_without_train
from tokenmill.runner.stage import run_stage
from tokenmill.shards.excerpts import Excerpt, first_excerpts, write_excerpts
from tokenmill.shards.folders import CLEANED, INGESTED
from tokenmill.shards.ledger import Tally
from tokenmill.shards.outputs import Ingested, Sharded


def main(params: Params) -> str:
    ingested = {name: Ingested.read(INGESTED / name) for name in sorted(params.sources)}
    refuse_without_train(ingested, params)
    shards = [shard for output in ingested.values() for shard in output.shards]

    tallies = {name: Tally("records") for name in ingested}
    excerpts: dict[str, list[Excerpt]] = {name: [] for name in ingested}
    boilerplate: dict[str, CommonLines] = {name: [] for name in ingested}
    for shard, result in zip(shards, clean_shards(shards, params), strict=True):
        tallies[shard.source].add(result.tally)
        excerpts[shard.source] = first_excerpts(excerpts[shard.source] + result.excerpts)
        boilerplate[shard.source] += result.boilerplate
    write_excerpts(CLEANED, {s: excerpts[s] + commonest_lines(boilerplate[s]) for s in ingested})
    for name, tally in tallies.items():
        if not tally.kept:
            raise InputError(
                f"source {name} has nothing left after cleaning ({tally}); "
                "add text, or loosen the key of `clean` that dropped it"
            )

    ledger = {"ingest": {name: output.ledger["ingest"][name] for name, output in ingested.items()}}
    output = Sharded(shards, ledger | {"clean": tallies})
    output.write(CLEANED)
    return output.summary()


if __name__ == "__main__":
    run_stage(main)
