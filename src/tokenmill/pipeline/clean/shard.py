"""Clean one shard."""

from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tokenmill.arrays import (
    Array,
    items,
    lists,
    numbers,
    run_sums,
    unlist,
    with_columns,
)
from tokenmill.params import CleanParams
from tokenmill.pipeline.clean.boilerplate import BoilerplateLines, CommonLines
from tokenmill.pipeline.clean.causes import count_masks
from tokenmill.pipeline.clean.edits import edit
from tokenmill.pipeline.clean.filters import (
    JSON_ROLES,
    Drops,
    apply_filters,
    drop_empty,
    drop_other_languages,
)
from tokenmill.pipeline.clean.languages import languages_of
from tokenmill.pipeline.clean.masks import mask
from tokenmill.pipeline.clean.units import cut_units, is_slice
from tokenmill.pipeline.hashing.keys import key_columns
from tokenmill.pipeline.hashing.minhash import signature_columns
from tokenmill.shards.excerpts import Excerpt
from tokenmill.shards.ingested import read_ingested
from tokenmill.shards.ledger import Tally
from tokenmill.shards.records import CLEANED_SCHEMA, text_bytes
from tokenmill.shards.tables import write_table


class CleanTask(msgspec.Struct, frozen=True):
    shard: Path
    following: Path | None  # the next shard, if a line or paragraph may go on in it
    opening: Path | None  # the earlier shard in which its first document starts, if that matters
    boilerplate: Path | None
    hooks: Path | None
    clean: CleanParams
    plain_text: bool
    filtered: bool  # whether the filters apply
    keeps_empty: bool
    slice_reasons: list[str] | None  # these replace the reasons that the shard finds for its slices


class CleanResult(msgspec.Struct):
    tally: Tally
    excerpts: list[Excerpt]
    boilerplate: CommonLines
    slice_starts: list[bool]  # for each slice, whether it is the first of its record
    slice_reasons: list[str]  # and the reason to drop it, or ""


def clean_shard(folder: Path, task: CleanTask) -> CleanResult:
    clean, tally, ingested = task.clean, Tally("records"), read_ingested(task.shard)
    ingested = with_columns(ingested, origin=np.arange(len(ingested), dtype=np.int32))
    tally.note("characters in", numbers(ingested["chars"]).sum())
    documents, edited, boilerplate = edit_documents(ingested, clean, task.boilerplate)
    if task.filtered and clean.languages:
        languages = _languages(documents, task)
    if in_units := task.plain_text and clean.unit != "document":
        document_keys = key_columns(documents, task.plain_text)["key"]
        del documents
        records, edited = _edit(_units(ingested, boilerplate, task), clean)
    else:
        records = documents
    origin = numbers(records["origin"])
    tally.came = len(records)
    tally.note("edited", edited.sum())

    drops, sliced = Drops(len(records)), is_slice(records)
    if not task.keeps_empty:
        drop_empty(records, drops)
    if task.filtered:
        if clean.languages:
            drop_other_languages(languages[origin], clean.languages, drops)
        apply_filters(records, clean, task.hooks, drops)
    if task.slice_reasons:
        drops.codes[sliced] = [drops.code(reason) for reason in task.slice_reasons]
    excerpts = count_masks(ingested, records, clean, tally)
    for code, reason in enumerate(drops.reasons[1:], 1):
        tally.drop(reason, np.count_nonzero(drops.codes == code))
        excerpts += drops.excerpts(records, reason)

    hashes = key_columns(records, task.plain_text)
    if in_units:  # so that a document's split does not depend on `unit`
        hashes["document_key"] = document_keys[origin]
    records = with_columns(records, bytes=text_bytes(records), **hashes)
    unchanged = ~edited & _is_all_of(records, ingested) if in_units else ~edited
    stored = _without_texts(records, unchanged).select(CLEANED_SCHEMA.names).cast(CLEANED_SCHEMA)
    stored = with_columns(stored, **hashes)
    if not (kept := drops.codes == 0).all():
        stored = stored.filter(kept)
    if clean.dedup == "near":
        stored = with_columns(stored, **signature_columns(records.filter(kept), sliced[kept]))
    write_table(folder / "records", stored)
    tally.kept = len(stored)
    tally.note("characters out", numbers(stored["chars"]).sum())
    reasons = [drops.reasons[code] for code in drops.codes[sliced]]
    common = boilerplate.count(tally) if boilerplate else []
    starts = numbers(records["starts"])[sliced].tolist()
    return CleanResult(tally, excerpts, common, starts, reasons)


def edit_documents(
    ingested: pa.Table, clean: CleanParams, boilerplate_file: Path | None
) -> tuple[pa.Table, Array, BoilerplateLines | None]:
    """The whole documents after all edits, a mask of those that changed, and their boilerplate."""
    if not boilerplate_file:
        return *_edit(ingested, clean), None
    boilerplate = BoilerplateLines(ingested, boilerplate_file)
    documents = boilerplate.removed()
    documents = with_columns(documents, chars=_count_chars(documents["texts"]))
    documents, edited = _edit(documents, clean)
    return documents, edited | boilerplate.has_any, boilerplate


def _languages(documents: pa.Table, task: CleanTask) -> Array:
    """All slices of a document have the language of its first, as the last may be a few words."""
    if not task.opening:
        return languages_of(documents, task.clean.languages)
    first = edit_documents(read_ingested(task.opening)[-1:], task.clean, task.boilerplate)[0]
    return np.concatenate([languages_of(d, task.clean.languages) for d in (first, documents[1:])])


def _units(ingested: pa.Table, boilerplate: BoilerplateLines | None, task: CleanTask) -> pa.Table:
    following = task.following and read_ingested(task.following)[:1]
    if following and task.boilerplate:
        following = BoilerplateLines(following, task.boilerplate).blanked()
    return cut_units(boilerplate.blanked() if boilerplate else ingested, following, task.clean.unit)


def _edit(records: pa.Table, clean: CleanParams) -> tuple[pa.Table, Array]:
    """The edited records, and a mask of those that changed."""
    before, offsets = unlist(records["texts"])
    starts, ends = (np.repeat(numbers(records[at]), np.diff(offsets)) for at in ("starts", "ends"))
    parts = edit(before, starts, ends, clean)
    if parts is before:
        return records, np.zeros(len(records), bool)
    if (is_json := np.isin(items(records["roles"]), JSON_ROLES)).any():
        parts = pc.if_else(is_json, mask(before, clean.mask), parts)
    changed = run_sums(numbers(pc.not_equal(before, parts)), offsets) > 0
    texts, chars = lists(parts, offsets), numbers(records["chars"]).copy()
    chars[changed] = _count_chars(texts.filter(changed))
    return with_columns(records, texts=texts, chars=chars), changed


def _count_chars(texts: pa.Array | pa.ChunkedArray) -> Array:
    parts, offsets = unlist(texts)
    return run_sums(numbers(pc.utf8_length(parts)), offsets)


def _is_all_of(units: pa.Table, ingested: pa.Table) -> Array:
    """A mask of the units that are as long as the whole document that they were cut from."""
    lengths = np.where(is_slice(ingested), -1, numbers(ingested["chars"]))
    return numbers(units["chars"]) == lengths[numbers(units["origin"])]


def _without_texts(records: pa.Table, unneeded: Array) -> pa.Table:
    if not unneeded.any():
        return records
    rows = pa.array(np.arange(len(records), dtype=np.int32), mask=unneeded)
    return with_columns(records, texts=records["texts"].take(rows))
