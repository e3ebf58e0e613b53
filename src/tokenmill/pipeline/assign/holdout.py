"""Take valid and test from the training text of each source."""

from tokenmill.arrays import Array
from tokenmill.errors import InputError
from tokenmill.format import SPLITS, TEST, VALID
from tokenmill.params import Params
from tokenmill.pipeline.assign.copies import hold_out_by_position
from tokenmill.pipeline.assign.prompts import Prompts
from tokenmill.pipeline.assign.table import SplitTable
from tokenmill.pipeline.assign.train_files import TrainFiles
from tokenmill.pipeline.hashing.sets import among, sorted_together
from tokenmill.shards.excerpts import DROPPED
from tokenmill.shards.folders import CLEANED
from tokenmill.shards.ledger import Tally


def hold_out(
    table: SplitTable, prompts: Prompts, tallies: dict[str, Tally], params: Params
) -> dict[str, str]:
    """Set the split of each record that has no ready-made one. Return each source's method."""
    methods, to_split = {}, []
    for name in params.exported:
        settings = params.split.of(name)
        given = {shard.split for shard in table.shards if shard.source == name}
        asked = {VALID: settings.valid, TEST: settings.test}
        sizes = {held: size for held, size in asked.items() if size and SPLITS[held] not in given}
        if "train" in given and sizes:
            to_split.append(TrainFiles(table, name, sizes, params))
        else:
            methods[name] = "none" if given == {"train"} else "ready-made"
    _hold_out_by_hash(to_split, prompts.keys())
    hold_out_by_position(table, to_split)
    for source in to_split:
        source.refuse_empty()
        source.note_missing_labels(tallies[source.name])
    table.is_split_by_text = (
        not methods
        and all(shard.split == "train" for shard in table.shards)
        and all(s.is_drawn_by_text and s.sizes.keys() == to_split[0].sizes.keys() for s in to_split)
    )
    return methods | {source.name: source.method for source in to_split}


def _hold_out_by_hash(sources: list[TrainFiles], prompt_keys: dict[str, Array]) -> None:
    """Choose each source's method, and split those that do not go by position."""
    hashed = []
    for source in sources:
        if not len(source.split):  # only its ready-made splits are left
            raise InputError(
                f"source {source.name}: cleaning has dropped every record of its train files, so "
                f"there is nothing to train on; see {CLEANED / DROPPED} for examples with their "
                "reasons, and loosen those keys of `clean`"
            )
        source.choose_method(prompt_keys.get(source.name))
        if source.method != "position":
            source.hold_out_by_hash()
            hashed.append(source)
    for held in (VALID, TEST):
        _agree_across_sources([source for source in hashed if held in source.sizes], held)


def _agree_across_sources(sources: list[TrainFiles], held: int) -> None:
    """Put a key into `held` in all these sources if any of them has it there."""
    if len(sources) < 2 or all(s.by_shares_alone and s.sizes == sources[0].sizes for s in sources):
        return  # they agree already
    chosen = sorted_together(keys[split == held] for s in sources for split, keys in s.keyed())
    for source in sources:
        for split, keys in source.keyed():
            split[among(keys, chosen)] = held
