"""Pictures of none of a set's classes: clutter, and invented signs. They are made on the host.

Each borrows from a real training image, its donor, so that light and colour do not give it away.
"""

import cv2
import numpy as np

from tsr_jax.data.builtin import invented

SOFTEST = 0.4  # The lowest resolution, as a share of the side.
LAMPS = ((1, 0.06, 0.03), (1.5, 0.3, 0.04), (1.5, 0.7, 0.08), (0.35, 1.2, 1), (1, 1, 1))
LOOSEST = 0.5  # The smallest share of a loose crop's side that the sign's own crop takes.


def _softened(rng: np.random.Generator, image: np.ndarray, side: int) -> np.ndarray:
    low = round(side * rng.uniform(SOFTEST, 1.3))
    small = cv2.resize(image, (low, low), interpolation=cv2.INTER_AREA)
    return cv2.resize(small, (side, side), interpolation=cv2.INTER_LINEAR)


def _as_pixels(image: np.ndarray) -> np.ndarray:
    return image.clip(0, 255).astype(np.uint8)


def clutter(rng: np.random.Generator, donor: np.ndarray, vivid: float = 0.1) -> np.ndarray:
    """Overlapping discs, boxes and poles. A share `vivid` have a sign's colours."""
    side, count = len(donor), rng.integers(0, 25)
    edge = np.concatenate([donor[0], donor[-1], donor[:, 0], donor[:, -1]])
    colours = edge[rng.integers(len(edge), size=count + 4)] * rng.lognormal(0, 0.4, (count + 4, 1))
    bright = np.array(invented.COLOURS)[rng.integers(5, size=count + 4)] * (donor.max() / 255)
    blend = rng.random((count + 4, 1)) * (rng.random((count + 4, 1)) < vivid)
    colours += blend * (bright - colours)
    image = cv2.resize(_as_pixels(colours[:4]).reshape(2, 2, 3), (side, side))
    places, reaches = rng.integers(side, size=(count, 4)), side * 0.4 ** rng.uniform(1, 4, count)
    for (x, y, x2, y2), reach, colour, kind in zip(
        places.tolist(), reaches, colours[4:].tolist(), rng.integers(3, size=count), strict=True
    ):
        if kind == 0:
            cv2.circle(image, (x, y), round(reach), colour, cv2.FILLED)
        elif kind == 1:
            cv2.rectangle(image, (x, y), (round(x + reach), y2), colour, cv2.FILLED)
        else:
            cv2.line(image, (x, y), (x2, y2), colour, round(reach / 3) + 1)
    grain = cv2.resize(rng.normal(1, rng.uniform(0, 0.5) ** 2, (side // 3,) * 2), (side, side))
    return _as_pixels(_softened(rng, image * grain[..., None].astype(np.float32), side))


def background(rng: np.random.Generator, donor: np.ndarray) -> np.ndarray:
    """Clutter, or a corner or side of the donor that is too small to tell its class."""
    side = len(donor)
    if rng.random() < 0.6:
        return clutter(rng, donor, vivid=rng.uniform(0, 0.7))
    short, long = rng.integers(side // 6, side // 3), rng.integers(side // 6, side * 2 // 3)
    return cv2.resize(np.rot90(donor, int(rng.integers(4)))[:short, :long], (side, side))


def lamp(rng: np.random.Generator, side: int) -> np.ndarray:
    """A traffic light or a tail light: as round and bright as a sign, but with nothing on it."""
    glow = np.array(LAMPS[rng.integers(len(LAMPS))]) * rng.lognormal(0, 0.25, 3)
    reach = rng.uniform(0.28, 0.42) * rng.lognormal(0, 0.12, (2, 1, 1))
    places = np.indices((side, side)) / side - rng.normal(0.5, 0.03, (2, 1, 1))
    radius = np.linalg.norm(places / reach, axis=0)[..., None]
    light = rng.lognormal(0.3, 0.8) * (1.3 - radius**2).clip(0) * (radius < 1) + 0.1 / (
        1 + radius**4
    )
    return _softened(rng, _as_pixels(rng.uniform(5, 60) + 255 * glow * light), side)


def _laid_on(
    rng: np.random.Generator, layer: np.ndarray, image: np.ndarray, scale: float
) -> np.ndarray:
    """`layer` is RGBA with premultiplied alpha, and `scale` its share of the image's side."""
    border = round(len(layer) * (1 / scale - 1) / 2)
    layer = _softened(
        rng,
        cv2.copyMakeBorder(layer, border, border, border, border, cv2.BORDER_CONSTANT),
        len(image),
    )
    return _as_pixels(layer[..., :3] + (1 - layer[..., 3:] / np.float32(255)) * image)


def drawn_sign(rng: np.random.Generator, sign: np.ndarray, donor: np.ndarray) -> np.ndarray:
    """A drawn sign in the donor's light or, now and then, as it is."""
    if rng.random() < 0.05:
        return _laid_on(rng, sign, np.full_like(donor, 255), 0.9)
    dark, light = np.sort(donor.reshape(-1, 3)[::7], axis=0)[[8, -8]].astype(np.float32)
    lit = np.zeros((4, 4), np.float32)
    lit[:, 3] = [*(dark + light * rng.uniform(0, 0.15)) / 255, 1]
    lit[range(3), range(3)] = (light - dark + 8) / 255
    return _laid_on(rng, cv2.transform(sign, lit), clutter(rng, donor), rng.uniform(0.75, 0.9))


def repainted_sign(
    rng: np.random.Generator, pictogram: np.ndarray, donor: np.ndarray
) -> np.ndarray:
    """The donor's plate, with an invented pictogram in place of its own."""
    side = len(donor)
    middle = donor[side // 3 : side * 3 // 4, side // 3 : side * 2 // 3].reshape(-1, 3)
    ranked = middle[np.argsort(middle.sum(1))].astype(np.float32)
    darkest, face, lightest = (ranked[round(len(ranked) * share)] for share in (0.04, 0.6, 0.96))
    if is_light := lightest.sum() - face.sum() < face.sum() - darkest.sum():
        face = ranked[round(len(ranked) * 0.8)]
    cover = cv2.circle(
        np.zeros((side, side), np.float32),
        (side // 2, side * 13 // 24),
        side * 2 // 9,
        1,
        cv2.FILLED,
    )
    blank = donor + cv2.blur(cover, (3, 3))[..., None] * (face - donor)
    lit = np.eye(4, dtype=np.float32) * [*face / 255, 1]
    lit[:3, 3] = (darkest if is_light else lightest) / 255 - face / 255 * (20 / 255)
    return _laid_on(rng, cv2.transform(pictogram, lit), blank, 0.85)


def loosened(rng: np.random.Generator, image: np.ndarray) -> np.ndarray:
    """The image as a looser, off-centre or oblong crop would show it, amid clutter or on white."""
    side = len(image)
    shares = rng.uniform(LOOSEST, 1, 2)
    shares[1] = shares[1] if rng.random() < 0.4 else shares[0]
    height, width = (side * shares).astype(int).tolist()
    top, left = ((side - np.array([height, width])) * rng.beta(3, 3, 2)).round().astype(int)
    around = clutter(rng, image) if rng.random() < 0.9 else np.full_like(image, image.max())
    inner = cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA).astype(np.float32)
    down, across = (
        (4 * np.hanning(length + 2)[1:-1] ** 0.5).clip(0, 1) for length in (height, width)
    )
    cover = np.outer(down, across)[..., None]
    area = around[top : top + height, left : left + width]
    area[:] = area + cover * (inner - area)
    return around
