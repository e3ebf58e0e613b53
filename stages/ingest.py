"""Read one source's files, of any format, into shards of documents."""

import shutil
from pathlib import Path

from msgspec.structs import replace

from tokenmill.errors import InputError, suggest
from tokenmill.params import Params
from tokenmill.pipeline.ingest.held_out_path import by_path
from tokenmill.pipeline.ingest.job import ingest_files, sum_results
from tokenmill.pipeline.ingest.listing import list_files
from tokenmill.pipeline.ingest.plan import plan_jobs
from tokenmill.pipeline.ingest.selection import select_files
from tokenmill.runner.hooks import load_hooks
from tokenmill.runner.jobs import Job, run_jobs
from tokenmill.runner.stage import run_stage
from tokenmill.shards.excerpts import DROPPED, write_excerpts
from tokenmill.shards.folders import HOOKS, INGESTED
from tokenmill.shards.ingested import write_source_folder
from tokenmill.shards.outputs import Ingested, Shard


def main(params: Params, name: str) -> str:
    if name not in params.sources:
        raise InputError(f"{name} is not a source; {suggest(name, params.sources)}")
    source, folder = params.sources[name], INGESTED / name
    unpacked = folder / "unpacked"
    try:
        listed, unread = list_files(source, unpacked)
        hooks = load_hooks(HOOKS)
        splits = by_path(by_names := select_files(listed, source, unread, hooks), source)
        plan = plan_jobs(splits, source)
        # These keys only choose the files, so a change to them must not redo a job.
        settings = replace(source, path="", files=None, exclude=[], benchmark=False)
        settings = replace(settings, encoding="utf-8")  # each file carries its own
        jobs = []
        for job, (split, files) in plan.items():
            # A job is redone when a file in its args changes, so hooks.py is there only if used.
            hooked = source.map or any(file.format in hooks.readers for file in files)
            args = (name, settings, split, files, HOOKS if hooked else None)
            jobs.append(Job(args, folder / f"{job}-{{}}.arrow"))
        results = run_jobs(f"ingest {name}", ingest_files, jobs, params.run)
        file_count = sum(len(file.sides) for files in splits.values() for file in files)
        tally, excerpts = sum_results(results, source, file_count, unread)
    except InputError as error:
        raise InputError(f"sources.{name} ({source.path}): {error}") from None
    finally:
        shutil.rmtree(unpacked, ignore_errors=True)

    shards = [
        Shard(name, f"{job}-{number}", result.split)
        for job, result in zip(plan, results, strict=True)
        for number in range(result.shards)
    ]
    write_source_folder(folder, Path(source.path))
    write_excerpts(folder, {name: excerpts})
    Ingested(shards, {"ingest": {name: tally}}, held_out_by_path=splits != by_names).write(folder)
    said = [f"ingest {name}: {tally}"]
    if splits != by_names:
        said.append(f"by its path, this source is the split {next(iter(splits))}")
    elif source.files is None and list(splits) != ["train"]:
        said.append(f"ready-made splits by the files' names: {', '.join(splits)}")
    if excerpts:
        said.append(f"see {(folder / DROPPED).as_posix()}")
    return "; ".join(said)


if __name__ == "__main__":
    run_stage(main)
