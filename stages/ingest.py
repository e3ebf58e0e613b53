"""Read one source's files, of any format, into shards of documents."""

import shutil

from tokenmill.base.errors import InputError, suggest
from tokenmill.base.excerpts import DROPPED, write_excerpts
from tokenmill.base.executor import Job, run_jobs
from tokenmill.base.hooks import load_hooks
from tokenmill.base.layout import HOOKS, INGESTED, Index, Shard
from tokenmill.base.params import Params
from tokenmill.base.stage import run_stage
from tokenmill.ingest.files import list_files
from tokenmill.ingest.job import ingest_files, reading_params, total
from tokenmill.ingest.plan import plan_jobs
from tokenmill.ingest.selection import select_files


def main(params: Params, name: str) -> str:
    if name not in params.sources:
        raise InputError(f"{name} is not a source; {suggest(name, params.sources)}")
    source, folder = params.sources[name], INGESTED / name
    unpacked = folder / "unpacked"
    try:
        files, unlisted = list_files(source, unpacked)
        selection = select_files(files, source, load_hooks(HOOKS), unlisted)
        portions = plan_jobs(selection.inputs, source)
        how = reading_params(source)
        jobs = [
            Job(
                (name, how, portion.split, portion.inputs, HOOKS),
                folder / f"{portion.name}-{{}}.arrow",
            )
            for portion in portions
        ]
        outcomes = run_jobs(f"ingest {name}", ingest_files, jobs, params.run)
        tally, listed = total(source, portions, outcomes, selection.unread)
    except InputError as error:
        raise InputError(f"sources.{name} ({source.path}): {error}") from None
    finally:
        shutil.rmtree(unpacked, ignore_errors=True)

    shards = [
        Shard(name, f"{portion.name}-{number}", portion.split)
        for portion, outcome in zip(portions, outcomes, strict=True)
        for number in range(outcome.shards)
    ]
    index = Index(shards).after("ingest", {name: tally})
    write_excerpts(folder, {name: listed})
    index.write(folder)
    said = [f"ingest {name}: {tally}"]
    if selection.by_name:
        said.append(f"ready-made splits by the files' names: {', '.join(selection.inputs)}")
    if listed:
        said.append(f"see {(folder / DROPPED).as_posix()}")
    return "; ".join(said)


if __name__ == "__main__":
    run_stage(main)
