"""Files such as users have, for the sweep. The code was tuned on GTSRB's small PPMs and GTSDB."""

import os
import sys
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from tsr_jax import files
from tsr_jax.data import images

CROPS = (1, 300, 3000, 100_000)
CLASSES = 20
SCENES, PHOTOS, FRAMES = 200, 40, 150
FULL_HD, PHONE = (1920, 1080), (4032, 3024)


def _crops(sets: Path, folder: Path) -> None:
    """TT100K's crops as JPEG, each cut a little differently, in class folders."""
    rng = np.random.default_rng(0)
    classes = (list(each.iterdir()) for each in (sets / "tt100k_crops/train").iterdir())
    largest = sorted(classes, key=lambda paths: (-len(paths), paths[0].parent))[:CLASSES]
    pools = [[images.read(path) for path in sorted(paths)] for paths in largest]
    for index in range(max(CROPS)):
        turn, label = divmod(index, CLASSES)
        pixels, (top, left) = pools[label][turn % len(pools[label])], rng.integers(0, 3, 2)
        name = f"{largest[label][0].parent.name}/{index}.jpg"
        first, *others = (folder / f"crops{n}" / name for n in reversed(CROPS) if index < n)
        for path in (first, *others):
            path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels[top:, left:]).save(first, quality=int(rng.integers(70, 98)))
        for path in others:
            os.link(first, path)


def _scenes(sets: Path, folder: Path) -> None:
    paths = sorted(images.walk(sets / "gtsdb"))[-SCENES:]
    for name, count, size in (("scenes", SCENES, FULL_HD), ("photos", PHOTOS, PHONE)):
        (folder / name).mkdir()
        for index, path in enumerate(paths[:count]):
            Image.open(path).resize(size).save(folder / name / f"{index}.jpg", quality=90)
    video = cv2.VideoWriter(str(folder / "drive.mp4"), cv2.VideoWriter.fourcc(*"mp4v"), 25, FULL_HD)
    for frame in range(FRAMES):  # Zooms into one scene after another.
        scene, step = divmod(frame, 30)
        pixels = cv2.imread(paths[scene])
        video.write(cv2.resize(pixels[2 * step :, 3 * step :][: 800 - 4 * step], FULL_HD))
    video.release()


def make(sets: Path, folder: Path) -> None:
    if not folder.exists():
        with files.atomic(folder) as partial:
            partial.mkdir()
            _crops(sets, partial)
            _scenes(sets, partial)


if __name__ == "__main__":
    make(*map(Path, sys.argv[1:]))
