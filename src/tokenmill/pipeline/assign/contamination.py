"""Find the training records, or their lines, that share an n-gram with evaluation text."""

from contextlib import ExitStack
from pathlib import Path

import msgspec
import numpy as np

from tokenmill.arrays import numbers
from tokenmill.errors import InputError
from tokenmill.format import TEST, TRAIN, VALID
from tokenmill.params import Params
from tokenmill.pipeline.assign.ngrams import Matches, write_ngrams
from tokenmill.pipeline.assign.shorten import remove_matching_lines, write_train_texts
from tokenmill.pipeline.assign.table import SplitTable, Unwanted
from tokenmill.runner.jobs import Job, run_jobs, scratch_folder
from tokenmill.shards.excerpts import Excerpt, excerpts_of
from tokenmill.shards.ledger import Tally
from tokenmill.shards.outputs import Shard
from tokenmill.shards.records import RecordFiles, read_records


class Contamination(msgspec.Struct):
    """What was found in one shard."""

    rows: bytes  # of the records to drop, as int32
    tally: Tally  # its notes count what the other records have lost
    excerpts: list[Excerpt]


def contaminated(
    table: SplitTable,
    sources: set[str],
    benchmarks: list[Shard],
    params: Params,
    cleanup: ExitStack,
) -> Unwanted:
    """Compare the training records of `sources` with the `benchmarks`, or, if there are none, with
    any source's valid and test. Records that only lose lines get their new text in the table."""
    against = "a benchmark" if benchmarks else "valid or test"
    found = Unwanted(f"overlapping {against}", np.zeros(len(table.split), bool), [], [])
    splits_in = {shard: table.counts(rows).keys() for shard, rows in table.by_shard()}
    evaluation = benchmarks or [s for s in table.shards if splits_in[s] & {VALID, TEST}]
    training = {s: r for s, r in table.by_shard() if s.source in sources and TRAIN in splits_in[s]}
    if not evaluation:
        return found
    scratch = cleanup.enter_context(scratch_folder())
    table.write(splits := scratch / "splits")
    files = [RecordFiles.of(shard, None if benchmarks else splits) for shard in evaluation]
    known = write_ngrams(f"n-grams of {against}", files, scratch, params)

    def job(shard: Shard) -> Job:
        clean, traits = params.clean.of(shard.source), params.sources[shard.source].traits
        shorten = clean.contaminated == "remove_lines" and traits.plain_text
        shorten &= clean.unit != "line"  # such a record would have nothing left
        args = RecordFiles.of(shard, splits), clean.ngram_words, known, shorten, found.reason
        return Job(args, shard.under(scratch / "texts"))

    jobs = list(map(job, training))
    results = run_jobs(f"overlap with {against}", search_shard, jobs, params.run)
    for (shard, rows), result in zip(training.items(), results, strict=True):
        found.rows[rows][np.frombuffer(result.rows, np.int32)] = True
        found.excerpts.append((shard.source, result.excerpts))
        found.tallies.append((shard.source, result.tally))
        if (texts := shard.under(scratch / "texts")).exists():
            table.train_texts[shard] = texts

    table.spread_over_slices(found.rows)
    for row in np.flatnonzero(found.rows & table.in_several_splits()).tolist():
        raise InputError(
            f"decontamination drops whole records, but {table.place(row)} is partly held out; set "
            "clean.contaminated to remove_lines, clean.unit to paragraph, or split.by to document"
        )
    return found


def search_shard(
    folder: Path, files: RecordFiles, n: int, known: Path, shorten: bool, reason: str
) -> Contamination:
    records, tally = read_records(files, [TRAIN]), Tally("records")
    matches, rows = Matches(records, n, known), numbers(records["row"])
    texts, excerpts = remove_matching_lines(matches, reason, tally) if shorten else ({}, [])
    if texts:
        write_train_texts(folder / "texts", files, texts)
    dropped = matches.has_any & ~np.isin(rows, list(texts))
    excerpts += excerpts_of(records, dropped, reason, matches.describe, matches.find)
    return Contamination(rows[dropped].tobytes(), tally, excerpts)
