"""Decodes samples into crops. Worker processes import this, so it loads nothing heavy."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np

from tsr_jax.data import images
from tsr_jax.data.dataset import CONTEXT, Box
from tsr_jax.errors import UserError

# Of a crop before it is resized. A digest tells exact copies, in whatever format they are saved.
# The source is the digest of the file's whole image, which a scene's signs have in common.
FACTS = np.dtype([("digest", "<u8"), ("source", "<u8"), ("width", "<i4"), ("height", "<i4")])


def located(path: str, pixels: np.ndarray, box: Box) -> tuple[float, float, float, float]:
    """An annotation's box in pixels, or an error if it is not on this image."""
    height, width, _ = pixels.shape
    try:
        left, top, right, bottom, _ = box.in_pixels(width, height)
    except ValueError as error:
        raise UserError(f"cannot use {path}: {error}") from error
    if left >= width or top >= height or right <= 0 or bottom <= 0:
        raise UserError(f"cannot use {path}: the box {box[:4]} lies outside it")
    return left, top, right, bottom


def around(
    pixels: np.ndarray, boxes: Iterable[Sequence[float]] | np.ndarray, context: float = CONTEXT
) -> list[np.ndarray]:
    """Views of each box with its context, as far as the image goes."""
    height, width, _ = pixels.shape

    def span(low: float, high: float, limit: int) -> slice:
        extra = context * (high - low)
        start = round(min(max(low - extra, 0), limit - 1))
        return slice(start, round(min(max(high + extra, start + 1), limit)))

    return [pixels[span(box[1], box[3], height), span(box[0], box[2], width)] for box in boxes]


def cut(path: str, pixels: np.ndarray, box: Box | None, context: float) -> np.ndarray:
    if box is None:
        return pixels
    return np.ascontiguousarray(around(pixels, [located(path, pixels, box)], context)[0])


def digest(pixels: np.ndarray) -> int:
    hashed = hashlib.sha256(pixels.shape[1].to_bytes(4))
    hashed.update(pixels.data)
    return int.from_bytes(hashed.digest()[:8])


def decode(
    read: Callable[[str], np.ndarray],
    context: float,
    size: int,
    margin: float,
    target: Path,
    first_row: int,
    paths: Sequence[str],
    boxes: Sequence[Box | None],
) -> tuple[np.ndarray, list[str]]:
    """Writes resized crops into their rows of `target`, and gives their facts and any problems.

    The facts of a sample that cannot be read are zero. A scene is read once for all its signs.
    """
    resized, facts, problems = [], [], []
    last_path, whole, source = None, np.empty(0), 0
    for path, box in zip(paths, boxes, strict=True):
        try:
            if path != last_path:
                whole, last_path = read(path), path
                source = digest(whole)
            crop = cut(path, whole, box, context)
        except UserError as error:
            problems.append(str(error))
            resized.append(bytes(size * size * 3))
            facts.append((0, 0, 0, 0))
            continue
        height, width, _ = crop.shape
        resized.append(images.resize(crop, size, margin).tobytes())
        facts.append((digest(crop) if box else source, source, width, height))
    with target.open("r+b") as file:
        file.seek(first_row * size * size * 3)
        file.write(b"".join(resized))
    return np.array(facts, FACTS), problems
