"""Map a function over shards, on all cores or on Ray, and redo only what has changed."""

import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, get_type_hints

import msgspec

from tokenmill.errors import counted
from tokenmill.params import RunParams
from tokenmill.runner import checksums, keys
from tokenmill.runner import memo as saved_jobs
from tokenmill.runner.deps import code_at_start, running_stage
from tokenmill.runner.files import SizesAndMtimes, files_under, sizes_and_mtimes
from tokenmill.runner.hook_files import refuse_unwatched_files
from tokenmill.runner.machine import default_workers
from tokenmill.runner.memo import scratch_folder
from tokenmill.runner.pool import Calls, Results, map_on_processes
from tokenmill.shards.folders import HOOKS, INGESTED
from tokenmill.shards.ingested import bytes_to_reread

MIN_POOL_BYTES = 2**21  # less input than this is done sooner without starting workers
PROGRESS_DELAY_SECONDS = 2.0
MAX_SECONDS_AT_RISK = 60  # the most new work that a kill may lose while DVC stores a stage
Result = TypeVar("Result")


class Job(NamedTuple):
    """One call, `function(folder, *args)`, which may write files into the empty `folder`.

    Each file is then moved to `target`, with the file's name in place of any `{}`. The result and
    the files must depend only on the code and `args`, where a Path stands for its content. msgspec
    must be able to encode the other args, and the type that `function` is annotated to return.
    """

    args: tuple[Any, ...]
    target: Path | None = None


class _FinishedJob(NamedTuple):
    result: bytes
    outputs: dict[str, str]  # the path and digest of each file that the memo has too
    reused: bool
    seconds: float


def run_jobs(
    label: str,
    function: Callable[..., Result],
    jobs: Sequence[Job],
    run: RunParams,
    *,
    memo: bool = True,
) -> list[Result]:
    """Return each job's result, in order. If several jobs fail, raise the first one's error.

    A job that was done before is taken from the memo. Pass `memo=False` for jobs that are cheaper
    to do than to look up, or that write scratch data. `label` must be unique in the pipeline.

    >>> from contextlib import chdir
    >>> def double(folder: Path, number: int) -> int:
    ...     return 2 * number
    >>> with tempfile.TemporaryDirectory() as project, chdir(project):
    ...     run_jobs("double", double, [Job((1,)), Job((5,))], RunParams(workers=1), memo=False)
    [2, 10]
    """
    inputs = [sizes_and_mtimes(keys.files_in(job.args)) for job in jobs]
    sizes = {file: size for files in inputs for file, (size, _) in files.items()}
    job_keys: list[str | None] = [None] * len(jobs)

    with scratch_folder() as scratch:
        parallel_map = partial(_parallel_map, run, sizes, scratch)
        if memo and run.memo_gb != 0:
            code, digests = keys.code_key(function), keys.input_digests(sizes, parallel_map)
            job_keys = [keys.job_key(code, job.args, digests) for job in jobs]
            saved_jobs.mark_latest(f"{label} {function.__name__}", filter(None, job_keys))
        calls = list(zip(jobs, job_keys, inputs, strict=True))
        run_job = partial(_run_job, function, scratch, code_at_start(running_stage()))
        with closing(parallel_map(run_job, calls)) as results:
            finished = list(_with_progress(label, results, len(jobs)))

    if running_stage():
        costly = sum(job.seconds for job in finished if not job.reused) > MAX_SECONDS_AT_RISK
        keep = chain.from_iterable(job.outputs for job in finished if costly and not job.reused)
        outputs = {path: digest for job in finished for path, digest in job.outputs.items()}
        checksums.remember(outputs)
        saved_jobs.unlink_outputs(outputs, set(keep))
    saved_jobs.prune(None if run.memo_gb is None else run.memo_gb * 1e9)
    if reused := sum(job.reused for job in finished):
        print(f"{label}: reused {reused:,} of {counted(len(jobs), 'jobs')}", file=sys.stderr)
    # New results are encoded and decoded too, so that a stage cannot tell them from saved ones.
    decoder = msgspec.msgpack.Decoder(get_type_hints(function)["return"])
    return [decoder.decode(job.result) for job in finished]


def _parallel_map(
    run: RunParams, sizes: dict[Path, int], scratch: Path, function: Callable, calls: Calls
) -> Results:
    if run.engine == "ray":
        from tokenmill.runner.cluster import map_on_ray

        return map_on_ray(function, calls, run, scratch)
    workers = run.workers or (1 if len(calls) < 2 or _is_tiny(sizes) else default_workers())
    return map_on_processes(function, calls, workers)


def _is_tiny(sizes: dict[Path, int]) -> bool:
    """A small ingested shard may stand for much text."""
    if not sizes or (room := MIN_POOL_BYTES - sum(sizes.values())) <= 0:
        return False
    shards = (file for file in sizes if file.match(f"{INGESTED}/*/*.arrow"))
    return sum(map(bytes_to_reread, shards)) < room


def _run_job(
    function: Callable,
    scratch: Path,
    code: SizesAndMtimes,
    job: Job,
    key: str | None,
    inputs: SizesAndMtimes,
) -> _FinishedJob:
    folder, start = Path(tempfile.mkdtemp(dir=scratch)), time.monotonic()
    saved = saved_jobs.restore(key, folder) if key else None
    if saved:
        result, digests = saved.result, saved.digests
    else:
        result, digests = msgspec.msgpack.encode(function(folder, *job.args)), {}
        refuse_unwatched_files(inputs)
        # If an input or the code was edited meanwhile, the key does not describe this result.
        used = inputs | {f: code[f] for f in code if f in inputs or HOOKS.parent not in f.parents}
        if key and sizes_and_mtimes(used) == used:
            digests = saved_jobs.store(key, result, folder)
    outputs = {}
    for file in files_under(folder):
        assert job.target, f"{function.__name__} wrote {file.name}, but its job has no target"
        name, *inner = (relative := file.relative_to(folder)).parts
        target = Path(name.join(str(job.target).rsplit("{}", 1)), *inner)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(file, target)
        if digests:
            outputs[str(target)] = digests[str(relative)]
    shutil.rmtree(folder, ignore_errors=True)
    return _FinishedJob(result, outputs, bool(saved), time.monotonic() - start)


def _with_progress(label: str, results: Iterator[Result], total: int) -> Iterator[Result]:
    start = time.monotonic()
    for count, result in enumerate(results, 1):
        yield result
        if count < total and time.monotonic() - start >= PROGRESS_DELAY_SECONDS:
            from tqdm import tqdm

            yield from tqdm(results, label, total, False, initial=count, unit="job", disable=None)
