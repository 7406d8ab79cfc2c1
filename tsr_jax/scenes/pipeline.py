"""A detector and a recogniser together: from a scene to named boxes."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from typing import Any, NamedTuple, TypeVar

import numpy as np

from tsr_jax import workers
from tsr_jax.config import module_of
from tsr_jax.data import catalog, crops
from tsr_jax.data.images import ImageLike, as_list, as_pixels, path_of
from tsr_jax.evaluation.calibration import sigmoid
from tsr_jax.ops import boxes as box_ops
from tsr_jax.ops.batching import as_here
from tsr_jax.recognizer import Prediction, Recognizer

# Fainter boxes than this are not worth naming, even for the tail of a precision curve.
FAINTEST = 0.02

T = TypeVar("T")
R = TypeVar("R")


def looking_ahead(look: Callable[[T], R], scenes: Iterable[T]) -> Iterator[Future[R]]:
    """While one scene is decoded or its boxes are named, the next is scanned."""
    return workers.ahead(as_here(look), scenes, depth=2)


class Detection(Prediction):
    box: list[int]  # Left, top, right and bottom, in pixels.


class Found(NamedTuple):
    boxes: np.ndarray
    signness: np.ndarray  # The detector's probability that the box is a sign.
    # [boxes, classes]: the probability that it is a sign, a known one, and this one.
    confidences: np.ndarray
    accepted: np.ndarray

    def take(self, which: np.ndarray) -> "Found":
        return Found(*(part[which] for part in self))


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Detector:
    """Images are RGB uint8 arrays of any size, or paths. One image stands for a list of one."""

    config: Any  # The `Config` of a module in `detectors`.
    params: dict[str, Any]
    seen: dict[str, np.ndarray]  # Digests of its "train" and "validation" scenes.
    recognizer: Recognizer

    def __repr__(self) -> str:
        return f"<Detector with a {repr(self.recognizer)[1:]}"

    def detect(self, images: ImageLike | Iterable[ImageLike]) -> list[Detection]:
        """A row for each sign, in the order of the images. `path` says which file it is from."""
        images = as_list(images)
        looks = looking_ahead(lambda image: self.look(as_pixels(image)), images)
        pairs = zip(map(path_of, images), looks, strict=True)
        return [row for path, found in pairs for row in self.rows(path, found.result())]

    def look(self, pixels: np.ndarray) -> Found:
        """The signs of one image."""
        return self.signs(self.candidates(pixels, self.config.threshold))

    def signs(self, found: Found) -> Found:
        return found.take(found.accepted | (found.signness >= self.config.unnamed_threshold))

    def candidates(self, pixels: np.ndarray, least: float = FAINTEST) -> Found:
        """Names all the boxes that the detector gives a probability of `least` or more."""
        config, recognizer = self.config, self.recognizer
        # Faint boxes shift the merged ones, so they always take part.
        boxes, signness = module_of(config).find(config, self.params, pixels, FAINTEST)
        boxes = box_ops.clipped(boxes, pixels).round()
        kept = (signness >= least) & (box_ops.sides(boxes).min(1) > 0)
        boxes, signness = boxes[kept], signness[kept]
        if not len(boxes):
            return Found(boxes, signness, np.empty((0, len(recognizer.classes))), kept[:0])
        scores = recognizer.scores(recognizer.embed(self.cut(pixels, boxes)))
        probabilities, leads = recognizer.judge(scores)
        is_known = sigmoid(leads / recognizer.calibration.temperature)
        accepted = recognizer.accepts(probabilities, leads) & (signness >= config.threshold)
        return Found(boxes, signness, probabilities * (signness * is_known)[:, None], accepted)

    def cut(self, pixels: np.ndarray, boxes: np.ndarray) -> list[np.ndarray]:
        """With as much around each box as the recogniser is used to."""
        return crops.around(pixels, boxes, catalog.context(self.recognizer.label_set))

    def rows(self, path: str | None, found: Found) -> list[Detection]:
        named = self.recognizer.rows([path] * len(found.boxes), found.confidences, found.accepted)
        boxes = found.boxes.astype(int).tolist()
        return [{**row, "box": box} for row, box in zip(named, boxes, strict=True)]
