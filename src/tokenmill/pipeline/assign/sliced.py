"""Hash sliced records as wholes.

Clean sees one slice at a time. A copy of the record may be sliced elsewhere, or not at all, and
must get the same hashes.
"""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pyarrow as pa

from tokenmill.arrays import items, unlist, utf8
from tokenmill.params import CleanParams, Params
from tokenmill.pipeline.assign.columns import Slices
from tokenmill.pipeline.clean.boilerplate import boilerplate_file
from tokenmill.pipeline.clean.shard import edit_documents
from tokenmill.pipeline.hashing.hashes import RunningHash
from tokenmill.pipeline.hashing.keys import leading_space, trailing_space
from tokenmill.pipeline.hashing.minhash import SIGNATURE_COLUMNS, signatures
from tokenmill.runner.jobs import Job, run_jobs
from tokenmill.shards.folders import CLEANED, INGESTED
from tokenmill.shards.ingested import read_ingested
from tokenmill.shards.records import RecordFiles, read_records
from tokenmill.shards.tables import read_table


def record_hashes(records: list[Slices], params: Params) -> list[dict[str, int]]:
    """The `hash` and `key` of each cleaned record, and its signature if it has one."""
    jobs = [Job(([(RecordFiles.of(shard), row) for shard, row in slices],)) for slices in records]
    found = run_jobs("hash sliced records", hash_record, jobs, params.run)
    for slices, hashes in zip(records, found, strict=True):
        if params.clean.of(slices[0][0].source).dedup == "near":
            cells = (read_table(s.under(CLEANED), ["minima"])[n : n + 1] for s, n in slices)
            minima = [items(cell["minima"]) for cell in cells]
            signature = signatures(np.min(minima, axis=0)[:, None])[:, 0]
            hashes.update(zip(SIGNATURE_COLUMNS, signature.tolist(), strict=True))
    return found


def document_keys(documents: list[Slices], params: Params) -> list[int]:
    """The `document_key` of each ingested document."""
    jobs = []
    for slices in documents:
        rows, first = [(shard.under(INGESTED), row) for shard, row in slices], slices[0][0]
        jobs.append(Job((rows, params.clean.of(first.source), boilerplate_file(first, params))))
    return run_jobs("hash sliced documents", hash_document, jobs, params.run)


def hash_record(_: Path, slices: list[tuple[RecordFiles, int]]) -> dict[str, int]:
    return _hashes(unlist(read_records(files, rows=row)["texts"])[0] for files, row in slices)


def hash_document(
    _: Path, slices: list[tuple[Path, int]], clean: CleanParams, boilerplate: Path | None
) -> int:
    """Clean has stored only the document's units, so its slices are edited again."""
    pieces = (read_ingested(path)[row : row + 1] for path, row in slices)
    edited = (edit_documents(piece, clean, boilerplate)[0] for piece in pieces)
    return _hashes(unlist(piece["texts"])[0] for piece in edited)["key"]


def _hashes(slices: Iterable[pa.StringArray]) -> dict[str, int]:
    exact, trimmed, started = RunningHash(), RunningHash(), False
    key = trimmed.value()
    for text in slices:
        exact.add(data := utf8(text)[0])
        start, end = 0 if started else leading_space(text)[0], len(data) - trailing_space(text)[0]
        if start < end:
            trimmed.add(data[start:end])
            key, started = trimmed.value(), True
        if started:  # this white space counts only if more text follows
            trimmed.add(data[end:])
    return {"hash": exact.value(), "key": key}
