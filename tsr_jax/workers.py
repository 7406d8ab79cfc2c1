"""Shares jobs with other threads and processes.

Threads suit long native calls. Small jobs spend their time in Python, so they need processes. Loky
starts those without forking JAX's threads, and without running the caller's script again.
"""

import collections
import itertools
import multiprocessing
import os
import signal
import threading
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor, wait
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")

MOST_PROCESSES = 16
IDLE_SECONDS = 5
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
# Fewer small files than this are decoded before worker processes would have paid for their start.
PARALLEL_FROM_FILES = 5000


def end_with(parent: int) -> None:
    """For a worker process. Were its parent killed, it would wait for ever to hand in its work."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _set_up_decoder(parent: int) -> None:
    end_with(parent)
    warnings.filterwarnings("ignore", module="PIL")


def process_count() -> int:
    import loky

    can_start = not multiprocessing.current_process().daemon
    return min(loky.cpu_count(), MOST_PROCESSES) if can_start else 1


def processes(count: int) -> Executor:
    import loky

    pool: Executor = loky.ProcessPoolExecutor(
        count, initializer=_set_up_decoder, initargs=(os.getpid(),)
    )
    return pool


def submit_quietly(pool: Executor, function: Callable[..., R], *arguments: Any) -> Future[R]:
    """Workers start here, and inherit the mask: only their parent acts on a signal to the job."""
    if os.name != "posix":
        return pool.submit(function, *arguments)
    before = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        return pool.submit(function, *arguments)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def ahead(
    function: Callable[[T], R], items: Iterable[T], depth: int, pool: Executor | None = None
) -> Iterator[Future[R]]:
    """A finished future for each item in turn, with at most `depth` more begun.

    The pool, which is `depth` threads unless given, ends with the iterator.

    >>> [each.result() for each in ahead(abs, [-1, 2], depth=1)]
    [1, 2]
    """
    executor = pool or ThreadPoolExecutor(depth)
    futures = (submit_quietly(executor, function, item) for item in items)
    waiting: collections.deque[Future[R]] = collections.deque()
    try:
        waiting.extend(itertools.islice(futures, depth))
        while waiting:
            waiting.extend(itertools.islice(futures, 1))
            wait([waiting[0]])
            yield waiting.popleft()
    finally:
        for future in waiting:
            future.cancel()
        executor.shutdown(wait=False)  # The garbage collector may run this, under any lock.


def as_finished(jobs: Sequence[Callable[[], T]], parallel: bool) -> Iterator[tuple[int, T]]:
    """Each job's index and result. Workers start at the front, and this process at the back."""
    import loky

    helpers = process_count() - 1 if parallel else 0
    if not helpers:
        yield from ((index, job()) for index, job in enumerate(jobs))
        return
    pool = loky.get_reusable_executor(
        helpers, timeout=IDLE_SECONDS, initializer=_set_up_decoder, initargs=(os.getpid(),)
    )
    futures = [submit_quietly(pool, job) for job in jobs]
    front, back = 0, len(jobs)
    try:
        while front < back:
            if not futures[front].done() and futures[back - 1].cancel():
                back -= 1
                yield back, jobs[back]()
            else:
                yield front, futures[front].result()
                front += 1
    finally:
        for future in futures:
            future.cancel()
