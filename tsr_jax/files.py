"""Writes that a kill or a full disk cannot leave half done."""

import contextlib
import json
import os
import shutil
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

PARTIAL = ".partial"


def shortened(name: str) -> str:
    """Leaves room for an ending within a file system's 255 bytes, and keeps names apart."""
    encoded = os.fsencode(name)
    return name if len(encoded) <= 220 else f"{name[:50]}-{zlib.crc32(encoded):08x}"


def _discard(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)


@contextlib.contextmanager
def atomic(path: Path, suffix: str = "") -> Iterator[Path]:
    """Gives a path at which to build a file or a new folder, and then moves that into place."""
    partial = path.with_name(f".{shortened(path.name)}{PARTIAL}{suffix}")
    _discard(partial)
    try:
        yield partial
        for file in filter(Path.is_file, partial.iterdir() if partial.is_dir() else [partial]):
            with file.open("rb+") as stream:
                os.fsync(stream.fileno())
        partial.replace(path)
    finally:
        _discard(partial)


def open_text(path: Path) -> TextIO:
    return path.open("w", encoding="utf-8", errors="backslashreplace", newline="")


def write_text(path: Path, text: str) -> None:
    with atomic(path) as partial, open_text(partial) as file:
        file.write(text)


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2) + "\n")
