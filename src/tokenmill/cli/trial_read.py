"""Guess the settings for the user's files, and try them with ingest's own code."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from msgspec.structs import replace

from tokenmill.cli.guesses import guess_settings
from tokenmill.cli.row_guesses import Guess
from tokenmill.errors import BadRecordError, InputError
from tokenmill.format import Role
from tokenmill.params import SourceParams
from tokenmill.pipeline.ingest.documents import read_documents
from tokenmill.pipeline.ingest.input_file import InputFile
from tokenmill.pipeline.ingest.job import WHOLE_FILES, refusal
from tokenmill.pipeline.ingest.listing import Files, list_files
from tokenmill.pipeline.ingest.selection import select_files
from tokenmill.pipeline.ingest.split_column import refuse_to_pool
from tokenmill.shards.excerpts import Excerpt

MAX_BYTES = 1 << 26  # of each split's text
SAMPLE_SIZE = 10_000  # documents or lines
MAX_BAD_RECORDS = 100  # the trial is given up after this many, unless a record was good


@dataclass
class Trial:
    """What a source's files gave under a guess."""

    guess: Guess
    splits: dict[str, Files] = field(default_factory=dict)
    example: list[tuple[Role, str]] = field(default_factory=list)  # the first document's parts
    example_place: str = ""
    unread_columns: set[str] = field(default_factory=set)
    hashes: set[int] = field(default_factory=set)  # of train's documents, as copies share a split
    train_bytes: int = 0
    max_tokens: int = 0  # the most that a document, or a side of a pair, can need
    lines: list[str] = field(default_factory=list)  # the first of train's plain text files
    split_values: set[str] = field(default_factory=set)
    complete: bool = True  # false if reading stopped at MAX_BYTES
    error: str = ""  # the message with which ingest will stop
    question: str = ""  # the same, if the answer changes none of the sizes above

    @property
    def is_list(self) -> bool:
        """Whether the text is short lines with no blank ones between, unlike verse or prose."""
        count, blank = len(self.lines), sum(not line.strip() for line in self.lines)
        long = count >= 10 * max(len(self.hashes), 1)  # and not many files of a line or two
        return long and blank <= count / 50 and sum(map(len, self.lines)) <= 40 * count


class _TrialFile(InputFile):
    """It reads on after a question, so that the params fit the data once that is answered."""

    question = ""

    def ask(self, question: str) -> None:
        self.question = self.question or question


def try_source(path: Path, scratch: Path, named: list[str]) -> Trial:
    """If the user gave several files, `named` has their names in that order."""
    defaults, trial = SourceParams(path=str(path)), Trial(Guess({}))
    try:
        files, _ = list_files(defaults, scratch)
        trial.guess = guess_settings(files, defaults, named)
        source = replace(defaults, **trial.guess.settings)
        trial.splits = select_files(files, source, [])
        for split, chosen in trial.splits.items():
            _read_split(chosen, source, split, trial)
        refuse_to_pool(trial.split_values, source)
        if not trial.max_tokens:
            raise InputError("the files hold no text")
    except (InputError, BadRecordError) as error:
        trial.error = trial.error or str(error)
    return trial


def _read_split(files: Files, source: SourceParams, split: str, trial: Trial) -> None:
    total = bad_records = 0

    def skip(record: Excerpt) -> None:  # the rows after a bad one still tell the sizes
        nonlocal bad_records
        bad_records += 1
        trial.error = trial.error or refusal(record, split)
        if bad_records >= MAX_BAD_RECORDS and not trial.max_tokens:
            raise InputError(trial.error)

    for listed in files:
        file = _TrialFile(listed, source, skip)
        file.unread_columns = trial.unread_columns
        if split == "train":
            file.split_values = trial.split_values
        try:
            for size in _measure(file, split, trial):
                if (total := total + size) > MAX_BYTES:
                    trial.complete = False
                    return
        except BadRecordError as error:
            error.reason = WHOLE_FILES
            file.reject(error, error.line)
            raise InputError(trial.error) from None
        finally:
            trial.question = trial.question or file.question


def _measure(file: InputFile, split: str, trial: Trial) -> Iterator[int]:
    """Add each of a file's documents to the trial, and yield the bytes of text as they are read."""
    traits = file.source.traits
    for documents in read_documents(file, split):
        parts, all_texts = documents.parts, iter(documents.parts.texts)
        if not any(text.strip() for _, text in trial.example):
            roles = map(Role, parts.roles[: parts.counts[0]])
            trial.example = list(zip(roles, parts.texts, strict=False))
            trial.example_place = f"{file.name}:{documents.lines[0]}"
        for count in parts.counts:
            texts = tuple(islice(all_texts, count))
            sizes = [len(text.encode()) for text in texts]
            # A token has at least one byte, and BOS, EOS or a template adds a few to each text.
            if traits.templated:
                tokens = sum(sizes) + 32 * (count + 1)
            else:
                tokens = max(sizes) + 2 * traits.two_sided
            trial.max_tokens = max(trial.max_tokens, tokens)
            if split == "train":
                trial.train_bytes += sum(sizes)
                if len(trial.hashes) < SAMPLE_SIZE:
                    trial.hashes.add(hash(texts))
                if documents.verbatim and len(trial.lines) < SAMPLE_SIZE:
                    trial.lines += texts[0].rstrip().split("\n", SAMPLE_SIZE)[:SAMPLE_SIZE]
            yield sum(sizes)
        yield from (len(piece.encode()) for piece in documents.rest or ())
