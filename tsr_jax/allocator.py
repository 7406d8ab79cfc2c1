"""Process-wide memory settings that save time."""

import contextlib
import ctypes
import gc
import platform
from collections.abc import Iterator

# From glibc's malloc.h.
_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8


def keep_freed_memory() -> None:
    """Has this process reuse freed memory. Call it before JAX starts its threads.

    On CPU, XLA allocates its scratch space anew for each step, and glibc would hand it back to the
    kernel each time, so that every page faults again.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_ARENA_MAX, 1)
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_TRIM_THRESHOLD, -1)


@contextlib.contextmanager
def without_collection() -> Iterator[None]:
    """While long lists of samples are made, which the garbage collector would walk many times."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
