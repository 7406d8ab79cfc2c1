"""Times an epoch of Lyapunov's rule beside the paper's formula in NumPy, on GTSRB's pixels.

python benchmarks/lyapunov_speed.py PATH/TO/gtsrb
"""

import sys

import common
import jax
import numpy as np
from tsr_jax.configs import lyapunov_rbf

from tsr_jax.data import loading, sources
from tsr_jax.heads import rbf
from tsr_jax.ops import adaptive


def numpy_epoch(x: np.ndarray, targets: np.ndarray, kappa: float, beta: float) -> np.ndarray:
    weights = np.zeros((x.shape[1], targets.shape[1]), x.dtype)
    error = np.full(targets.shape[1], rbf.FIRST_ERROR, x.dtype)
    for sample, target in zip(x, targets, strict=True):
        before, energy = target - sample @ weights, sample @ sample
        change = (before - kappa * error) / (beta + energy)
        weights += np.outer(sample, change)
        error = before - energy * change
    return weights


def main(gtsrb: str) -> None:
    config = lyapunov_rbf.get_config("paper").head
    config.epochs = 1
    data = loading.read(sources.open_dataset(gtsrb), "train", 32, 0.0)
    data = data.take(np.random.default_rng(0).permutation(len(data)))
    grey = data.images[:].mean(3, dtype=np.float32).reshape(len(data), -1)
    params = rbf.fit(config, jax.random.key(0), grey, data.labels, 43)
    x, targets = rbf.hidden(params, grey)[:, :-1], jax.nn.one_hot(data.labels, 43)
    start = adaptive.State(jax.numpy.zeros((x.shape[1], 43)), jax.numpy.full(43, rbf.FIRST_ERROR))
    rule = config.kappa, config.beta
    arrays = np.asarray(x), np.asarray(targets)
    jobs = {
        "ours": lambda: np.asarray(adaptive.epoch(start, x, targets, *rule).weights),
        "numpy": lambda: numpy_epoch(*arrays, *rule),
    }
    seconds = common.median_seconds(jobs, rounds=7)
    exact = numpy_epoch(*(array.astype(np.float64) for array in arrays), *rule)
    row = {
        "shape": list(x.shape),
        "seconds": {name: round(value, 3) for name, value in seconds.items()},
        "ratio": round(seconds["numpy"] / seconds["ours"], 1),
        "largest_weight": float(np.abs(exact).max()),
        "difference_from_float64": float(np.abs(jobs["ours"]() - exact).max()),
    }
    print(row)
    common.save("lyapunov_speed", [row], ("jax", "numpy"))


if __name__ == "__main__":
    main(*sys.argv[1:])
