"""The folder for whatever can be fetched or computed again."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

import filelock
import platformdirs

from tsr_jax.errors import UserError

VARIABLE = "TSR_CACHE"


def root() -> Path:
    folder = os.environ.get(VARIABLE) or platformdirs.user_cache_dir("tsr_jax")
    return Path(os.path.expanduser(folder))


@contextlib.contextmanager
def writing(folder: Path) -> Iterator[None]:
    """Makes a folder of the cache, and has other processes wait until this one is done with it."""
    try:
        root().mkdir(mode=0o700, parents=True, exist_ok=True)  # It holds copies of users' images.
        folder.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(folder / ".lock").acquire()
    except OSError as error:
        raise UserError(
            f"cannot write in the cache {root()} ({error.strerror}): move it with {VARIABLE}"
        ) from error
    with lock:
        yield


def keep_compiled_code() -> None:
    """Has JAX, once it is imported, keep what it compiles for later processes."""
    with contextlib.suppress(OSError):  # Prediction needs no cache.
        root().mkdir(mode=0o700, parents=True, exist_ok=True)
        if os.access(root(), os.W_OK):
            os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(root() / "compiled"))
            os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.02")
