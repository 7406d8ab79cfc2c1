"""Finds a detector's false alarms, and tells them from signs that the data leaves unlabelled."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
from sklearn import metrics

from tsr_jax.data import crops, strangers
from tsr_jax.data.builtin import invented
from tsr_jax.data.scenes import Decoded
from tsr_jax.ops import boxes as box_ops
from tsr_jax.recognizer import Recognizer

Find = Callable[[np.ndarray, float], tuple[np.ndarray, np.ndarray]]

FAINTEST, MOST_ALARMS = 0.05, 3000
EXAMPLES = 600  # Of each kind, that the judge compares with.


class Judge:
    """Takes a crop for a sign if the recogniser sees it as liker a sign than any clutter."""

    def __init__(
        self, recognizer: Recognizer, signs: Sequence[np.ndarray], places: Sequence[np.ndarray]
    ) -> None:
        """`signs` are real crops, and `places` crops of scenes at random."""
        rng = np.random.default_rng(0)
        donors = [recognizer.prepare(signs[row]) for row in rng.integers(len(signs), size=EXAMPLES)]
        made_up = [
            strangers.drawn_sign(rng, invented.sign(number), donor)
            for number, donor in enumerate(donors)
        ]
        clutter = [*places[:EXAMPLES], *(strangers.lamp(rng, 48) for _ in range(EXAMPLES))]
        self._embed = recognizer.embed
        self._signs, self._clutter = self._embed(donors + made_up), self._embed(clutter)

    def is_sign(self, images: Sequence[np.ndarray]) -> np.ndarray:
        vectors = self._embed(images)
        sign, clutter = (
            np.sort(metrics.pairwise_distances(vectors, known))[:, :3].mean(1)
            for known in (self._signs, self._clutter)
        )
        is_sign: np.ndarray = sign < clutter
        return is_sign


def mine(find: Find, judge: Judge, scenes: Iterable[Decoded]) -> np.ndarray:
    """Rows of a scene's index, whether the box may be a sign, and the box; strongest first."""
    rows = []
    for index, scene in enumerate(scenes):
        boxes, scores = find(scene.pixels, FAINTEST)
        boxes = box_ops.clipped(boxes, scene.pixels)
        is_alarm = (box_ops.iou(boxes, scene.boxes).max(1, initial=0) < 0.2) & (
            box_ops.sides(boxes).min(1) > 4
        )
        boxes, scores = boxes[is_alarm][:16], scores[is_alarm][:16]
        if len(boxes):
            verdicts = judge.is_sign(crops.around(scene.pixels, boxes))
            rows += np.column_stack([scores, np.full(len(boxes), index), verdicts, boxes]).tolist()
    return np.reshape(sorted(rows, reverse=True)[:MOST_ALARMS], (-1, 7))[:, 1:]
