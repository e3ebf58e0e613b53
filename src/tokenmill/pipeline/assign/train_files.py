"""The records of one source's train files, and the method by which they are split."""

from collections.abc import Iterator

import numpy as np

from tokenmill.arrays import Array, run_starts
from tokenmill.errors import InputError, counted
from tokenmill.format import SPLITS, TRAIN
from tokenmill.params import Params
from tokenmill.pipeline.assign.by_hash import split_by_hash
from tokenmill.pipeline.assign.by_label import read_labels, split_by_label
from tokenmill.pipeline.assign.by_position import split_by_position
from tokenmill.pipeline.assign.table import RowRanges, Sizes, SplitTable
from tokenmill.pipeline.hashing.sets import among, count_distinct_up_to
from tokenmill.shards.ledger import Tally
from tokenmill.shards.outputs import Shard

ENOUGH_GROUPS = 100
# Whoever asks for `by: position` wants the source's very end, also if a short document in it has
# come before by chance. So only longer ones then count as copies.
COPY_CHARS = 1000


class TrainFiles:
    """`split` is a view of the records' rows in the table, and `sizes` says what to hold out."""

    def __init__(self, table: SplitTable, name: str, sizes: Sizes, params: Params) -> None:
        self.table, self.name, self.rows = table, name, table.rows_of(name, "train")
        self.split, self.sizes = table.split[self.rows], sizes
        self.shards = [shard for shard in table.shards_of(name) if shard.split == "train"]
        source = params.sources[name]
        plain_text, self.grouped = source.traits.plain_text, bool(source.group)
        self.unit = params.clean.of(name).unit if plain_text else "document"
        # Whether the text of one document may go to several splits.
        self.may_cut = plain_text and not (source.group or source.keep)
        self.asked = params.split.of(name).by
        self.method: str = self.asked  # the same, once `choose_method` has settled `auto`
        self.seed, stratify = params.split.seed % 2**64, params.split.of(name).stratify
        self.prompt_keys: Array | None = None
        self.labels = None
        if stratify and stratify in source.keep:
            self.labels = read_labels(self.shards, list(source.keep).index(stratify))

    @property
    def by_shares_alone(self) -> bool:
        """Whether a key's split follows from `sizes`, whatever other records the source has."""
        return not self.labels and all(isinstance(size, float) for size in self.sizes.values())

    @property
    def is_drawn_by_text(self) -> bool:
        """Whether each record's split is drawn by the hash of its own text."""
        is_unit = self.method == "unit" or self.method == self.unit == "document"
        return is_unit and not self.grouped and self.prompt_keys is None

    def _column(self, name: str) -> Array:
        return self.table.columns.joined(name, self.shards)

    def count_chars(self) -> int:
        return sum(int(self.table.columns.read("chars", shard).sum()) for shard in self.shards)

    def choose_method(self, prompt_keys: Array | None) -> None:
        """Settle `method` and `sizes`.

        Unless the source is plain text, `prompt_keys` has a key for each of its records.
        """
        self.prompt_keys = prompt_keys
        if self.asked == "position" and self.grouped:
            raise InputError(
                f"source {self.name} has a `group` column, and split.by: position would divide "
                "its groups; set split.by to document"
            )
        if self.asked != "auto":
            return
        # `auto` takes the first method that gives enough groups, also for the whole numbers asked.
        count = sum(size for size in self.sizes.values() if isinstance(size, int))
        enough = max(ENOUGH_GROUPS, count + 1)
        for by in ("document", "unit") if self.may_cut else ("document",):
            if by == "document" and self.may_cut and not count and self._has_few_documents():
                continue  # with no need for the keys, which are slow to get for huge documents
            self.method = by
            groups = count_distinct_up_to(enough, (keys for _, keys in self.keyed()))
            if groups == enough:
                return
            if not self.may_cut or groups > count > 0:
                # With so few groups, a share could come out empty. A count cannot.
                self.sizes = {held: _as_count(size, groups) for held, size in self.sizes.items()}
                return
        self.method = "position"

    def _has_few_documents(self) -> bool:
        documents = (self.table.columns.read("document", shard) for shard in self.shards)
        return count_distinct_up_to(ENOUGH_GROUPS, documents) < ENOUGH_GROUPS

    def keyed(self) -> Iterator[tuple[Array, Array]]:
        """For each shard, a view of its records' splits, and the keys by which they are drawn:
        the hash of each record's group, or else of its prompt, document or unit."""
        first = self.table.rows_of(self.name).start
        for shard, rows in self.table.by_shard(self.shards):
            if self.grouped:
                keys = self.table.columns.read("group", shard)
            elif self.prompt_keys is not None:
                keys = self.prompt_keys[rows.start - first : rows.stop - first]
            elif self.method == "document":
                keys = self.table.document_keys(shard, self.unit)
            else:
                keys = self.table.columns.read("key", shard)
            yield self.table.split[rows], keys

    def documents(self, known: Array | None = None) -> tuple[Array, RowRanges]:
        """The keys and the rows of the documents that may be copies. If `known` has some sorted
        keys, only the documents that have one of those are returned."""
        least = COPY_CHARS if self.asked == "position" else 0
        found = (self._pieces(shard, least, known) for shard in self.shards)
        documents, keys, chars, firsts, stops = map(np.concatenate, zip(*found, strict=True))
        starts = np.flatnonzero(run_starts(documents))  # a sliced document has several pieces
        wanted = np.add.reduceat(chars, starts) >= least
        rows = RowRanges(firsts[starts], np.maximum.reduceat(stops, starts))
        return keys[starts][wanted], rows.take(wanted)

    def _pieces(self, shard: Shard, least: int, known: Array | None) -> list[Array]:
        """What a shard has of those documents: each piece's document, key, length, first row and
        stop."""
        documents, chars = self.table.columns.of(shard).read("document", "chars")
        firsts = np.flatnonzero(run_starts(documents))
        keys = self.table.document_keys(shard, self.unit)[firsts]
        lengths = np.add.reduceat(chars, firsts)
        wanted = lengths >= least
        wanted[:1] = wanted[-1:] = True  # other shards may have more of these two
        if known is not None:
            wanted &= among(keys, known)
        rows = np.append(firsts, len(documents)) + self.table.rows_in(shard).start
        return [c[wanted] for c in (documents[firsts], keys, lengths, rows[:-1], rows[1:])]

    def hold_out_by_hash(self) -> None:
        if self.labels:
            keys = np.concatenate([keys for _, keys in self.keyed()])
            self.split[:] = split_by_label(keys, self.labels, self.sizes, self.seed)
        else:
            split_by_hash(self.keyed, self.sizes, self.seed)

    def hold_out_end(self) -> None:
        """Split by position. Copies of other documents do not count towards the sizes."""
        is_own = ~self.table.is_copy[self.rows]
        if is_own.any():
            chars, starts = self._column("chars") * is_own, self._column("starts") & is_own
            cut_anywhere = self.may_cut and self.unit == "document"
            self.split[:], borders = split_by_position(chars, starts, self.sizes, cut_anywhere)
            for (row, held), character in borders.items():
                self.table.borders[self.rows.start + row, held] = character

    def note_missing_labels(self, tally: Tally) -> None:
        if self.labels:
            for split in (TRAIN, *self.sizes):
                missing = self.labels.count_missing(self.split == split)
                tally.note(f"labels with no record in {SPLITS[split]}", missing)

    def refuse_empty(self) -> None:
        present = self.table.counts(self.rows).keys()
        if TRAIN not in present:
            records = counted(int(self._column("starts").sum()), "records")
            raise InputError(
                f"source {self.name}: split.valid and split.test leave nothing to train on. They "
                f"are taken by {self.method} from {records}, and a whole number counts the copies "
                "of a text, or the replies to a prompt, as one. Lower them, or choose a smaller "
                "clean.unit to get more records"
            )
        for held in sorted(self.sizes.keys() - present):
            if self.labels:
                raise InputError(
                    f"source {self.name}: split.stratify finds too few records of each label for "
                    f"{SPLITS[held]}, so that split would be empty; set split.stratify to a column "
                    "with fewer different labels, or to null"
                )
            raise InputError(
                f"source {self.name}: split.{SPLITS[held]} is {self.sizes[held]}, and by "
                f"{self.method} that leaves the {SPLITS[held]} split empty; set it to a larger "
                f"share, to a whole number of documents, or to 0 for no {SPLITS[held]} split"
            )


def _as_count(size: int | float, groups: int) -> int:
    return size if isinstance(size, int) else max(1, round(size * groups))
