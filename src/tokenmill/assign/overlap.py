"""Account for each source's records, and report the held-out ones that train also has."""

import numpy as np

from tokenmill.assign.table import SideTable, among, distinct
from tokenmill.base.ledger import Tally
from tokenmill.base.shards import LEFT_OUT
from tokenmill.format import SPLITS, TEST, TRAIN, VALID


def count_splits(table: SideTable, tallies: dict[str, Tally]) -> None:
    for shard, rows in table.each():
        split = table.split[rows]
        tally = tallies[shard.source]
        tally.kept += int(np.count_nonzero(split != LEFT_OUT))
        for code, name in enumerate(SPLITS):
            inside = sum(h == code and rows.start <= r < rows.stop for r, h in table.borders)
            tally.note(f"in {name}", np.count_nonzero(split == code) + inside)


def report_overlap(table: SideTable, tallies: dict[str, Tally], column: str, what: str) -> None:
    """Note how many records of valid and test have the same `column` as one of an earlier split."""
    values = table.column(column)
    for earlier, later in ((TRAIN, (VALID, TEST)), (VALID, (TEST,))):
        seen = distinct(values[table.split == earlier])
        for shard, rows in table.each():
            for held in later:
                own = values[rows][table.split[rows] == held]
                name = f"in {SPLITS[held]} whose {what} is also in {SPLITS[earlier]}"
                tallies[shard.source].note(name, np.count_nonzero(among(own[own != 0], seen)))
