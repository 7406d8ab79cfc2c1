"""Five heads on one trained encoder, for several sets and protocols. Run it again to resume.

python benchmarks/twin_svm_accuracy.py PATH/TO/gtsrb PATH/TO/belgiumtsc FOLDER/FOR/RUNS
"""

import sys
from pathlib import Path

import common
import numpy as np
from tsr_jax.configs import vgg_twsvm

from tsr_jax import allocator, experiment, files, spreadsheet
from tsr_jax.data import sources, splits
from tsr_jax.heads import softmax, svm, twin_svm

KERNELS = ("gaussian", "wavelet")
FEW_STEPS, BELGIAN_STEPS = 400, 1000


def papers_protocol(gtsrb: str, table: Path) -> str:
    """100 test images a class from the training pool, so frames of one sign are on both sides."""
    samples = sources.open_dataset(gtsrb).splits["train"]
    labels = np.array([int(sample.label) for sample in samples])
    test = set(splits.at_most_per_class(labels, 100, seed=0).tolist())
    rows = [
        {
            "path": s.path,
            "label": s.label,
            "group": s.group,
            "split": "test" if i in test else "train",
        }
        for i, s in enumerate(samples)
    ]
    files.write_text(table, spreadsheet.to_csv(rows))
    return str(table)


def compare(name: str, source: str, runs: Path, steps: int = 0, per_class: int = 0) -> list[dict]:
    # A search would learn from far more labelled images than a few-image run is meant to have.
    search = {"c_search": (), "width_search": ()} if per_class else {}
    heads = {
        "softmax": softmax.Config(),
        **{f"svm {kernel}": svm.Config(kernel, **search) for kernel in KERNELS},
        **{f"twin svm {kernel}": twin_svm.Config(kernel, **search) for kernel in KERNELS},
    }
    rows = []
    for title, head in heads.items():
        config = vgg_twsvm.get_config()
        config.head, config.train.steps = head, steps
        config.data.source, config.data.train_per_class = source, per_class
        init = None if title == "softmax" else runs / name / "softmax"
        result = experiment.train_and_evaluate(config, runs / name / title, init)
        figures = {key: result[key] for key in ("count", "top1", "map", "converged")}
        rows.append({"data": name, "head": title, **figures})
        print(rows[-1], flush=True)
    return rows


def main(gtsrb: str, belgium: str, folder: str) -> None:
    allocator.keep_freed_memory()
    runs = Path(folder).resolve()
    runs.mkdir(parents=True, exist_ok=True)
    rows = compare("gtsrb", gtsrb, runs) + compare("belgiumtsc", belgium, runs, BELGIAN_STEPS)
    for count in (5, 10, 50):
        rows += compare(f"gtsrb, {count} a class", gtsrb, runs, FEW_STEPS, count)
    rows += compare("gtsrb, leaky", papers_protocol(gtsrb, runs / "leaky.csv"), runs)
    common.save("twin_svm_accuracy", rows, ("jax", "scikit-learn"))


if __name__ == "__main__":
    main(*sys.argv[1:])
