"""Side-by-side timing, and the files that hold results."""

import functools
import itertools
import json
import os
import platform
import statistics
import sys
import time
from collections.abc import Callable, Mapping
from importlib import metadata
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

RESULTS = Path(__file__).parent / "results"
SCAN_SHAPES = ((128, 64, 96), (128, 16, 192), (16, 784, 96))  # Batch, length and channels.


def scan_operands(batch: int, length: int, channels: int, state: int = 16) -> list[np.ndarray]:
    """u, delta, a, b, c and d, and a gradient for the output."""
    normal = functools.partial(np.random.default_rng(0).standard_normal, dtype=np.float32)
    u, delta, dy = normal((3, batch, length, channels))
    b, c = normal((2, batch, length, state))
    return [u, 0.1 * np.abs(delta), -np.exp(normal((channels, state))), b, c, normal(channels), dy]


def seconds_a_call(call: Callable[[], Any], wait: Callable[[Any], object]) -> float:
    """Of calls that queue on a device, over a tenth of a second or more."""
    for count in (4**power for power in itertools.count()):
        start = time.perf_counter()
        for _ in range(count):
            result = call()
        wait(result)
        if (seconds := time.perf_counter() - start) > 0.1:
            break
    return seconds / count


def median_seconds(jobs: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """Warms each job up, then runs them in turns, so that a noisy machine slows all alike."""
    times: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(rounds + 1):
        for name, job in jobs.items():
            time.sleep(0.05)  # The threads of the job before spin for a while.
            start = time.perf_counter()
            job()
            times[name].append(time.perf_counter() - start)
    return {name: statistics.median(seconds[1:]) for name, seconds in times.items()}


def save(
    name: str, rows: list[dict[str, Any]], packages: tuple[str, ...] = ("jax", "torch")
) -> None:
    machine = {"processor": platform.machine(), "cores": os.cpu_count()}
    versions = {package: metadata.version(package) for package in packages}
    RESULTS.mkdir(exist_ok=True)
    text = json.dumps({**machine, "versions": versions, "rows": rows}, indent=1)
    (RESULTS / f"{name}.json").write_text(text + "\n")


def import_timm() -> Any:
    """timm imports torchvision, which its models never use and which may not load here."""
    for part in ("", ".ops", ".ops.misc", ".transforms", ".transforms.functional", ".datasets"):
        sys.modules[f"torchvision{part}"] = mock.MagicMock(__spec__=None, FrozenBatchNorm2d=object)
    for part in ("transforms", "transforms_factory", "naflex_transforms"):
        sys.modules[f"timm.data.{part}"] = mock.MagicMock()
    import timm

    return timm


def noted(rows: list[dict[str, Any]], **row: Any) -> None:
    """Adds a row, with its numbers rounded, and shows it."""
    rows.append(
        {name: round(float(v), 5) if isinstance(v, float) else v for name, v in row.items()}
    )
    print(rows[-1], flush=True)
