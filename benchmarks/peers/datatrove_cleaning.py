"""datatrove's MinHash or its Gopher filters, with their defaults, as its examples arrange them.

Usage: datatrove_cleaning.py near|gopher FOLDER WORKERS. What it keeps lands in ./kept.
"""

import sys
from pathlib import Path

from datatrove.executor import LocalPipelineExecutor
from datatrove.pipeline.dedup.minhash import (
    MinhashConfig,
    MinhashDedupBuckets,
    MinhashDedupCluster,
    MinhashDedupFilter,
    MinhashDedupSignature,
)
from datatrove.pipeline.filters import GopherQualityFilter, GopherRepetitionFilter
from datatrove.pipeline.readers import JsonlReader
from datatrove.pipeline.writers import JsonlWriter


def main(work: str, folder: str, workers: int) -> None:
    def run(tasks: int, *pipeline: object) -> None:
        # Forked workers do not import the libraries anew, which is datatrove at its quickest.
        LocalPipelineExecutor(list(pipeline), tasks, workers, start_method="fork").run()

    files = len(list(Path(folder).iterdir()))
    reader, writer = JsonlReader(folder), JsonlWriter("kept", compression=None)
    if work == "gopher":
        run(files, reader, GopherQualityFilter(), GopherRepetitionFilter(), writer)
    else:
        run(files, reader, MinhashDedupSignature("signatures"))
        run(MinhashConfig().num_buckets, MinhashDedupBuckets("signatures", "buckets"))
        run(1, MinhashDedupCluster("buckets", "remove"))
        run(files, reader, MinhashDedupFilter("remove"), writer)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]))
