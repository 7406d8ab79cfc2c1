"""Boxes on the host, as rows of left, top, right and bottom."""

import numpy as np


def sides(boxes: np.ndarray) -> np.ndarray:
    """Widths and heights."""
    return boxes[..., 2:] - boxes[..., :2]


def centres(boxes: np.ndarray) -> np.ndarray:
    return (boxes[..., 2:] + boxes[..., :2]) / 2


def sizes(boxes: np.ndarray) -> np.ndarray:
    """The side of a square of the same area."""
    return np.sqrt(sides(boxes).prod(-1))


def around(centre: np.ndarray, side: np.ndarray) -> np.ndarray:
    return np.concatenate([centre - side / 2, centre + side / 2], -1)


def grown(boxes: np.ndarray, factor: float | np.ndarray) -> np.ndarray:
    return around(centres(boxes), sides(boxes) * factor)


def clipped(boxes: np.ndarray, image: np.ndarray) -> np.ndarray:
    return boxes.clip(0, image.shape[1::-1] * 2)


def _shared_areas(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    starts = np.maximum(first[:, None, :2], second[None, :, :2])
    return (np.minimum(first[:, None, 2:], second[None, :, 2:]) - starts).clip(0).prod(2)


def iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Intersection over union, for each pair.

    >>> iou(np.array([[0, 0, 2, 2]]), np.array([[1, 0, 3, 2], [5, 5, 6, 6]])).round(2).tolist()
    [[0.33, 0.0]]
    """
    shared = _shared_areas(first, second)
    total = sides(first).prod(1)[:, None] + sides(second).prod(1)[None]
    return shared / np.maximum(total - shared, 1e-9)


def share_inside(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """For each pair, the share of the first box that lies in the second."""
    return _shared_areas(first, second) / np.maximum(sides(first).prod(1)[:, None], 1e-9)


def suppress(
    boxes: np.ndarray, scores: np.ndarray, overlap: float, merge: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Non-maximum suppression: the boxes and scores that are left, best first.

    With `merge`, a box moves to the mean of those that it suppresses, weighted by their scores,
    and also suppresses those that it nearly holds or that nearly hold it.
    """
    left, kept, best = np.argsort(-scores, kind="stable"), [], []
    while len(left):
        rivals, box = boxes[left], boxes[left[:1]]
        is_same = (iou(box, rivals)[0] > overlap) | (left == left[0])
        if merge:
            box = np.average(rivals[is_same], 0, scores[left[is_same]] ** 2)[None]
            is_same |= (
                np.maximum(share_inside(box, rivals)[0], share_inside(rivals, box)[:, 0]) > 0.7
            )
        kept.append(box)
        best.append(left[0])
        left = left[~is_same]
    return np.concatenate([boxes[:0], *kept]), scores[best]
