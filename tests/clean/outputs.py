"""Read what clean and assign wrote."""

import json

from tokenmill.format import SPLITS
from tokenmill.shards.folders import ASSIGNED, CLEANED, INGESTED
from tokenmill.shards.outputs import Sharded
from tokenmill.shards.records import LEFT_OUT, RecordFiles, read_records
from tokenmill.shards.tables import read_table


def cleaned_records(root, shard):
    return read_records(
        RecordFiles(shard.under(root / INGESTED), shard.under(root / CLEANED), None)
    )


def records(project):
    root = project.root
    return [
        record
        for shard in Sharded.read(root / CLEANED).shards
        for record in cleaned_records(root, shard).to_pylist()
    ]


def texts(project, **clean):
    """Build, and return the text of each record, with its slices joined."""
    joined = []
    for record in records(project.build("clean", clean=clean)):
        before = "" if record["starts"] else joined.pop()
        joined.append(before + "|".join(record["texts"]))
    return joined


def assigned(project, **sections):
    """Build, and return the texts that stay, by source and split."""
    root, found = project.build("assign", **sections).root, {}
    for shard in Sharded.read(root / ASSIGNED).shards:
        cleaned = cleaned_records(root, shard)
        splits = read_table(shard.under(root / ASSIGNED))["split"].to_pylist()
        for parts, split in zip(cleaned["texts"].to_pylist(), splits, strict=True):
            if split != LEFT_OUT:
                found.setdefault(f"{shard.source}.{SPLITS[split]}", []).append("|".join(parts))
    return found


def tally(project, source, stage="clean"):
    folder = {"clean": CLEANED, "assign": ASSIGNED}[stage]
    return Sharded.read(project.root / folder).ledger[stage][source]


def examples(project, folder=CLEANED):
    lines = (project.root / folder / "dropped.jsonl").read_bytes().splitlines()
    return [json.loads(line) for line in lines]


def chat(*turns, system=None):
    roles = ["user", "assistant"] * len(turns)
    messages = [{"role": role, "content": turn} for role, turn in zip(roles, turns, strict=False)]
    return {"messages": [{"role": "system", "content": system}] * bool(system) + messages}
