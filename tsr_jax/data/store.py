"""Keeps decoded samples in the cache, and maps them into memory."""

import array
import functools
import hashlib
import itertools
import os
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from tsr_jax import cache, files, workers
from tsr_jax.data import crops
from tsr_jax.data.dataset import Dataset, Sample
from tsr_jax.progress import Progress, silent

# Raise this when a change to decoding, cutting or resizing changes pixels.
VERSION = 2
PARALLEL_FROM_BYTES = 50_000_000  # Of fewer files than `workers.PARALLEL_FROM_FILES`.
CHUNK_FILES, CHUNK_BYTES = 250, 10_000_000


class Store(NamedTuple):
    pixels: np.ndarray  # uint8 [n, size, size, 3], mapped from disk.
    facts: np.ndarray  # Of `crops.FACTS`.
    problems: list[str]  # A message for each file that cannot be used.


def open_store(
    dataset: Dataset,
    part: str,
    samples: Sequence[Sample],
    size: int,
    margin: float,
    progress: Progress = silent,
) -> Store:
    """Decodes `samples`, unless the cache has them and none of their files has changed.

    `part` names them within the data set. Each part keeps only its newest state.
    """
    shape = (len(samples), size, size, 3)
    if not samples:
        return Store(np.empty(shape, np.uint8), np.empty(0, crops.FACTS), [])
    stamp, total_bytes = _stamp(dataset, samples)
    entry = cache.root() / "images" / _hash(repr((dataset.origin, part, size, margin))) / stamp
    if store := _read(entry, shape):
        return store
    with cache.writing(entry.parent):
        if store := _read(entry, shape):  # Another job may have written it while this one waited.
            return store
        for stale in entry.parent.glob("[!.]*"):
            shutil.rmtree(stale, ignore_errors=True)
        with files.atomic(entry) as partial:
            partial.mkdir()
            with progress(total=len(samples), desc=f"reading {part}", unit="image") as bar:
                file = partial / "pixels"
                facts, problems = _decode(dataset, samples, size, margin, total_bytes, file, bar)
            if not problems:  # They may pass, as a network drive's do, so they are not kept.
                facts.tofile(partial / "facts")
        return Store(_mapped(entry, shape), facts, problems)


def _hash(text: str, more: bytes = b"") -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass") + more).hexdigest()[:24]


def _stamp(dataset: Dataset, samples: Sequence[Sample]) -> tuple[str, int]:
    """A hash that changes with any file or box, and the size of the files."""
    paths = [sample.path for sample in samples]
    states = array.array("q")
    for path in dict.fromkeys(paths) if dataset.files is None else dataset.files:
        try:
            state = os.stat(path)
            # Copying can keep the modification time, but not the time of the change.
            states.extend((state.st_size, state.st_mtime_ns, state.st_ctime_ns))
        except (OSError, ValueError, OverflowError):
            states.extend((0, 0, 0))
    boxes = [sample.box for sample in samples if sample.box]
    text = "\0".join([repr((VERSION, dataset.context, boxes)), *paths])
    return _hash(text, states.tobytes()), sum(states[::3])


def _mapped(entry: Path, shape: tuple[int, ...]) -> np.ndarray:
    return np.asarray(np.memmap(entry / "pixels", np.uint8, "r", shape=shape))


def _read(entry: Path, shape: tuple[int, ...]) -> Store | None:
    try:
        facts = np.fromfile(entry / "facts", crops.FACTS).reshape(shape[0])
        return Store(_mapped(entry, shape), facts, [])
    except (OSError, ValueError):
        return None


def _decode(
    dataset: Dataset,
    samples: Sequence[Sample],
    size: int,
    margin: float,
    total_bytes: int,
    file: Path,
    bar: tqdm,
) -> tuple[np.ndarray, list[str]]:
    file.touch()
    bytes_each = total_bytes // len(samples) + size * size * 3
    length = max(1, min(CHUNK_FILES, CHUNK_BYTES // bytes_each))
    decode = functools.partial(crops.decode, dataset.read, dataset.context, size, margin, file)
    paths, boxes = [sample.path for sample in samples], [sample.box for sample in samples]
    jobs = [
        functools.partial(decode, row, paths[row : row + length], boxes[row : row + length])
        for row in range(0, len(samples), length)
    ]
    is_large = len(samples) >= workers.PARALLEL_FROM_FILES or total_bytes >= PARALLEL_FROM_BYTES
    results = {}
    for index, result in workers.as_finished(jobs, is_large and dataset.files is None):
        results[index] = result
        bar.update(len(result[0]))
    facts, problems = zip(*(results[index] for index in range(len(jobs))), strict=True)
    return np.concatenate(facts), list(dict.fromkeys(itertools.chain(*problems)))
