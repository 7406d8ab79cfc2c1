"""Measures a recogniser on spoilt copies of a split's images."""

import functools
import itertools
import statistics
from typing import Any

import numpy as np

from tsr_jax import evaluating, workers
from tsr_jax.data import labels
from tsr_jax.data.dataset import Dataset
from tsr_jax.evaluation import corruptions
from tsr_jax.progress import Progress, silent
from tsr_jax.recognizer import Recognizer

CHUNK = 1024


def _spoilt(clean: list[tuple[np.ndarray, int]], case: tuple[str, int]) -> list[np.ndarray]:
    return [corruptions.corrupt(*case, *each) for each in clean]


def measure(
    recognizer: Recognizer, dataset: Dataset, split: str = "test", progress: Progress = silent
) -> dict[str, Any]:
    """Top-1 under each corruption and strength, and the mean of those."""
    evaluating.check_comparable(recognizer, dataset, split)
    data = evaluating.select(recognizer, dataset, split, (corruptions.SIZE, 0.0), progress)
    data = data.relabel(labels.match(dataset.classes, recognizer.classes))
    cases = [("none", 0), *itertools.product(corruptions.CORRUPTIONS, corruptions.STRENGTHS)]
    right = np.zeros(len(cases))
    with progress(total=len(cases) * len(data), desc="corrupting", unit="image") as bar:
        for start in range(0, len(data), CHUNK):
            rows = slice(start, start + CHUNK)
            # An image's own digest is its seed, so its fate does not depend on the others.
            clean = list(zip(data.images[rows], data.digests[rows].tolist(), strict=True))
            spoilt = workers.ahead(functools.partial(_spoilt, clean), cases, depth=1)
            for index, images in enumerate(spoilt):
                vectors = recognizer.embed(images.result())
                right[index] += (recognizer.scores(vectors).argmax(1) == data.labels[rows]).sum()
                bar.update(len(clean))
    results = [
        {"corruption": name, "strength": strength, "top1": count / len(data)}
        for (name, strength), count in zip(cases, right.tolist(), strict=True)
    ]
    return {"robust_top1": statistics.fmean(right[1:] / len(data)), "robustness": results}
