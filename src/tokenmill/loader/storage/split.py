"""Number the windows of one split, from the manifest alone."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from tokenmill.arrays import Array, offsets_of, run_sums
from tokenmill.format import SPLITS, File, Manifest
from tokenmill.loader.errors import OptionError, check_choice
from tokenmill.loader.storage.export import Export

SHUFFLE_BLOCK_TOKENS = 1 << 23  # a stream shuffles the windows of about this many tokens at a time


def splits_of(manifest: Manifest) -> list[str]:
    return [s for s in SPLITS if any(s in source.splits for source in manifest.sources.values())]


def choose_sources(manifest: Manifest, split: str, source: str | Iterable[str] | None) -> list[str]:
    """The sources asked for, by default all that have the split, in the export's order."""
    check_choice("split", split, splits_of(manifest))
    present = [name for name, about in manifest.sources.items() if split in about.splits]
    wanted = present if source is None else [source] if isinstance(source, str) else list(source)
    for name in wanted or [""]:
        check_choice(f"the source for {split}", name, present)
    return [name for name in present if name in wanted]


class SplitIndex:
    """The windows of one split of some sources, numbered source by source, and their row groups.

    `count_column` is the export's column that says how many windows a row holds.
    """

    def __init__(self, export: Export, name: str, sources: list[str], count_column: str) -> None:
        self.export, self.manifest, self.name = export, export.manifest, name
        self.sources = {source: self.manifest.source_in(name, source) for source in sources}
        self.count_column, self.context_length = count_column, self.manifest.context_length
        self.block_tokens = SHUFFLE_BLOCK_TOKENS
        self.stored = self  # the index at the export's own length
        self.sequences: dict[int, Any] = {}  # by source, as far as `resized` has worked them out
        ordinals = {source: ordinal for ordinal, source in enumerate(sources)}
        files = [f for f in self.manifest.files if f.split == name and f.source in ordinals]
        self.files = sorted(files, key=lambda file: ordinals[file.source])
        # Row groups are numbered through all the files.
        groups = [group for file in self.files for group in file.row_groups]
        self.first_group = offsets_of([len(file.row_groups) for file in self.files])
        self.group_tokens = np.array([group.tokens for group in groups])
        owners = [ordinals[file.source] for file in self.files]
        self.source_groups = self.first_group[np.searchsorted(owners, range(len(sources) + 1))]
        self.group_sources = np.repeat(np.arange(len(sources)), np.diff(self.source_groups))
        self.number_windows(offsets_of([getattr(group, count_column) for group in groups]))

    def number_windows(self, group_starts: Array) -> None:
        """Take the number of each row group's first window, then one past the last window."""
        self.group_starts, self.source_starts = group_starts, group_starts[self.source_groups]
        self.sizes = np.diff(self.source_starts)
        if not len(self):
            names = ", ".join(self.sources)
            raise OptionError(
                f"{self.name} of {names} is too short to hold a window, which needs two tokens; "
                "choose another split or source"
            )

    def __len__(self) -> int:
        return int(self.source_starts[-1])

    def group_of(self, windows: Array) -> Array:
        return np.searchsorted(self.group_starts, windows, "right") - 1

    def source_of(self, windows: Array) -> Array:
        return np.searchsorted(self.source_starts[1:-1], windows, "right")

    def by_source(self, of_groups: Array) -> list[Array]:
        """Divide an array that has an entry for each row group."""
        return np.split(of_groups, self.source_groups[1:-1])

    def largest_groups(self) -> Array:
        """For each source, the tokens of its largest row group."""
        return np.array([tokens.max(initial=0) for tokens in self.by_source(self.group_tokens)])

    def fits_one_block(self) -> Array:
        """For each source, whether a stream can shuffle it whole."""
        return run_sums(self.group_tokens, self.source_groups) <= self.block_tokens

    def files_of(self, source: str) -> list[File]:
        return [file for file in self.files if file.source == source]

    def file_of(self, group: int) -> tuple[File, int]:
        """A row group's file, and its number in that file."""
        place = int(np.searchsorted(self.first_group, group, "right")) - 1
        return self.files[place], group - int(self.first_group[place])

    def tokens_per_window(self) -> Array:
        """The mean of each source. A token that overlapping windows share counts once."""
        tokens = [source.splits[self.name].tokens for source in self.sources.values()]
        return np.array(tokens) / np.maximum(self.sizes, 1)
