"""Several processes as one job. All take the gradient steps; the lead does everything else.

Each function here but `start` and `is_lead` waits for every process to call it.
"""

import contextlib
import itertools
import json
import re
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import jax
import numpy as np
import orbax.checkpoint as ocp
from jax.experimental import multihost_utils

from tsr_jax.errors import TsrError, UserError

T = TypeVar("T")

# The lead may fit a head for hours. A process that dies is found out by its heartbeat.
PATIENCE_MS = 7 * 24 * 3600 * 1000
SHUTDOWN_SECONDS = 30
_meetings = itertools.count()


class LostError(TsrError):
    """Another process of the job has gone."""


def start(
    coordinator: str | None = None, processes: int | None = None, index: int | None = None
) -> None:
    """Joins a job, before JAX is first used. Without arguments, the cluster says how."""
    given = [each is not None for each in (coordinator, processes, index)]
    if any(given) and not all(given):
        raise UserError(
            "give --coordinator, --processes and --process_id together, or none of them"
        )
    host, _, port = (coordinator or "").rpartition(":")
    if coordinator is not None and not (host and port.isdecimal()):
        raise UserError(f"--coordinator must be HOST:PORT, not {coordinator!r}")
    is_loopback = host in ("localhost", "[::1]") or host.startswith("127.")
    jax.config.update("jax_enable_preemption_service", False)  # It would swallow SIGTERM.
    try:
        jax.distributed.initialize(
            coordinator,
            processes,
            index,
            cluster_detection_method="deactivate" if coordinator else None,
            coordinator_bind_address=coordinator if is_loopback else None,
            shutdown_timeout_seconds=SHUTDOWN_SECONDS,
        )
    except ValueError as error:
        hint = "" if coordinator else "found no cluster, so give --coordinator: "
        raise UserError(f"cannot start the processes: {hint}{error}") from error
    if jax.default_backend() == "gpu":
        # Processes share the tuning of GPU kernels, and would wait for one that found it cached.
        jax.config.update("jax_enable_compilation_cache", False)


def is_lead() -> bool:
    return jax.process_index() == 0


def gathered(value: Any) -> list[Any]:
    """Each process's value, which must suit JSON."""
    if jax.process_count() == 1:
        return [value]
    # Collectives have a time limit of their own, so the waiting is done here.
    ocp.multihost.get_barrier_sync_fn()(key=f"tsr{next(_meetings)}", timeout_ms=PATIENCE_MS)
    text = json.dumps(value).encode()
    longest = int(multihost_utils.process_allgather(np.int32(len(text))).max())
    padded = np.frombuffer(text.ljust(1 << longest.bit_length()), np.uint8)
    return [json.loads(row.tobytes()) for row in multihost_utils.process_allgather(padded)]


@contextlib.contextmanager
def together() -> Iterator[None]:
    """If this block fails in one process, it fails in all. It must not itself wait for them."""
    try:
        yield
    except (TsrError, OSError) as error:
        gathered((str(error), getattr(error, "status", TsrError.status)))
        raise
    for index, failure in enumerate(gathered(None)):
        if failure:
            kind = UserError if failure[1] == UserError.status else TsrError
            raise kind(f"process {index}: {failure[0]}")


@contextlib.contextmanager
def explaining_loss() -> Iterator[None]:
    try:
        yield
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        if jax.process_count() == 1 or not re.search("Gloo|NCCL|UNAVAILABLE", str(error)):
            raise
        cause = str(error).partition("\n")[0]
        raise LostError(
            f"lost touch with another process: the same command resumes ({cause})"
        ) from error


def on_lead(work: Callable[[], T]) -> T | None:
    """The others wait for it, and get None."""
    with together():
        return work() if is_lead() else None


def from_lead(work: Callable[[], Any]) -> Any:
    """All get what it gives, which must suit JSON."""
    return gathered(on_lead(work))[0]


def arrays_from_lead(work: Callable[[], T], shapes: Callable[[], Any]) -> T:
    """The same for a tree of arrays."""
    tree: Any = on_lead(work)
    if not is_lead():
        tree = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes())
    return multihost_utils.broadcast_one_to_all(tree) if jax.process_count() > 1 else tree


def require_same(values: dict[str, Any]) -> None:
    lead, *others = gathered(values)
    for index, other in enumerate(others, 1):
        if differing := [name for name in lead if other.get(name) != lead[name]]:
            raise UserError(f"processes 0 and {index} differ in their {differing[0]}")
