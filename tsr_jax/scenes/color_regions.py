"""Regions of a sign's colour, size and shape: the candidates of the colour-based detectors."""

import cv2
import numpy as np

from tsr_jax.ops import boxes as box_ops
from tsr_jax.settings import fraction, positive, settings

_TURNS = np.arange(16) * np.pi / 8
DIRECTIONS = np.stack([np.sin(_TURNS), -np.cos(_TURNS)])  # Clockwise from straight up.
MIRRORED = -np.arange(16)
_OUTLINES = {  # In a box from -1 to 1, and how much larger a sign is than its face.
    "disc": (DIRECTIONS.T, 1.3),
    "triangle": (np.array([(0, -1), (1, 1), (-1, 1)]), 1.5),
    "give way": (np.array([(0, 1), (1, -1), (-1, -1)]), 1.5),
    "diamond": (np.array([(0, -1), (1, 0), (0, 1), (-1, 0)]), 1.75),
    "square": (np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]), 1.3),
    "dome": (DIRECTIONS.T[DIRECTIONS[1] < 0.1] * (1, 2) + (0, 1), 1.3),  # The top of "no entry".
}
DIAMOND, DOME = map(list(_OUTLINES).index, ("diamond", "dome"))
# A convex shape is known by how far it reaches in each direction.
REACHES = np.stack([(outline @ DIRECTIONS).max(0) for outline, _ in _OUTLINES.values()])
RIMS = np.array([rim for _, rim in _OUTLINES.values()])


@settings
class Config:
    # Thresholds on R, on B and on R + G, each over R + G + B.
    red: tuple[float, ...] = (0.30, 0.33, 0.36, 0.40, 0.45, 0.52)
    blue: tuple[float, ...] = (0.40, 0.46, 0.54)
    yellow: tuple[float, ...] = (0.75, 0.85)
    smallest: int = positive(12)  # Limits on a region's width and height, in pixels.
    largest: int = positive(5000)
    # Keeps only symmetric regions of a sign's shape, and puts rims around holes and diamonds.
    check_shape: bool = True
    tolerance: float = fraction(0.13)  # How far an outline may stray, in half sides.

    def __post_init__(self) -> None:
        thresholds = self.red + self.blue + self.yellow
        if not thresholds or not all(0 < threshold < 1 for threshold in thresholds):
            raise ValueError("red, blue and yellow must hold thresholds between 0 and 1")


def propose(config: Config, pixels: np.ndarray) -> np.ndarray:
    """Boxes, as [n, 4]."""
    red, green, blue = cv2.split(pixels)
    total = np.add(red, green, dtype=np.uint16)
    total += blue

    def regions(plane: np.ndarray, above: tuple[float, ...], below: list[float]) -> np.ndarray:
        shares = cv2.convertScaleAbs(cv2.divide(plane.astype(np.uint16), total, scale=255))
        cuts = [(t, cv2.THRESH_BINARY) for t in above] + [(t, cv2.THRESH_BINARY_INV) for t in below]
        masks = (cv2.threshold(shares, 255 * t, 1, side)[1] for t, side in cuts)
        return np.concatenate([np.empty((0, 4)), *(_regions(config, mask) for mask in masks)])

    planes = ((red, config.red, list[float]()), (blue, config.blue, [1 - t for t in config.yellow]))
    found = np.concatenate([regions(*plane) for plane in planes if plane[1] or plane[2]])
    return np.unique(box_ops.clipped(found, pixels).round(), axis=0)


def _joined(outlines: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """All the points, and where each outline starts."""
    lengths = np.array([len(outline) for outline in outlines])
    return np.concatenate(outlines)[:, 0], lengths.cumsum() - lengths


def _regions(config: Config, mask: np.ndarray) -> np.ndarray:
    every = cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
    every = [outline for outline in every if len(outline) > 2]  # Most are specks.
    if not every:
        return np.empty((0, 4))
    points, starts = _joined(every)
    boxes = np.hstack(
        [np.minimum.reduceat(points, starts), np.maximum.reduceat(points, starts) + 1]
    )
    width, height = box_ops.sides(boxes).T
    fits = np.maximum(width, height) <= config.largest
    if config.check_shape:  # A dome is half as high as its sign.
        fits &= (width >= config.smallest) & (width < 3.2 * height) & (height < 1.7 * width)
    else:
        fits &= np.minimum(width, height) >= config.smallest
    outlines, boxes = (
        [every[row] for row in np.flatnonzero(fits).tolist()],
        boxes[fits].astype(float),
    )
    is_hole = np.array([cv2.contourArea(outline, oriented=True) > 0 for outline in outlines], bool)
    if not config.check_shape or not outlines:
        return boxes[~is_hole]
    shapes, misfits = _nearest_shapes(outlines, boxes)
    is_wide = width[fits] > 1.7 * height[fits]
    is_sign = (misfits < config.tolerance) & (~is_wide | (shapes == DOME) & ~is_hole)
    boxes[is_wide, 3] = (boxes[:, 1] + width[fits])[is_wide]
    faces = box_ops.grown(boxes, RIMS[shapes, None])[is_sign & (is_hole | (shapes == DIAMOND))]
    return np.concatenate([boxes[is_sign & ~is_hole], faces])


def _nearest_shapes(outlines: list[np.ndarray], boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each hull, the likest shape, and how far it strays from that or from its own mirror."""
    points, starts = _joined([cv2.convexHull(outline) for outline in outlines])
    own = np.repeat(boxes, np.diff(starts, append=len(points)), axis=0)
    scaled = (points + 0.5 - box_ops.centres(own)) / np.maximum((box_ops.sides(own) - 1) / 2, 0.5)
    reaches = np.maximum.reduceat(np.einsum("pi,id->pd", scaled, DIRECTIONS), starts)
    misfits = np.abs(reaches[:, None] - REACHES).mean(2)
    asymmetry = np.abs(reaches - reaches[:, MIRRORED]).mean(1)
    return misfits.argmin(1), np.maximum(misfits.min(1), asymmetry)
