"""Ways in which a camera or the weather spoils a crop, each at three strengths.

They work on crops of one size, whatever a model takes, so that all models meet the same images.
"""

from collections.abc import Callable

import cv2
import numpy as np

SIZE = 64
STRENGTHS = (1, 2, 3)


def _blur(rng: np.random.Generator, image: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(image, (0, 0), sigma)


def _low_light(rng: np.random.Generator, image: np.ndarray, gain: float) -> np.ndarray:
    """Fewer photons, whose count is noisy, and fewer grey levels."""
    photons = 4  # To a grey level.
    dimmed = image * gain
    return dimmed + np.sqrt(dimmed / photons) * rng.standard_normal(image.shape, np.float32)


def _occlusion(rng: np.random.Generator, image: np.ndarray, share: float) -> np.ndarray:
    """A square of one colour, with this share of the area, anywhere in the middle four fifths."""
    side, edge = round(SIZE * share**0.5), SIZE // 10
    top, left = rng.integers(edge, SIZE - edge - side + 1, 2)
    image[top : top + side, left : left + side] = image.mean() * rng.uniform(0.5, 1.5, 3)
    return image


def _low_resolution(rng: np.random.Generator, image: np.ndarray, side: float) -> np.ndarray:
    small = cv2.resize(image, (int(side),) * 2, interpolation=cv2.INTER_AREA)
    return cv2.resize(small, (SIZE, SIZE), interpolation=cv2.INTER_CUBIC)


def _noise(rng: np.random.Generator, image: np.ndarray, sigma: float) -> np.ndarray:
    return image + sigma * rng.standard_normal(image.shape, np.float32)


def _fog(rng: np.random.Generator, image: np.ndarray, share: float) -> np.ndarray:
    """Koschmieder's law, with a depth of fog that varies by a fifth across the image."""
    depth = cv2.resize(rng.uniform(0.8, 1.2, (3, 3)).astype(np.float32), (SIZE, SIZE))
    passes = (1 - share) ** depth[..., None]
    fogged: np.ndarray = image * passes + 200 * (1 - passes)
    return fogged


Change = Callable[[np.random.Generator, np.ndarray, float], np.ndarray]
CORRUPTIONS: dict[str, tuple[Change, tuple[float, float, float]]] = {
    "blur": (_blur, (1.0, 2.0, 3.0)),
    "low_light": (_low_light, (0.3, 0.1, 0.03)),
    "occlusion": (_occlusion, (0.03, 0.08, 0.16)),
    "low_resolution": (_low_resolution, (24, 16, 12)),
    "noise": (_noise, (8.0, 16.0, 32.0)),
    "fog": (_fog, (0.4, 0.7, 0.85)),
}


def corrupt(name: str, strength: int, image: np.ndarray, seed: int) -> np.ndarray:
    """Takes and gives uint8 RGB of `SIZE`. At strength 0 nothing changes."""
    if not strength:
        return image
    change, amounts = CORRUPTIONS[name]
    changed = change(np.random.default_rng(seed), image.astype(np.float32), amounts[strength - 1])
    return changed.round().clip(0, 255).astype(np.uint8)
