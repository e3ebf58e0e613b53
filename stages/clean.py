"""Cut documents into units, edit their text, and drop the records that are not wanted."""

from tokenmill.base.errors import InputError
from tokenmill.base.layout import CLEANED, INGESTED, Index, write_examples
from tokenmill.base.ledger import Example, Tally, first_examples
from tokenmill.base.params import Params
from tokenmill.base.stage import run_stage
from tokenmill.clean.corpus import clean_shards


def main(params: Params) -> str:
    ingested = {name: Index.read(INGESTED / name) for name in sorted(params.sources)}
    shards = [shard for index in ingested.values() for shard in index.shards]

    tallies = {name: Tally("records") for name in ingested}
    examples: dict[str, list[Example]] = {name: [] for name in ingested}
    for shard, result in zip(shards, clean_shards(shards, params), strict=True):
        tallies[shard.source].add(result.tally)
        examples[shard.source] = first_examples(examples[shard.source] + result.examples)
    write_examples(CLEANED, examples)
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
