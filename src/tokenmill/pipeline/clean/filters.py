"""Decide which records to drop, and for which reason."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from tokenmill.arrays import Array, items, numbers, run_sums, unlist
from tokenmill.errors import InputError
from tokenmill.format import Role
from tokenmill.params import CleanParams
from tokenmill.pipeline.clean.causes import RULE_FINDERS, finder_of
from tokenmill.pipeline.clean.gopher import measure
from tokenmill.pipeline.clean.patterns import Edges, by_edges
from tokenmill.pipeline.clean.units import is_blank, is_slice
from tokenmill.pipeline.hashing.words import blocks, joined_texts
from tokenmill.runner.hooks import describe_failure, load_hooks
from tokenmill.shards.excerpts import Excerpt, Finder, excerpts_of

JSON_ROLES = (Role.TOOLS, Role.CALLS, Role.DETAILS)
MATCHED = "matching a pattern in `drop_matching`"
NOT_MATCHED = "matching no pattern in `keep_matching`"
# The tests that a text must pass, each under the reason for dropping a text that fails it.
Tests = dict[str, Callable[[str], bool]]


class Drops:
    """The first reason to drop each record. `codes` has its index in `reasons`, or 0 for none."""

    def __init__(self, count: int) -> None:
        self.reasons = [""]
        self.codes = np.zeros(count, np.int16)
        self.measured = np.zeros(count, np.float64)  # the value that broke a limit
        self.limits: dict[str, float] = {}  # by reason
        self.finders: dict[str, Finder | None] = {}  # likewise

    def code(self, reason: str) -> int:
        if reason not in self.reasons:
            self.reasons.append(reason)
        return self.reasons.index(reason)

    def add(self, reason: str, failed: Array, rows: slice = slice(None)) -> None:
        self.codes[rows][failed & (self.codes[rows] == 0)] = self.code(reason)

    def add_limit(
        self, key: str, limit: float, values: Array, unsliced: Array, rows: slice = slice(None)
    ) -> None:
        """Drop the records whose values break the limit that the param `key` sets."""
        is_min = key.startswith("min_")
        reason = f"under {key}" if is_min else f"over {key}"
        failed = unsliced & (values < limit) if is_min else values > limit
        failed &= self.codes[rows] == 0
        self.add(reason, failed, rows)
        self.measured[rows][failed] = values[failed]
        self.limits[reason], self.finders[reason] = limit, RULE_FINDERS.get(key)

    def excerpts(self, records: pa.Table, reason: str) -> list[Excerpt]:
        def detail(row: int) -> str:
            if reason not in self.limits or is_slice(records[row : row + 1])[0]:
                return ""  # a slice may be dropped for what was measured in another
            value = round(float(self.measured[row]), 3)
            return f"measured {value:,.10g}; the limit is {self.limits[reason]:,.10g}"

        dropped = self.codes == self.code(reason)
        return excerpts_of(records, dropped, reason, detail, self.finders.get(reason))


def drop_empty(records: pa.Table, drops: Drops) -> None:
    (parts, offsets), roles = unlist(records["texts"]), items(records["roles"])
    blank = is_blank(parts) | np.isin(roles, (Role.TOOLS, Role.DETAILS))
    drops.add("empty", (run_sums(blank, offsets) == np.diff(offsets)) & ~is_slice(records))
    if (is_side := np.isin(roles, (Role.SOURCE, Role.TARGET))).any():
        drops.add("with an empty side", run_sums(blank & is_side, offsets) > 0)


def drop_other_languages(languages: Array, wanted: tuple[str, ...], drops: Drops) -> None:
    for code in np.setdiff1d(languages, wanted).tolist():
        drops.add(f"in language {code}", languages == code)


def apply_filters(records: pa.Table, clean: CleanParams, hooks: Path | None, drops: Drops) -> None:
    """No `min_` limit applies to a slice, because it is only a part of its record."""
    unsliced, chars = ~is_slice(records), numbers(records["chars"])
    if clean.min_chars:
        drops.add_limit("min_chars", clean.min_chars, chars, unsliced)
    if clean.max_chars:
        before = numbers(records["offset"]) if clean.unit == "document" else 0
        drops.add_limit("max_chars", clean.max_chars, before + chars, unsliced)

    rules = clean.rules
    if not (rules or clean.drop_matching or clean.filters or clean.keep_matching):
        return
    texts = joined_texts(records, without=JSON_ROLES)
    drops.finders[MATCHED] = finder_of(clean.drop_matching)
    for rows, tests in _blocks_with_tests(records, texts, clean, hooks):
        measured = measure(texts[rows], clean) if rules else {}
        for rule, limit in rules.items():
            drops.add_limit(rule, limit, measured[rule.split("_", 1)[1]], unsliced[rows], rows)
        for reason, keeps in tests.items():
            left = rows.start + np.flatnonzero(drops.codes[rows] == 0)
            for row, text in zip(left.tolist(), texts.take(left).to_pylist(), strict=True):
                try:
                    if not keeps(text):
                        drops.codes[row] = drops.code(reason)
                except Exception as error:
                    place = f"{records['file'][row].as_py()}:{records['line'][row]}"
                    raise InputError(f"{place}: {describe_failure(error)}") from None


def _blocks_with_tests(
    records: pa.Table, texts: pa.StringArray, clean: CleanParams, hooks: Path | None
) -> Iterator[tuple[slice, Tests]]:
    for run, edges in by_edges(numbers(records["starts"]), numbers(records["ends"])):
        tests = _tests(clean, hooks, edges)
        for rows in blocks(texts[run]):
            yield slice(run.start + rows.start, run.start + rows.stop), tests


def _tests(clean: CleanParams, hooks: Path | None, edges: Edges) -> Tests:
    unwanted = [edges.compile(pattern) for pattern in clean.drop_matching]
    wanted = [edges.compile(pattern) for pattern in clean.keep_matching]
    tests: Tests = {}
    if unwanted:
        tests[MATCHED] = lambda text: not any(p.search(text) for p in unwanted)
    if hooks:
        tests |= {f"by filter {name}": load_hooks(hooks).filters[name] for name in clean.filters}
    if wanted:  # last, so that it hides no other reason: a match in another slice can overrule it
        tests[NOT_MATCHED] = lambda text: any(p.search(text) for p in wanted)
    return tests
