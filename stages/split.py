"""Gather the windows into train, valid, test and predict."""

from tokenmill.base.layout import SPLIT, WINDOWED, Index, Stream
from tokenmill.base.params import Params
from tokenmill.base.stage import run_stage
from tokenmill.split import check_apart, take_windows


def main(params: Params) -> str:
    windowed = Index.read(WINDOWED)
    by_shard = windowed.fact("streams", list[dict[str, Stream]])
    streams = list(zip(windowed.shards, by_shard, strict=True))
    check_apart(streams)
    taken, tallies = take_windows(streams, windowed.ledger["assign"], params)
    index = windowed.after("split", tallies, taken=taken)
    index.write(SPLIT)
    return index.summary("split")


if __name__ == "__main__":
    run_stage(main)
