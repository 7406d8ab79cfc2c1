"""Keeps the output of an encoder, or of its frozen stage, so that it is computed only once."""

import contextlib
import dataclasses
import functools
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np

from tsr_jax import cache, files
from tsr_jax.data import store
from tsr_jax.data.split import Rows, Split
from tsr_jax.progress import Progress, silent
from tsr_jax.recognizer import Recognizer, Vectors

CHUNK = 1024
FIXED = "fixed"


def past_frozen_stage(recognizer: Recognizer, split: Split, progress: Progress = silent) -> Split:
    """The split with features in place of its images, if the encoder starts with a frozen stage."""
    if not getattr(recognizer.config.encoder, "frozen", False):
        return split
    weights = {name: part.get("backbone") for name, part in recognizer.variables.items()}

    def compute(pixels: np.ndarray) -> Vectors:
        return {FIXED: recognizer.fixed_features(pixels)}

    features = _cached(FIXED, recognizer, weights, split, compute, progress)[FIXED]
    return dataclasses.replace(split, images=Rows(features, np.arange(len(split))))


def encode(recognizer: Recognizer, split: Split, progress: Progress = silent) -> Vectors:
    split = past_frozen_stage(recognizer, split, progress)
    return _cached("whole", recognizer, recognizer.variables, split, recognizer.encode, progress)


@functools.cache
def _source() -> str:
    """Researchers edit encoders, and must not then be served the old ones' features."""
    patterns = ("encoders/*.py", "features/*.py", "ops/*.py", "data/preprocess.py", "recognizer.py")
    found = sorted(file for pattern in patterns for file in Path(__file__).parent.glob(pattern))
    return hashlib.sha256(b"".join(file.read_bytes() for file in found)).hexdigest()


def _cached(
    stage: str,
    recognizer: Recognizer,
    weights: Any,
    split: Split,
    compute: Callable[[np.ndarray], Vectors],
    progress: Progress,
) -> Vectors:
    config = recognizer.config
    code = (_source(), store.VERSION, jax.__version__, jax.default_backend())
    key = hashlib.sha256(repr((stage, code, config.preprocess, config.encoder)).encode())
    for array in (split.digests, *jax.tree.leaves(weights)):
        key.update(np.asarray(array).tobytes())
    home = cache.root() / "features" / key.hexdigest()[:24]
    entry = home / "vectors"
    with contextlib.nullcontext() if entry.exists() else cache.writing(home):
        if not entry.exists():  # Another job may have written it while this one waited.
            bar = progress(total=len(split), desc="embedding", unit="image")
            with files.atomic(entry) as partial, bar:
                partial.mkdir()
                for start in range(0, len(split), CHUNK):
                    inputs = split.images[start : start + CHUNK]
                    for name, values in compute(inputs).items():
                        with (partial / name).open("ab") as file:
                            file.write(values.astype(np.float32).tobytes())
                    bar.update(len(inputs))
    mapped = {file.name: np.memmap(file, np.float32, "r") for file in sorted(entry.iterdir())}
    return {name: np.asarray(values).reshape(len(split), -1) for name, values in mapped.items()}
