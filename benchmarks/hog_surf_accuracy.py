"""The paper's Table 3, and the branched CNN without SURF. Run it again to resume.

python benchmarks/hog_surf_accuracy.py PATH/TO/gtsrb FOLDER/FOR/RUNS
"""

import sys
from pathlib import Path

import common
import jax

import tsr_jax
from tsr_jax import allocator, experiment
from tsr_jax.commands import config_files

BASIC = ("encoder.network=basic", "train.epochs=3")
ROWS = {
    "branched, HOG + SURF": ("hog_surf",),
    "branched, HOG": ("hog_surf", "encoder.features=hog"),
    "SVM, HOG": ("hog_surf:hog_svm",),
    "basic, HOG + SURF": ("hog_surf", *BASIC),
    "basic, HOG": ("hog_surf", *BASIC, "encoder.features=hog"),
    "basic, SURF": ("hog_surf", *BASIC, "encoder.features=surf"),
}


def main(gtsrb: str, runs: str) -> None:
    allocator.keep_freed_memory()
    rows = []
    for title, (name, *changes) in ROWS.items():
        overrides = [f"--config.{change}" for change in changes]
        config = config_files.overridden(config_files.load(name).config, overrides)
        config.data.source = gtsrb
        result = experiment.train_and_evaluate(config, Path(runs, title))
        model = tsr_jax.load(Path(runs, title))
        weights = jax.tree.leaves(
            (model.variables.get("params"), model.classifier and model.classifier[:2])
        )
        figures = {key: result[key] for key in ("count", "top1", "by_group")}
        rows.append({"model": title, "parameters": sum(w.size for w in weights), **figures})
        print(rows[-1], flush=True)
    common.save("hog_surf_accuracy", rows, ("jax",))


if __name__ == "__main__":
    main(*sys.argv[1:])
