"""One job reads some files into shards, and accounts for every record in them."""

from collections import Counter
from pathlib import Path

import msgspec

from tokenmill.errors import BadRecordError, InputError, MissingColumnError
from tokenmill.params import SourceParams
from tokenmill.pipeline.ingest.documents import read_documents
from tokenmill.pipeline.ingest.input_file import InputFile, describe
from tokenmill.pipeline.ingest.listing import HIDDEN, ListedFile
from tokenmill.pipeline.ingest.readers import NO_HOOKS
from tokenmill.pipeline.ingest.split_column import refuse_to_pool
from tokenmill.pipeline.ingest.unread import note_unread_columns
from tokenmill.pipeline.ingest.writer import ShardWriter
from tokenmill.runner.hooks import load_hooks
from tokenmill.shards.excerpts import Excerpt, first_excerpts
from tokenmill.shards.ledger import Tally
from tokenmill.shards.predict import RULE

SKIP_OFFER = "`on_error: skip` would list it and go on"
WHOLE_FILES, RESTS_OF_FILES = "unreadable files", "rests of files"
WIDER_LOSSES = {WHOLE_FILES, RESTS_OF_FILES, MissingColumnError.REASON}


class IngestResult(msgspec.Struct):
    split: str
    tally: Tally
    shards: int = 0
    skipped: list[Excerpt] = []  # bad records
    dropped: list[Excerpt] = []  # some of the rows that the params leave out
    unread: list[Excerpt] = []  # what holds no document, such as a title above a table
    unread_columns: set[str] = set()
    split_values: set[str] = set()


def refusal(record: Excerpt, split: str) -> str:
    """The message for a bad record that stops the build."""
    if split == "predict":
        return describe(record, f"`on_error` cannot skip it: {RULE}")
    # Skipping is no advice where it would lose more than the one bad record.
    return describe(record, "" if record.reason in WIDER_LOSSES else SKIP_OFFER)


def ingest_files(
    folder: Path,
    name: str,
    source: SourceParams,
    split: str,
    files: list[ListedFile],
    hooks: Path | None,
) -> IngestResult:
    tally = Tally("documents")
    result = IngestResult(split, tally)
    writer, loaded = ShardWriter(folder, name, source), load_hooks(hooks) if hooks else NO_HOOKS

    def skip(record: Excerpt) -> None:
        if split == "predict" or source.on_error == "fail":
            raise InputError(refusal(record, split))
        tally.came += 1
        tally.drop(record.reason)
        result.skipped.append(record)

    for listed in files:
        file, before = InputFile(listed, source, skip), writer.documents
        # The parts of a divided file need ids of their own, though a map may add rows to each.
        writer.start_file(file.name, file.start << 16 if source.map else file.lines_before)
        try:
            for documents in read_documents(file, split, loaded):
                tally.add(Tally("documents", came=len(documents.lines), notes=documents.notes))
                writer.add(documents)
        except BadRecordError as error:
            # The reader cannot go on, so more than one record may be lost.
            error.reason = WHOLE_FILES if writer.documents == before else RESTS_OF_FILES
            file.reject(error, error.line)
        tally.add(file.tally)
        result.dropped = first_excerpts(result.dropped + file.dropped)
        result.unread += file.unread
        result.unread_columns |= file.unread_columns
        result.split_values |= file.split_values
    writer.flush()
    tally.kept, result.shards = writer.documents, writer.shards
    return result


def sum_results(
    results: list[IngestResult], source: SourceParams, file_count: int, unread: list[Excerpt]
) -> tuple[Tally, list[Excerpt]]:
    """Return a source's tally, and all that was skipped or not read. Refuse an empty split."""
    refuse_to_pool({v for r in results if r.split == "train" for v in r.split_values}, source)
    tally = Tally("documents", notes={"files": file_count})
    kept: Counter[str] = Counter()
    for result in results:
        tally.add(result.tally)
        kept[result.split] += result.tally.kept
    for split in (split for split, count in kept.items() if not count):
        if lost := [e for r in results if r.split == split for e in r.skipped + r.unread]:
            why = describe(lost[0])
        elif tally.dropped and source.map:
            why = "no row is left after `map`; have it return the rows to keep"
        elif tally.dropped and source.where:
            why = "no row matches `where`; correct it"
        else:
            why = "the files are empty; fill them, or correct `path`"
        where = f" in the split {split}" if len(kept) > 1 else ""
        raise InputError(f"there is no document{where}; {why}")
    unread = unread + [excerpt for result in results for excerpt in result.unread]
    for excerpt in unread:
        # What a file manager leaves in a folder must not change the export's manifest.
        if excerpt.text != HIDDEN:
            tally.note(excerpt.reason)
    note_unread_columns({name for r in results for name in r.unread_columns}, source, tally)
    dropped = first_excerpts(excerpt for result in results for excerpt in result.dropped)
    return tally, [excerpt for result in results for excerpt in result.skipped] + dropped + unread
