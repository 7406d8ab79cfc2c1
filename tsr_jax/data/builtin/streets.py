"""Synthetic street scenes: a road between houses and trees, cars, and signs on poles."""

from collections.abc import Sequence

import cv2
import numpy as np

WIDTH, HEIGHT = 480, 288
WALLS = ((150, 75, 60), (205, 190, 160), (170, 170, 175), (190, 160, 90), (120, 100, 90))
PAINTS = ((170, 30, 35), (25, 70, 160), (225, 225, 225), (35, 35, 40), (220, 180, 30))
GREY = (125, 128, 130)


def _fill(image: np.ndarray, corners: Sequence[Sequence[float]], colour: Sequence[float]) -> None:
    """Corners are in shares of the sides. Two are those of a rectangle."""
    if len(corners) == 2:
        (left, top), (right, bottom) = corners
        corners = [(left, top), (right, top), (right, bottom), (left, bottom)]
    points = np.rint(np.multiply(corners, image.shape[1::-1])).astype(np.int32)
    cv2.fillPoly(image, [points], [float(value) for value in colour], cv2.LINE_AA)


def _house(rng: np.random.Generator, image: np.ndarray, x: float, horizon: float) -> None:
    width, top = rng.uniform(0.07, 0.16), horizon - rng.uniform(0.12, 0.35)
    _fill(image, [(x, top), (x + width, horizon + 0.02)], rng.choice(WALLS) * rng.uniform(0.7, 1.1))
    _fill(image, [(x, top), (x + width / 2, top - 0.07), (x + width, top)], (140, 60, 45))
    for left in np.arange(x + 0.012, x + width - 0.025, 0.032):
        for y in np.arange(top + 0.025, horizon - 0.04, 0.065):
            _fill(image, [(left, y), (left + 0.018, y + 0.035)], (55, 75, 115))


def _tree(rng: np.random.Generator, image: np.ndarray, x: float, horizon: float) -> None:
    _fill(image, [(x - 0.004, horizon - 0.1), (x + 0.004, horizon + 0.04)], (70, 50, 35))
    leaves = np.array([rng.uniform(40, 140), 115, 40])
    for spot in rng.normal((x, horizon - 0.14), (0.02, 0.04), (40, 2)) * image.shape[1::-1]:
        colour, radius = leaves * rng.uniform(0.5, 1.2), rng.uniform(0.01, 0.03) * len(image)
        cv2.circle(image, spot.astype(int).tolist(), round(radius), colour.tolist(), cv2.FILLED)


def _car(rng: np.random.Generator, image: np.ndarray, x: float, horizon: float) -> None:
    size, paint = rng.uniform(0.03, 0.07), rng.choice(PAINTS)
    parts = [((-1, 0), (1, 1.3), paint), ((-0.8, -0.9), (0.8, 0), paint)]
    parts += [((-0.65, -0.75), (0.65, -0.1), (50, 60, 75)), ((-0.9, 1.3), (0.9, 1.7), (20, 20, 20))]
    parts += [((side * 0.9, 0.2), (side * 0.5, 0.65), (225, 30, 25)) for side in (-1, 1)]
    for *corners, colour in parts:
        _fill(image, (np.array(corners) * size + (x, horizon + 2 * size)).tolist(), colour)


def backdrop(rng: np.random.Generator, width: int = WIDTH, height: int = HEIGHT) -> np.ndarray:
    sky = np.array([[(rng.uniform(90, 190), 170, 225)], [(240, 240, 245)]], np.uint8)
    image, horizon = cv2.resize(sky, (width, height)), rng.uniform(0.52, 0.62)
    _fill(image, [(0, horizon), (1, 1)], (rng.uniform(80, 130), 125, 70))
    _fill(image, [(0.48, horizon), (0.52, horizon), (1.05, 1), (-0.05, 1)], (85, 85, 90))
    for near in (0.05, 0.2, 0.55):
        ends = [
            (0.5 + side * 0.01 * y, horizon + y * (1 - horizon))
            for y, side in ((near, -1), (near, 1), (1.6 * near, 1), (1.6 * near, -1))
        ]
        _fill(image, ends, (230, 230, 225))
    for draw, count, (near, far) in (
        (_house, 7, (0.12, 0.55)),
        (_tree, 5, (0.1, 0.5)),
        (_car, 2, (0, 0.14)),
    ):
        for offset in rng.uniform(near, far, count) * rng.choice([-1, 1], count):
            draw(rng, image, 0.5 + offset - 0.08 * (draw is _house), horizon)
    return image


def paste(image: np.ndarray, layer: np.ndarray, box: Sequence[float]) -> None:
    """Lays RGBA with premultiplied alpha on `image`, so that what is opaque of it fills `box`."""
    x, y, width, height = cv2.boundingRect((layer[..., 3] > 127).astype(np.uint8))
    left, top, right, bottom = (round(edge) for edge in box)
    size = (max(right - left, 1), max(bottom - top, 1))
    fitted = cv2.resize(layer[y : y + height, x : x + width], size, interpolation=cv2.INTER_AREA)
    area = image[max(top, 0) : max(bottom, 0), max(left, 0) : max(right, 0)]
    shown = fitted[max(-top, 0) :, max(-left, 0) :][: area.shape[0], : area.shape[1]]
    if area.size and shown.size:
        behind = cv2.multiply(
            area, cv2.cvtColor(255 - shown[..., 3], cv2.COLOR_GRAY2RGB), scale=1 / 255
        )
        area[:] = cv2.add(behind, cv2.cvtColor(shown, cv2.COLOR_RGBA2RGB))


def put_up(image: np.ndarray, sign: np.ndarray, box: Sequence[float]) -> None:
    """Pastes a sign, on a pole."""
    middle, side = round((box[0] + box[2]) / 2), box[2] - box[0]
    foot = (middle, round(box[3] + 2.5 * side))
    cv2.line(image, (middle, round(box[3] - side / 2)), foot, GREY, round(side / 14) + 1)
    paste(image, sign, box)


def places(rng: np.random.Generator) -> np.ndarray:
    """The boxes of up to four signs, which do not overlap."""
    columns = rng.permutation(5)[: rng.integers(5)]
    sides = rng.integers(22, 64, len(columns))
    starts = np.column_stack(
        [columns * WIDTH // 5 + rng.integers(4, 28), rng.integers(20, 130, len(sides))]
    )
    return np.hstack([starts, starts + sides[:, None]])


def filmed(rng: np.random.Generator, image: np.ndarray) -> np.ndarray:
    """With a camera's exposure, cast, blur and noise."""
    light = rng.uniform(0.5, 1.1) * rng.uniform(0.94, 1.06, 3)
    blurred = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.3, 0.9)) * light.astype(np.float32)
    noisy: np.ndarray = blurred + 2 * rng.standard_normal((*image.shape[:2], 1), np.float32)
    return noisy.clip(0, 255).astype(np.uint8)
