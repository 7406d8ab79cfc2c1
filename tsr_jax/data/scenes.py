"""Whole scenes: which split each is in, and their pixels and boxes."""

import functools
import hashlib
import itertools
import zlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tsr_jax import workers
from tsr_jax.data import crops, sources
from tsr_jax.data.dataset import SPLITS, Dataset, Scene
from tsr_jax.data.loading import Splits
from tsr_jax.errors import UserError
from tsr_jax.progress import Progress, silent


class Decoded(NamedTuple):
    path: str
    pixels: np.ndarray
    boxes: np.ndarray  # [n, 4], in pixels.
    labels: np.ndarray  # Empty for a sign that is of none of the set's classes, or a crowd.
    digest: int


def require(dataset: Dataset) -> None:
    if not dataset.scenes:
        raise UserError(
            f"a detector needs scenes with boxes, and {dataset.name} has cropped signs: "
            "use GTSDB, or a COCO, YOLO or VOC set"
        )


def arrange(dataset: Dataset, config: sources.Config, data: Splits) -> dict[str, list[Scene]]:
    """A scene is in the split that its crops are in. One that gives none is drawn by the seed.

    A scene whose crops were left out, as a copy of a test scene, is in no split.
    """
    homes = {sample.path: name for name in SPLITS for sample in getattr(data, name).samples}
    is_chosen = sources.chosen_classes(dataset, config)
    chosen = {sign.label for sign in itertools.compress(dataset.classes, is_chosen)}
    shares = {"test": config.test_fraction, "validation": config.validation_fraction}
    splits: dict[str, list[Scene]] = {name: [] for name in SPLITS}
    for published, scenes in dataset.scenes.items():
        for index, scene in enumerate(scenes):
            home = homes.get(scene.path)
            if not chosen.intersection(sign.label for sign in scene.signs):
                home, draw = published, zlib.crc32(f"{config.split_seed} {index}".encode()) / 2**32
                for name, share in shares.items():
                    if home == "train" and name not in dataset.scenes:
                        home, draw = name if draw < share else home, (draw - share) / (1 - share)
            if home:
                splits[home].append(scene)
    return splits


def _decode(dataset: Dataset, scene: Scene) -> Decoded:
    pixels = dataset.read(scene.path)
    boxes = [crops.located(scene.path, pixels, sign.box) for sign in scene.signs if sign.box]
    labels = np.array([sign.label for sign in scene.signs], object)
    return Decoded(
        scene.path, pixels, np.reshape(boxes, (-1, 4)).astype(float), labels, crops.digest(pixels)
    )


def read(
    dataset: Dataset, scenes: Sequence[Scene], progress: Progress = silent
) -> Iterator[Decoded]:
    """Decodes the next few while the caller works on one."""
    decoded = workers.ahead(functools.partial(_decode, dataset), scenes, depth=3)
    for future in progress(decoded, total=len(scenes), unit="scene"):
        yield future.result()


def survey(
    dataset: Dataset, splits: dict[str, list[Scene]], progress: Progress = silent
) -> tuple[dict[str, list[Scene]], dict[str, np.ndarray], str]:
    """Reads every scene. Gives those to learn from, their digests, and a fingerprint of all.

    A copy of a scene of a later split is left out. Only one without signs can still be there.
    """
    kept, digests, later, fingerprint = {}, {}, set[int](), hashlib.sha256()
    for name in reversed(SPLITS):
        own = []
        for scene, decoded in zip(splits[name], read(dataset, splits[name], progress), strict=True):
            own += [(scene, decoded.digest)] * (decoded.digest not in later)
            fingerprint.update(repr((name, decoded.digest, decoded.boxes.tolist())).encode())
        later.update(digest for _, digest in own)
        if name != "test":
            kept[name] = [scene for scene, _ in own]
            digests[name] = np.array([digest for _, digest in own], np.uint64)
    return kept, digests, fingerprint.hexdigest()
