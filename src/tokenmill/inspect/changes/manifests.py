"""What two manifests say differently: params, tokenizer and counts."""

from collections.abc import Iterator
from typing import Any

from tokenmill.format import SPLITS, Counts, Manifest
from tokenmill.inspect.changes.text import ExportText
from tokenmill.inspect.params import with_defaults, without_defaults
from tokenmill.params import SourceParams
from tokenmill.shards.vocab import TOKENIZER_FILE

NO_COUNTS = Counts(0, 0, 0, 0, 0)


def changed_params(old: Manifest, new: Manifest) -> dict[str, tuple[Any, Any]]:
    """Each dotted key with its old and its new value. A key that one export lacks has None."""
    before, after = with_defaults(old), with_defaults(new)
    for name in old.params["sources"].keys() ^ new.params["sources"].keys():
        sources = (before if name in old.params["sources"] else after)["sources"]
        sources[name] = without_defaults(sources[name], SourceParams)  # it is printed whole
    return dict(_differences(before, after))


def _differences(old: Any, new: Any, key: str = "") -> Iterator[tuple[str, tuple[Any, Any]]]:
    if not (isinstance(old, dict) and isinstance(new, dict)):
        # In `split`, 1 is one document and 1.0 is all of them.
        if old != new or isinstance(old, float) != isinstance(new, float):
            yield key, (old, new)
        return
    for name in old | new:
        dotted = f"{key}.{name}" if key else name
        if name in old and name in new:
            yield from _differences(old[name], new[name], dotted)
        else:
            yield dotted, (old.get(name), new.get(name))


def changed_counts(old: Manifest, new: Manifest) -> dict[tuple[str, str], tuple[Counts, Counts]]:
    def counts(manifest: Manifest, name: str, split: str) -> Counts:
        source = manifest.sources.get(name)
        return source.splits.get(split, NO_COUNTS) if source else NO_COUNTS

    both = {
        (name, split): (counts(old, name, split), counts(new, name, split))
        for name in old.sources | new.sources
        for split in SPLITS
    }
    return {key: (before, after) for key, (before, after) in both.items() if before != after}


def changed_tokenizer(old: ExportText, new: ExportText) -> Iterator[str]:
    """A sentence for each difference."""
    before, after = old.tokenizer.get_vocab(), new.tokenizer.get_vocab()
    manifests = old.export.manifest, new.export.manifest
    sizes = [manifest.vocabulary.size for manifest in manifests]
    if sizes[0] != sizes[1]:
        yield f"The size of the vocabulary went from {sizes[0]:,} to {sizes[1]:,}."
    if before != after:
        kept = before.keys() & after.keys()
        renumbered = sum(before[token] != after[token] for token in kept)
        yield (
            f"Tokens: {len(before) - len(kept):,} removed, {len(after) - len(kept):,} added, "
            f"{renumbered:,} with another id."
        )
        if renumbered or len(kept) < len(before):
            yield "So a model that was trained on the old export cannot read the new one."
    files = [manifest.tokenizer_files for manifest in manifests]
    for name in sorted(files[0] | files[1]):
        explained = name == TOKENIZER_FILE and before != after
        if files[0].get(name) != files[1].get(name) and not explained:
            what = "was added" if name not in files[0] else "changed"
            yield f"{name} {what if name in files[1] else 'was removed'}."
