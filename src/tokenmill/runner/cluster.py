"""Map a function on a Ray cluster, whose nodes must all see the project at the same path."""

import logging
import os
import socket
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock
from urllib.parse import urlsplit

from tokenmill.errors import InputError
from tokenmill.params import RunParams
from tokenmill.runner.deps import running_stage
from tokenmill.runner.keys import libraries
from tokenmill.runner.machine import default_workers
from tokenmill.runner.pool import ONE_THREAD, Calls, Results, result_or_error

NO_REPORTS = {"RAY_USAGE_STATS_ENABLED": "0"}
# Ray's switch for a cluster of one machine, on any system. Without it Ray finds its own address
# by a socket aimed at 8.8.8.8, and listens on every interface. It is read as Ray is imported.
LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
# Ray asks Google's metadata server about any TPU that it finds.
NO_ACCELERATORS: dict[str, Any] = {"num_gpus": 0, "resources": {"TPU": 0}}
# Another version of one of these could change a job's output.
MUST_MATCH = ("gigatoken-", "jinja2-", "msgspec-", "numpy-", "pyarrow-", "tokenizers-")
MAX_PENDING = 20_000
RETRIES = 5


def no_api_server() -> Any:
    """Return a context in which a new head node starts no dashboard process.

    Even with the dashboard and usage reports off, that process asks the clouds' metadata
    addresses where it is running, and no setting stops it.
    """
    return mock.patch("ray._private.services.start_api_server", return_value=(None, None))


def map_on_ray(function: Callable, calls: Calls, run: RunParams, scratch: Path) -> Results:
    """Yield `function(*args)` for each call, in order. Closing the generator cancels the rest."""
    ray = _connect(run)
    remote = ray.remote(num_cpus=1, max_retries=RETRIES)(_call_on_node)
    shared = Path.cwd(), scratch, _versions(), function
    waiting = deque(calls)
    pending: deque[Any] = deque()
    try:
        while waiting or pending:
            while waiting and len(pending) < (run.workers or MAX_PENDING):
                pending.append(remote.remote(*shared, waiting.popleft()))
            if isinstance(result := ray.get(pending[0]), Exception):
                raise result
            pending.popleft()
            yield result
    except ray.exceptions.RayError as error:
        raise InputError(f"Ray gave up on a shard: {error}") from None
    finally:
        for task in pending:
            ray.cancel(task, force=True)


def _connect(run: RunParams) -> Any:
    """Join the cluster at `run.address`, or start one that lasts as long as the stage."""
    address = run.address or os.environ.get("RAY_ADDRESS") or "local"
    os.environ.update(NO_REPORTS)
    if address == "local" or (address != "auto" and _head_ip(address) in ("127.0.0.1", "::1")):
        os.environ.update(LOOPBACK)
    try:
        import ray
    except ImportError:
        raise InputError("run.engine ray needs an extra; run: pip install ray") from None
    if ray.is_initialized():
        return ray
    # Workers must import the project's copy of the code, not one that their node has installed.
    code = os.pathsep.join(map(str, (Path(__file__).resolve().parents[2], Path.cwd())))
    variables = ONE_THREAD | {"PYTHONPATH": code, "DVC_STAGE": running_stage()}
    options: dict[str, Any] = {"runtime_env": {"env_vars": variables}}
    if address == "local":
        options |= NO_ACCELERATORS | {"include_dashboard": False}
        # Only paths and counts pass through the object store.
        options |= {"num_cpus": run.workers or default_workers(), "object_store_memory": 2**28}
    try:
        with no_api_server():
            ray.init(address, logging_level=logging.ERROR, **options)
    except ConnectionError as error:
        raise InputError(f"run.address is {address!r}, but Ray cannot connect: {error}") from None
    return ray


def _head_ip(address: str) -> str:
    """Check that the head node answers, because Ray would retry a wrong address for minutes."""
    try:
        parts = urlsplit(f"//{address}")
        if not parts.port:
            raise ValueError("it is not HOST:PORT")
        with socket.create_connection((parts.hostname, parts.port), timeout=10) as connection:
            return connection.getpeername()[0]
    except (OSError, ValueError) as error:
        raise InputError(
            f"no Ray cluster at {address!r} ({error}); set run.address to the head node's "
            "HOST:PORT, or to null for a cluster on this machine"
        ) from None


def _versions() -> set[str]:
    return {name for name in libraries() if name.startswith(MUST_MATCH)}


def _call_on_node(
    project: Path, scratch: Path, versions: set[str], function: Callable, args: tuple[Any, ...]
) -> Any:
    node = f"the Ray node {socket.gethostname()}"
    if not (project / scratch).exists():
        return InputError(f"{node} does not share {project}; mount it there")
    if missing := " ".join(sorted(versions - _versions())):
        return InputError(f"{node} lacks {missing}; install the same versions there")
    os.chdir(project)
    return result_or_error(function, args)
