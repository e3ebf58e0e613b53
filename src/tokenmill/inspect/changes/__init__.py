"""`tokenmill diff`: what changed between two exports, and above all what moved between splits.

exports.py     opens a folder, a URL or a revision
text.py        decodes an export's records, in a form that does not depend on the tokenizer
records.py     keeps a hash and a size for each record
moves.py       pairs the records of the two exports, and adds up what moved
shingles.py    recognises the records that were edited, and so have another hash
doubts.py      says what could not be paired
manifests.py   compares params, tokenizers and counts
result.py      holds all that, and prints it
"""

import os
from pathlib import Path
from typing import Any

from tokenmill.format import TRAIN
from tokenmill.inspect.changes import manifests
from tokenmill.inspect.changes.doubts import doubts
from tokenmill.inspect.changes.exports import WORKSPACE, ExportName, open_export
from tokenmill.inspect.changes.moves import HELD_OUT, Comparison
from tokenmill.inspect.changes.records import Records
from tokenmill.inspect.changes.result import Diff
from tokenmill.loader import Corpus


def diff(
    old: ExportName = "HEAD",
    new: ExportName = WORKSPACE,
    *,
    project: str | os.PathLike[str] = ".",
    storage_options: dict[str, Any] | None = None,
) -> Diff:
    """Compare two exports.

    Each is a folder, a URL or a Corpus, or else a revision of `project`: a git revision, the name
    of a DVC experiment, or "workspace" for the export that the project has now.
    """
    with (
        open_export(old, Path(project), storage_options) as old_export,
        open_export(new, Path(project), storage_options) as new_export,
    ):
        same = old_export.manifest.fingerprint == new_export.manifest.fingerprint
        before = Records(old_export)
        after = before if same else Records(new_export)
        found = Comparison(before, after)
    removed, added = found.removed_and_added()
    unit = "documents" if before.are_documents() and after.are_documents() else "records"
    return Diff(
        old=_title(old, before),
        new=_title(new, after),
        same=same,
        unit=unit,
        held_out_to_train=found.left_for(HELD_OUT, TRAIN),
        train_to_held_out=found.came_from(TRAIN, HELD_OUT),
        moves=found.moves(),
        removed=found.old.whole(removed),
        added=found.new.whole(added),
        edited=found.old.whole(found.old.is_edited),
        unknown=list(doubts(found, removed, added, unit)),
        params=manifests.changed_params(before.manifest, after.manifest),
        tokenizer=list(manifests.changed_tokenizer(before.text, after.text)),
        counts=manifests.changed_counts(before.manifest, after.manifest),
    )


def _title(name: ExportName, records: Records) -> str:
    shown = name.export.url if isinstance(name, Corpus) else name
    return f"{shown} (export {records.manifest.fingerprint:.8})"
