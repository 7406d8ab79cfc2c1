"""Results go to standard output; progress, logs and errors go to standard error."""

import contextlib
import io
import itertools
import json
import logging
import os
import signal
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from absl import flags
from absl import logging as absl_logging
from tqdm import tqdm

from tsr_jax import allocator, cache, spreadsheet

# A job's log file should not fill up with redrawn bars.
LOG_FILE_INTERVAL = 30
PAGE = 1000  # Rows that are held back at most.


def set_up_process() -> None:
    allocator.keep_freed_memory()
    cache.keep_compiled_code()
    # A damaged video is reported in one line of ours.
    os.environ.setdefault("OPENCV_LOG_LEVEL", "OFF")
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def defer_flags(argv: list[str]) -> list[str]:
    """Gives absl's own flags their defaults. Each verb then parses the line against its flags."""
    flags.FLAGS(argv[:1])
    # Orbax logs a traceback for each array that it fails to write, and then raises what we report.
    absl_logging.set_verbosity(absl_logging.FATAL)
    return argv


def progress(*args: Any, **kwargs: Any) -> tqdm:
    interval = 0.2 if sys.stderr.isatty() else LOG_FILE_INTERVAL
    return tqdm(*args, mininterval=interval, miniters=1, delay=0.5, smoothing=0.1, **kwargs)


class _AboveBars(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tqdm.write(_printable(self.format(record)), file=sys.stderr)


@contextlib.contextmanager
def logging_to_stderr() -> Iterator[None]:
    logger, handler = logging.getLogger("tsr_jax"), _AboveBars()
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    logger.propagate = False
    try:
        with warnings.catch_warnings():
            # Pillow remarks on large photos and odd metadata, which it reads all the same.
            warnings.filterwarnings("ignore", module="PIL")
            yield
    finally:
        logger.removeHandler(handler)
        logger.propagate = True


def announce_devices() -> None:
    """For short commands, on which the CPU goes without saying."""
    import jax

    from tsr_jax import hardware

    hardware.warn_of_unused_gpu()
    if jax.default_backend() != "cpu":
        logging.getLogger("tsr_jax").info("running on %s", hardware.describe())


def reserve_stdout() -> None:
    """What native code prints goes to standard error: Gloo and NCCL write among the results."""
    sys.stdout.flush()
    sys.stdout = open(os.dup(1), "w", encoding=sys.stdout.encoding, errors=sys.stdout.errors)  # noqa: SIM115
    os.dup2(2, 1)


def hush() -> None:
    """For a process that would only repeat another's logs."""
    logging.getLogger("tsr_jax").setLevel(logging.ERROR)


@contextlib.contextmanager
def deferring_interrupt() -> Iterator[Callable[[], bool]]:
    """Lets work be wound up after Ctrl-C, and gives a test for it. A second one stops at once."""
    asked = []

    def note(*_: object) -> None:
        asked.append(True)
        signal.signal(signal.SIGINT, before)

    before = signal.signal(signal.SIGINT, note)
    try:
        yield lambda: bool(asked)
    finally:
        signal.signal(signal.SIGINT, before)
    if asked:
        raise KeyboardInterrupt


def _printable(text: str) -> str:
    """Escapes what a terminal would act on, such as a newline in a file's name."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def print_error(error: object) -> None:
    tqdm.write(f"tsr: {_printable(str(error))}", file=sys.stderr)


def print_table(rows: Sequence[Sequence[Any]]) -> None:
    cells = [[f"{v:.4f}" if isinstance(v, float) else _printable(str(v)) for v in r] for r in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print(
            "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()
        )


def print_lines(lines: Sequence[str]) -> None:
    print(*map(_printable, lines), sep="\n")


def print_rows(rows: Iterable[Mapping[str, Any]], form: str) -> int:
    """Prints them as they come, a table a page at a time, and gives their number."""
    count, stream, table = 0, iter(rows), spreadsheet.Table(sys.stdout)

    def show(page: list[Mapping[str, Any]]) -> None:
        if form == "json":
            print(",\n" if count else "[\n", json.dumps(page, indent=2)[2:-2], sep="", end="")
        elif form == "csv":
            table.add(page)
        else:
            flat = [spreadsheet.columns(row) for row in page]
            print_table([*[list(flat[0])] * (not count), *(list(row.values()) for row in flat)])

    try:
        while page := list(itertools.islice(stream, PAGE)):
            with tqdm.external_write_mode():
                show(page)
                count += len(page)
    finally:
        if form == "json" and count:  # What an interrupt or an error leaves can still be parsed.
            print("\n]")
    if form == "json" and not count:
        print("[]")
    return count


def print_record(record: Mapping[str, Any], form: str) -> None:
    """Only JSON shows lists, except that an interval's ends follow all else."""
    flat = {name: value for name, value in record.items() if not isinstance(value, list)}
    for name in (name for name in record if name.endswith("_interval") and record[name]):
        flat |= dict(zip((f"{name}_low", f"{name}_high"), record[name], strict=True))
    if form == "json":
        print(json.dumps(record, indent=2))
    elif form == "csv":
        print_rows([flat], form)
    else:
        print_table(list(flat.items()))
