"""What a recogniser takes to run, on this machine."""

import statistics
import time
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from tsr_jax.ops.batching import BATCH_SIZES, THREADS
from tsr_jax.recognizer import EMBEDDING, Recognizer

SIDE = 48  # Of the crops that are timed.
BATCH = 2 * THREADS * BATCH_SIZES[-1]
ROUNDS, ENOUGH_SECONDS = 7, 1.0


def size(recognizer: Recognizer) -> dict[str, Any]:
    """`parameters` are the encoder's. The head's arrays count towards the megabytes."""
    arrays = jax.tree.leaves((recognizer.variables, recognizer.heads[EMBEDDING]))
    return {
        "parameters": sum(a.size for a in jax.tree.leaves(recognizer.variables.get("params"))),
        "weights_mb": sum(array.nbytes for array in arrays) / 1e6,
    }


def speeds(recognizers: Sequence[Recognizer]) -> list[dict[str, float]]:
    """Of `predict` on arrays, once compiled. Models take turns, so that noise slows all alike."""
    crops = list(np.random.default_rng(0).integers(0, 256, (BATCH, SIDE, SIDE, 3), np.uint8))

    def seconds(recognizer: Recognizer, count: int) -> float:
        start = time.perf_counter()
        recognizer.predict(crops[:count])
        return time.perf_counter() - start

    def medians(count: int) -> list[float]:
        for recognizer in recognizers:
            seconds(recognizer, min(count, BATCH_SIZES[-1]))
        rounds: list[list[float]] = []
        while len(rounds) < ROUNDS and sum(map(sum, rounds)) <= ENOUGH_SECONDS * len(recognizers):
            rounds.append([seconds(recognizer, count) for recognizer in recognizers])
        return [statistics.median(own) for own in zip(*rounds, strict=True)]

    return [
        {"latency_ms": 1e3 * one, "images_a_second": BATCH / many}
        for one, many in zip(medians(1), medians(BATCH), strict=True)
    ]
