"""Map a function over shards, on all cores."""

import os
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from tokenmill.base.params import Run

Result = TypeVar("Result")


class Job(NamedTuple):
    """One call, `function(folder, *args)`, which may write files into the empty `folder`.

    A file that it names NAME ends at `target`, with NAME in place of any `{}`. The result and the
    files depend on nothing but the code and `args`, where a Path stands for its content. Other
    args, and the result (as the function's annotation says), are of types that msgspec encodes.
    """

    args: tuple[Any, ...]
    target: Path | None = None


def run_jobs(
    label: str, function: Callable[..., Result], jobs: Sequence[Job], run: Run
) -> list[Result]:
    """The result of each job, in the jobs' order."""
    workers = min(run.workers or os.cpu_count() or 1, len(jobs))
    if workers <= 1:
        return [_run_job(function, job) for job in jobs]
    with ProcessPoolExecutor(workers) as pool:
        return list(pool.map(_run_job, [function] * len(jobs), jobs))


def _run_job(function: Callable[..., Result], job: Job) -> Result:
    with tempfile.TemporaryDirectory(dir="data") as folder:
        result = function(Path(folder), *job.args)
        for file in Path(folder).iterdir():
            target = Path(file.name.join(str(job.target).rsplit("{}", 1)))
            target.parent.mkdir(parents=True, exist_ok=True)
            file.replace(target)
    return result
