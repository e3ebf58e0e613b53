"""Cut documents into units, edit their text, and drop the records that are not wanted."""

from tokenmill.base.errors import InputError
from tokenmill.base.excerpts import Excerpt, first_excerpts, write_excerpts
from tokenmill.base.layout import CLEANED, INGESTED, Index
from tokenmill.base.ledger import Tally
from tokenmill.base.params import Params
from tokenmill.base.stage import run_stage
from tokenmill.clean.corpus import clean_shards


def main(params: Params) -> str:
    ingested = {name: Index.read(INGESTED / name) for name in sorted(params.sources)}
    shards = [shard for index in ingested.values() for shard in index.shards]

    tallies = {name: Tally("records") for name in ingested}
    excerpts: dict[str, list[Excerpt]] = {name: [] for name in ingested}
    for shard, result in zip(shards, clean_shards(shards, params), strict=True):
        tallies[shard.source].add(result.tally)
        excerpts[shard.source] = first_excerpts(excerpts[shard.source] + result.excerpts)
    write_excerpts(CLEANED, excerpts)
    for name, tally in tallies.items():
        if not tally.kept:
            raise InputError(
                f"source {name} has nothing left after cleaning ({tally}); "
                "add text, or loosen the key of `clean` that dropped it"
            )

    ledger = {"ingest": {name: index.ledger["ingest"][name] for name, index in ingested.items()}}
    index = Index(shards, ledger).after("clean", tallies)
    index.write(CLEANED)
    return index.summary("clean")


if __name__ == "__main__":
    run_stage(main)
