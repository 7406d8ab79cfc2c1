"""The shipped detector on GTSDB's test scenes, and on foreign signs pasted into them.

python benchmarks/detector_accuracy.py FOLDER/OF/SETS

The folder holds gtsdb, belgiumtsc and tt100k_crops.
"""

import sys

import common
import cv2
import numpy as np

import tsr_jax
from tsr_jax import allocator
from tsr_jax.data import catalog, images, scenes, sources
from tsr_jax.ops import boxes as box_ops
from tsr_jax.scenes import evaluating

PASTED_IN_EACH = 4  # Of each set.
SIDES = (20, 128)


def pasted(rng, scene, sets) -> tuple[np.ndarray, list[tuple[str, np.ndarray]]]:
    """Whole crops, at their own light, each in a cell of a grid that holds no labelled sign."""
    pixels, placed = scene.pixels.copy(), []
    corners = np.array([(x, y) for x in range(40, 1200, 160) for y in range(40, 600, 180)])
    cells = np.hstack([corners, corners + 160])
    free = iter(rng.permutation(corners[box_ops.iou(cells, scene.boxes).max(1, initial=0) == 0]))
    for name, dataset in sets.items():
        for row in rng.integers(len(dataset.splits["test"]), size=PASTED_IN_EACH):
            crop, (x, y) = images.read(dataset.splits["test"][row].path), next(free)
            grown = 1 + 2 * catalog.context(dataset.label_set)
            scale = np.exp(rng.uniform(*np.log(SIDES))) * grown / max(crop.shape)
            crop = cv2.resize(crop, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
            height, width, _ = crop.shape
            pixels[y : y + height, x : x + width] = crop
            placed.append((name, box_ops.grown(np.array([x, y, x + width, y + height]), 1 / grown)))
    return pixels, placed


def main(folder: str) -> None:
    allocator.keep_freed_memory()
    detector, gtsdb, rows = tsr_jax.load_detector(), sources.open_dataset(f"{folder}/gtsdb"), []
    summary, listed = evaluating.evaluate(detector, gtsdb)
    del summary["by_class"]
    common.noted(rows, **summary, unknown_rows=sum(not row["accepted"] for row in listed))
    sets = {
        name: sources.open_dataset(f"{folder}/{name}") for name in ("belgiumtsc", "tt100k_crops")
    }
    rng, hits = np.random.default_rng(0), {name: [] for name in sets}
    for scene in scenes.read(gtsdb, gtsdb.scenes["test"]):
        pixels, placed = pasted(rng, scene, sets)
        found = detector.look(pixels).boxes
        for name, box in placed:
            hits[name].append(box_ops.iou(box[None], found).max(initial=0) >= 0.5)
    for name, own in hits.items():
        common.noted(rows, pasted=name, count=len(own), found=np.mean(own))
    common.save("detector_accuracy", rows, ("jax",))


if __name__ == "__main__":
    main(*sys.argv[1:])
