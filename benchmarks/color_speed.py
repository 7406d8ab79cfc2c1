"""The default colour detector beside the same steps written plainly with OpenCV and scikit.

python benchmarks/color_speed.py RUN PATH/TO/gtsdb

The plain form stops at boxes, as those libraries have no CNN. Ours is timed with and without names.
"""

import sys

import common
import cv2
import numpy as np
from color_accuracy import located_rates
from skimage.feature import hog
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import tsr_jax
from tsr_jax import allocator
from tsr_jax.data import crops, scenes, sources
from tsr_jax.evaluation.detection import Boxes
from tsr_jax.ops.boxes import iou
from tsr_jax.scenes import color_regions as shapes
from tsr_jax.scenes.detectors import color

TRAINED_ON, TIMED_ON = 150, 40


def candidates(config, pixels):
    total = np.maximum(pixels.sum(2, dtype=np.float32), 1)
    red, blue = pixels[..., 0] / total, pixels[..., 2] / total
    masks = [red > t for t in config.red] + [blue > t for t in config.blue]
    boxes = set()
    for mask in masks + [blue < 1 - t for t in config.yellow]:
        for outline in cv2.findContours(
            mask.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE
        )[0]:
            x, y, width, height = cv2.boundingRect(outline)
            if width < config.smallest or width > 3.2 * height or height > 1.7 * width:
                continue
            points = (outline[:, 0] - (x, y)) / (width - 1, max(height - 1, 1)) * 2 - 1
            reach = (points @ shapes.DIRECTIONS).max(0)
            misfits = np.abs(shapes.REACHES - reach).mean(1)
            shape, is_hole = misfits.argmin(), cv2.contourArea(outline, True) > 0
            if (
                max(misfits[shape], np.abs(reach - reach[shapes.MIRRORED]).mean())
                > config.tolerance
            ):
                continue
            if width > 1.7 * height:
                if shape != shapes.DOME or is_hole:
                    continue
                height = width
            if not is_hole:
                boxes.add((x, y, x + width, y + height))
            if is_hole or shape == shapes.DIAMOND:
                dx, dy = (round((shapes.RIMS[shape] - 1) * side / 2) for side in (width, height))
                boxes.add((x - dx, y - dy, x + width + dx, y + height + dy))
    return np.reshape(list(boxes), (-1, 4))


def features(pixels, boxes):
    rows = []
    for crop in crops.around(pixels, boxes):
        small = cv2.resize(crop, (32, 32), interpolation=cv2.INTER_AREA)
        shares = small / np.maximum(small.sum(2, keepdims=True), 1)
        colours = [np.histogram(shares[..., c], 15, (0, 1))[0] / 1024 for c in range(3)]
        grey = cv2.cvtColor(small, cv2.COLOR_RGB2GRAY)
        rows.append(np.concatenate([*colours, hog(grey, 9, (8, 8), (2, 2))]))
    return np.reshape(rows, (-1, 369))


def plain_detect(config, classifier, pixels):
    boxes = candidates(config.regions, pixels)
    if not len(boxes):
        return boxes
    margins = classifier.decision_function(features(pixels, boxes))
    sized = np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]]).tolist()
    return boxes[list(cv2.dnn.NMSBoxes(sized, margins.tolist(), 0, config.overlap))]


def main(run: str, gtsdb: str) -> None:
    allocator.keep_freed_memory()
    detector, dataset = tsr_jax.load_detector(run), sources.open_dataset(gtsdb)
    config, x, y = detector.config, [], []
    for scene in scenes.read(dataset, dataset.scenes["train"][:TRAINED_ON]):
        boxes = candidates(config.regions, scene.pixels)
        overlap = iou(boxes, scene.boxes).max(1, initial=0)
        kept = (overlap > color.POSITIVE) | (overlap < color.NEGATIVE) & (
            np.arange(len(boxes)) < 40
        )
        x.append(features(scene.pixels, boxes[kept]))
        y.append(overlap[kept] > color.POSITIVE)
    classifier = make_pipeline(StandardScaler(), SVC(C=5)).fit(np.concatenate(x), np.concatenate(y))

    test, found = list(scenes.read(dataset, dataset.scenes["test"][:TIMED_ON])), {}
    forms = {
        "plain": lambda pixels: plain_detect(config, classifier, pixels),
        "ours": lambda pixels: color.find(
            config, detector.params, pixels, config.unnamed_threshold
        )[0],
        "ours with names": lambda pixels: detector.look(pixels).boxes,
    }
    jobs = {n: lambda n=n: found.update({n: [forms[n](s.pixels) for s in test]}) for n in forms}
    seconds, rows = common.median_seconds(jobs, 2), []
    truth = [Boxes(scene.boxes, scene.labels.astype(int)) for scene in test]
    for name, own in seconds.items():
        support = len(
            classifier[-1].support_ if name == "plain" else detector.params["svm"]["owners"]
        )
        f1 = located_rates(found[name], truth)["f1"]
        common.noted(
            rows,
            form=name,
            frames_a_second=len(test) / own,
            ratio=seconds["plain"] / own,
            support_vectors=support,
            f1=f1,
        )
    common.save(
        "color_speed", rows, ("jax", "opencv-python-headless", "scikit-image", "scikit-learn")
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
