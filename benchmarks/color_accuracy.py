"""Tables 3 and 4 of the information sets paper, on GTSDB's test scenes. Run it again to resume.

python benchmarks/color_accuracy.py PATH/TO/gtsdb FOLDER/FOR/RUNS

The paper's three detectors share the default's recogniser, so that only the detector differs.
"""

import sys
from pathlib import Path

import common
import numpy as np
from tsr_jax.configs import color_detector

import tsr_jax
from tsr_jax import allocator, experiment
from tsr_jax.data import catalog, scenes, sources
from tsr_jax.evaluation import detection
from tsr_jax.evaluation.detection import Boxes

PAPERS = {"BCBD": "histogram", "CBDH": "hesitancy", "CBDMH": "mean_hesitancy"}
RED = [int(sign.label) for sign in catalog.GTSRB if sign.family in ("prohibitory", "danger")]


def located_rates(found: list[np.ndarray], truth: list[Boxes]) -> dict[str, float]:
    """Of unnamed boxes. One on a sign of another category is neither right nor wrong."""
    boxes = [Boxes(each, np.zeros(len(each), int), -np.arange(len(each))) for each in found]
    wanted = [Boxes(each.boxes, np.isin(each.keys, RED) - 1) for each in truth]
    return detection.rates(detection.match(boxes, wanted, 1))


def main(gtsdb: str, folder: str) -> None:
    allocator.keep_freed_memory()
    dataset, rows = sources.open_dataset(gtsdb), []
    for name in ("default", *PAPERS):
        config = color_detector.get_config()
        config.data.source = gtsdb
        if name in PAPERS:
            config.detector = color_detector.get_config("paper").detector
            config.detector.features = PAPERS[name]
        init = Path(folder, "default") if name in PAPERS else None
        overall = experiment.train_and_evaluate(config, Path(folder, name), init)
        detector, located, named, truth = tsr_jax.load_detector(Path(folder, name)), [], [], []
        labels = np.array([int(sign.label) for sign in detector.recognizer.classes])
        for scene in scenes.read(dataset, dataset.scenes["test"]):
            found = detector.look(scene.pixels)
            located.append(found.boxes[found.signness >= detector.config.unnamed_threshold])
            boxes, _, confidences, _ = found.take(found.accepted)
            named.append(Boxes(boxes, labels[confidences.argmax(1)], confidences.max(1)))
            truth.append(Boxes(scene.boxes, scene.labels.astype(int)))
        matches = detection.match(named, truth, len(catalog.GTSRB)).only(RED)
        common.noted(
            rows,
            detector=name,
            table=3,
            signs=int(matches.wanted.sum()),
            **located_rates(located, truth),
        )
        common.noted(rows, detector=name, table=4, **detection.rates(matches))
        common.noted(
            rows,
            detector=name,
            all_classes=True,
            **{k: overall[k] for k in ("f1", "map50", "category_map50")},
        )
    common.save("color_accuracy", rows, ("jax", "scikit-learn"))


if __name__ == "__main__":
    main(*sys.argv[1:])
