"""The line of a token in a plain text file, where one record spans many lines."""

from functools import cached_property, lru_cache

import numpy as np

from tokenmill.arrays import Array, items, offsets_of, ranges
from tokenmill.format import File
from tokenmill.inspect.params import clean_params
from tokenmill.loader import Corpus
from tokenmill.params.kinds import TRAITS
from tokenmill.pipeline.ingest.archives import suffixes
from tokenmill.pipeline.ingest.readers import SUFFIXES

SEGMENT_KEYS = ["segment_document", "segment_offset", "segment_start", "segment_length"]


class LineCounter:
    """Counts the line ends in a record's tokens, to find the line of a later token."""

    def __init__(self, corpus: Corpus) -> None:
        self.corpus = corpus
        # Windows come ordered by file, and a huge document is one record in each of its files.
        self._columns = lru_cache(1)(self._read_columns)
        self._line_ends = lru_cache(4)(self._find_line_ends)
        self._files = {file.path: file for file in corpus.manifest.files}

    def spans_lines(self, source: str, name: str, offset: int, line: int) -> bool:
        """Whether a record's lines are its file's, unlike those of a cell or a JSON string."""
        own = self.corpus.manifest.params["sources"][source]
        format = own["format"] or SUFFIXES.get(suffixes(name)[0], "text")
        one_document = offset > 0 or line == 1  # a reader in hooks.py may make more of a file
        by_line = clean_params(self.corpus.manifest, source)["unit"] == "line"
        as_in_file = TRAITS[own["kind"]].plain_text and format == "text" and not own.get("map")
        return as_in_file and one_document and not by_line

    def before(self, file: File, document: int, offset: int, start: int) -> int | None:
        """The line ends in a record's first `start` tokens, or None if they were not all kept."""
        clean = clean_params(self.corpus.manifest, file.source)
        edited = any(map(clean.get, ("boilerplate", "unwrap", "collapse_spaces", "replace")))
        if edited or clean.get("contaminated") == "remove_lines":
            return None  # also at the first token, as the record's first lines may be gone
        if not start:
            return 0
        if not self._keeps_line_ends:
            return None
        places, known = self._line_ends(file.path, document, offset)
        return int(np.searchsorted(places, start)) if start <= known else None

    @cached_property
    def _keeps_line_ends(self) -> bool:
        tokenizer = self.corpus.tokenizer
        ids = tokenizer.encode("a\n\nb", add_special_tokens=False).ids
        return tokenizer.decode(ids).count("\n") == 2

    def _read_columns(self, path: str) -> list[Array]:
        names = ["input_ids", *SEGMENT_KEYS]
        table = self.corpus.export.read_file(self._files[path]).read(names)
        return [items(table[name]) for name in names]

    def _find_line_ends(self, path: str, document: int, offset: int) -> tuple[Array, int]:
        """The token of each of a record's line ends, and how many tokens run on with no gap."""
        ids, documents, offsets, starts, lengths = self._columns(path)
        own = (documents == np.uint64(document)) & (offsets == offset)
        within = ranges(0, lengths[own])
        record = np.full(int((starts + lengths)[own].max()) + 1, -1)
        taken = np.repeat(offsets_of(lengths)[:-1][own], lengths[own]) + within
        record[np.repeat(starts[own], lengths[own]) + within] = ids[taken]
        record = record[: record.argmin()]
        counts = np.bincount(record)
        used = np.flatnonzero(counts)
        texts = self.corpus.tokenizer.decode_batch(used[:, None].tolist())
        counts[used] = [text.count("\n") for text in texts]
        return np.repeat(np.arange(len(record)), counts[record]), len(record)
