"""Draws a design, and then a synthetic photograph of it."""

from collections.abc import Sequence

import cv2
import numpy as np

from tsr_jax.data.builtin.designs import PLATES, SLASH, Colour, Design, Plate, Stroke

SIDE = 96
_SUBPIXEL_BITS = 4


def _points(stroke: Stroke, scale: float, middle: float = 0, about: float = 0) -> np.ndarray:
    """Pixel positions of a stroke whose point (0, about) is put at (0, middle)."""
    points = (np.array(stroke) - (0, about)) * scale + (0, middle)
    return np.rint((points * 0.47 + 0.5) * SIDE * 2**_SUBPIXEL_BITS).astype(np.int32)


def _draw_lines(
    image: np.ndarray, lines: Sequence[np.ndarray], colour: Colour, width: float
) -> None:
    cv2.polylines(image, lines, False, (*colour, 255), round(width), cv2.LINE_AA, _SUBPIXEL_BITS)


def _draw_text(image: np.ndarray, text: str, colour: Colour, scale: float) -> None:
    sheet = np.zeros((SIDE * 2, SIDE * 4), np.uint8)
    cv2.putText(sheet, text, (8, SIDE), cv2.FONT_HERSHEY_SIMPLEX, 2, (255,), 6, cv2.LINE_AA)
    left, top, width, height = cv2.boundingRect(sheet)
    half_height = round(SIDE * scale * (0.4 if len(text) < 4 else 0.25))
    half_width = min(round(SIDE * scale * 0.58), half_height * width // height)
    ink(image, sheet[top : top + height, left : left + width], colour, half_width, half_height)


def ink(
    image: np.ndarray, letters: np.ndarray, colour: Colour, half_width: int, half_height: int
) -> None:
    """Paints a mask in the middle of a sign."""
    cover = cv2.resize(letters, (2 * half_width, 2 * half_height), interpolation=cv2.INTER_AREA)
    centre = SIDE // 2
    area = image[
        centre - half_height : centre + half_height, centre - half_width : centre + half_width
    ]
    area[:] = area + cover[..., None] / 255 * (np.array([*colour, 255]) - area)


def draw(design: Design, plate: Plate | None = None) -> np.ndarray:
    """The clean sign, as RGBA with premultiplied alpha."""
    plate, image = plate or PLATES[design.plate], np.zeros((SIDE, SIDE, 4), np.uint8)
    for scale, colour in ((1, plate.rim), (plate.face_scale, plate.face)) if plate.outline else ():
        outline = _points(plate.outline, scale, plate.middle, plate.middle)
        cv2.fillPoly(image, [outline], (*colour, 255), cv2.LINE_AA, _SUBPIXEL_BITS)
    strokes = [_points(stroke, plate.ink_scale, plate.middle) for stroke in design.strokes]
    _draw_lines(image, strokes, plate.ink, SIDE * plate.ink_scale * 0.14)
    if design.text:
        _draw_text(image, design.text, plate.ink, plate.ink_scale)
    if design.slash:
        _draw_lines(image, [_points(SLASH, 0.6)], design.slash, SIDE * 0.05)
    return image


def _clutter(rng: np.random.Generator) -> np.ndarray:
    blotches = rng.integers(20, 220, (4, 4, 1)) + rng.integers(-20, 35, (4, 4, 3))
    image = cv2.resize(blotches.astype(np.uint8), (SIDE, SIDE), interpolation=cv2.INTER_CUBIC)
    for _ in range(rng.integers(2, 8)):
        start, end = rng.integers(0, SIDE, (2, 2)).tolist()
        cv2.line(image, start, end, rng.integers(0, 200, 3).tolist(), int(rng.integers(1, 9)))
    return image


def photograph(sign: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """An RGB crop of 28 to 64 pixels, with perspective, clutter, occlusion, light and blur."""
    corners = np.array([(0, 0), (SIDE, 0), (SIDE, SIDE), (0, SIDE)], np.float32)
    seen = (corners - SIDE / 2) * rng.uniform(0.75, 0.98) + SIDE / 2
    seen += rng.uniform(-0.07, 0.07, (4, 2)) * SIDE
    warped = cv2.warpPerspective(sign, cv2.getPerspectiveTransform(corners, seen), (SIDE, SIDE))
    layer = warped.astype(np.float32)
    image = layer[..., :3] + (1 - layer[..., 3:] / 255) * _clutter(rng)
    if rng.random() < 0.25:
        centre, axes = rng.integers(10, SIDE - 10, 2).tolist(), rng.integers(3, 13, 2).tolist()
        colour = rng.integers(0, 140, 3).tolist()
        cv2.ellipse(image, centre, axes, rng.uniform(0, 180), 0, 360, colour, cv2.FILLED)

    light = rng.uniform(0.3, 1.2) * rng.uniform(0.7, 1.1, (2, 2, 1)) * rng.uniform(0.9, 1.1, 3)
    image *= cv2.resize(light.astype(np.float32), (SIDE, SIDE))
    image = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.3, 1.8))
    side = int(rng.integers(28, 65))
    image = cv2.resize(image, (side, side), interpolation=cv2.INTER_AREA)
    noisy: np.ndarray = image + rng.normal(0, rng.uniform(0, 4), image.shape)
    return noisy.clip(0, 255).astype(np.uint8)
