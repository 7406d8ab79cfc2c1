"""Precision, recall and average precision of boxes at IoU 0.5, by the rules of COCO."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tsr_jax.ops import boxes as box_ops

IOU = 0.5
RECALLS = np.linspace(0, 1, 101)
RESAMPLES = 1000


class Boxes(NamedTuple):
    boxes: np.ndarray
    keys: np.ndarray  # Of a class or a category. A true box with -1 is neither wanted nor wrong.
    scores: np.ndarray | None = None  # Of found boxes.


class Matches(NamedTuple):
    """Each found box, best first, and how many true boxes there are."""

    scenes: np.ndarray
    keys: np.ndarray
    is_right: np.ndarray
    wanted: np.ndarray  # [scenes, keys]

    def only(self, keys: Sequence[int]) -> "Matches":
        kept, wanted = np.isin(self.keys, keys), np.isin(np.arange(self.wanted.shape[1]), keys)
        return Matches(
            self.scenes[kept], self.keys[kept], self.is_right[kept], self.wanted * wanted
        )


def match(found: Sequence[Boxes], truth: Sequence[Boxes], num_keys: int) -> Matches:
    """In order of score, each box takes the free true box of its key that it overlaps most."""
    rows, wanted = [], np.zeros((len(truth), num_keys), int)
    for scene, ((boxes, keys, scores), true) in enumerate(zip(found, truth, strict=True)):
        assert scores is not None
        wanted[scene] = np.bincount(true.keys[true.keys >= 0], minlength=num_keys)
        overlaps = box_ops.iou(boxes, true.boxes) * (keys[:, None] == true.keys[None])
        ignored = box_ops.share_inside(boxes, true.boxes[true.keys < 0]).max(1, initial=0) >= IOU
        for row in np.argsort(-scores, kind="stable"):
            if is_right := overlaps[row].max(initial=0) >= IOU:
                overlaps[:, overlaps[row].argmax()] = 0
            if keys[row] >= 0 and (is_right or not ignored[row]):
                rows.append((scores[row], scene, keys[row], is_right))
    ranked = np.array(sorted(rows, key=lambda row: -row[0])).reshape(-1, 4).astype(int)
    return Matches(ranked[:, 1], ranked[:, 2], ranked[:, 3] > 0, wanted)


def rates(matches: Matches) -> dict[str, float]:
    """Over all keys together."""
    right, found, wanted = int(matches.is_right.sum()), len(matches.keys), int(matches.wanted.sum())
    return {
        "precision": right / max(found, 1),
        "recall": right / max(wanted, 1),
        "f1": 2 * right / max(found + wanted, 1),
    }


def mean_average_precision(matches: Matches, repeats: np.ndarray | None = None) -> float:
    """Over the keys that have a true box. Each scene counts `repeats` times."""
    if repeats is None:
        repeats = np.ones(len(matches.wanted), int)
    totals, precisions = repeats @ matches.wanted, []
    for key in np.flatnonzero(totals):
        own = matches.keys == key
        right = np.repeat(matches.is_right[own], repeats[matches.scenes[own]]).cumsum()
        best_after = np.maximum.accumulate((right / np.arange(1, len(right) + 1))[::-1])[::-1]
        reached = np.searchsorted(right / totals[key], RECALLS)
        precisions.append(np.append(best_after, 0)[reached].mean())
    return float(np.mean(precisions or 0))


def interval(matches: Matches) -> list[float]:
    """Of the mean average precision: 95%, by resampling scenes with a fixed seed."""
    count = len(matches.wanted)
    rng = np.random.default_rng(0)
    draws = (
        np.bincount(rng.integers(count, size=count), minlength=count) for _ in range(RESAMPLES)
    )
    values = [
        mean_average_precision(matches, draw) for draw in draws if (draw @ matches.wanted).any()
    ]
    return [float(end) for end in np.quantile(values or [0], (0.025, 0.975))]
