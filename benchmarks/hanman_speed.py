"""The Hanman classifier beside the paper's all-pairs formula in NumPy, and on all of GTSRB.

python benchmarks/hanman_speed.py HANMAN_RUN PATH/TO/belgiumtsc PATH/TO/gtsrb
"""

import sys
import time

import common
import jax
import numpy as np

import tsr_jax
from tsr_jax import allocator
from tsr_jax.data import loading, sources, splits
from tsr_jax.heads import hanman
from tsr_jax.ops.batching import in_batches

TESTS = 128


def literal(config, train, labels, test) -> np.ndarray:
    """Eqs. 49 to 53 in float32, with all the pairs of a class at once."""
    span, s = np.ptp(train, axis=0), np.float32(config.s)
    classes = [train[labels == label] for label in range(labels.max() + 1)]
    pairs = [np.triu_indices(len(own), 1) for own in classes]
    least = np.empty((len(test), len(classes)))
    for row, x in enumerate(test):
        for label, (own, (i, k)) in enumerate(zip(classes, pairs, strict=True)):
            powers = s ** np.minimum(np.abs(own - x) / span, 1) - 1
            merged = np.log1p(powers[i] * powers[k] / (s - 1)) / np.log(s)
            least[row, label] = (
                (merged**config.beta * np.exp(-np.exp(-merged) * merged)).mean(1).min()
            )
    return least.argmin(1)


def ours(config, train, labels):
    params = hanman.fit(config, jax.random.key(0), train, labels, labels.max() + 1)
    return lambda test: in_batches(lambda x: hanman.scores(config, params, x), test).argmax(1)


def main(run: str, belgium: str, gtsrb: str) -> None:
    allocator.keep_freed_memory()
    model, rows = tsr_jax.load(run), []

    def vectors(source):
        size, margin = model.config.preprocess.size, model.config.preprocess.margin
        train, _, test = loading.load(sources.open_dataset(source), sources.Config(), size, margin)
        return (
            model.encode(train.images)["embedding"],
            train.labels,
            model.encode(test.images)["embedding"],
        )

    every, labels, test = vectors(belgium)
    quick, full = (ours(hanman.Config(shortlist=n), every, labels)(test) for n in (5, 0))
    common.noted(
        rows, data="shortlist against all", tests=len(test), same_labels=int((quick == full).sum())
    )
    test = test[np.random.default_rng(0).permutation(len(test))[:TESTS]]
    for size in (16, 48):
        kept, config = splits.at_most_per_class(labels, size, 0), hanman.Config(class_size=size)
        x, y, answers = every[kept], labels[kept], {}
        predict = ours(config, x, y)
        jobs = {
            "ours": lambda: answers.update(ours=predict(test)),  # noqa: B023
            "numpy": lambda: answers.update(numpy=literal(config, x, y, test)),  # noqa: B023
        }
        seconds = common.median_seconds(jobs, 1)
        same = int((answers["ours"] == answers["numpy"]).sum())
        common.noted(
            rows,
            class_size=size,
            samples=len(x),
            tests=TESTS,
            same_labels=same,
            **seconds,
            ratio=seconds["numpy"] / seconds["ours"],
        )

    every, labels, test = vectors(gtsrb)
    start = time.perf_counter()
    ours(hanman.Config(), every, labels)(test)
    common.noted(
        rows, data="gtsrb", samples=len(every), tests=len(test), seconds=time.perf_counter() - start
    )
    common.save("hanman_speed", rows, ("jax", "numpy"))


if __name__ == "__main__":
    main(*sys.argv[1:])
