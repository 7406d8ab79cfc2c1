"""Training patches for the learned detector: excerpts of scenes, with more signs pasted in."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from tsr_jax.data import strangers
from tsr_jax.data.builtin import invented, streets
from tsr_jax.ops import boxes as box_ops
from tsr_jax.scenes import pyramid, sign_net

PATCH, EXCERPT = 96, 160
MOST_BOXES = 10
SIZE = 30  # Of a sign in its excerpt.
MIDDLE = slice(60, 100)  # Of an excerpt: as much as the crop of such a sign.
INVENTED = 1500


class Excerpt(NamedTuple):
    pixels: np.ndarray
    scene: int
    start: np.ndarray  # Of its corner, in the scene's pixels.
    scale: float


class Cutout(NamedTuple):
    pixels: np.ndarray
    share: float  # Of the side, that the sign takes.


def excerpt(levels: Sequence[np.ndarray], scene: int, centre: np.ndarray, size: float) -> Excerpt:
    """Around `centre`, at the scale at which something of `size` is a typical sign."""
    scale = min(SIZE / size, 1.0)
    level = min(int(-np.log2(scale)), len(levels) - 1)
    start, zoom = np.round(centre - EXCERPT / 2 / scale), scale * 2**level
    matrix = np.column_stack([np.eye(2) * zoom, -start * scale + (zoom - 1) / 2])
    pixels = cv2.warpAffine(levels[level], matrix, (EXCERPT,) * 2, borderMode=cv2.BORDER_REPLICATE)
    return Excerpt(pixels, scene, start, scale)


def excerpts(pixels: np.ndarray, scene: int, boxes: np.ndarray) -> list[Excerpt]:
    levels = pyramid.levels(pixels)
    places = zip(box_ops.centres(boxes), box_ops.sizes(boxes), strict=True)
    return [excerpt(levels, scene, centre, size) for centre, size in places]


def anywhere(rng: np.random.Generator, pixels: np.ndarray, count: int) -> np.ndarray:
    """Boxes at random places and of any size, small ones most often."""
    sizes = np.minimum(SIZE * 2 ** (rng.exponential(1.2, (count, 1)) - 0.7), min(pixels.shape[:2]))
    return box_ops.around(rng.uniform(0.04, 0.96, (count, 2)) * pixels.shape[1::-1], sizes)


class Patches:
    """`signs` are excerpts at labelled signs, `places` anywhere, and `alarms` at false alarms."""

    def __init__(self, cutouts: Sequence[Cutout], invented_share: float) -> None:
        self.signs: list[Excerpt] = []
        self.places: list[Excerpt] = []
        self.alarms: list[Excerpt] = []
        self.labelled: list[np.ndarray] = []  # The boxes of each scene.
        self.doubtful: list[np.ndarray] = []  # Those that are taught neither way.
        self._cutouts, self._invented_share = cutouts, invented_share

    def draw(self, seed: int, count: int, step: int, share: slice) -> dict[str, np.ndarray]:
        """Some rows of a step's batch of `count`."""
        rngs = (np.random.default_rng([seed, step, row]) for row in range(count)[share])
        pixels, boxes, roles = zip(*map(self._draw_one, rngs), strict=True)
        return {"pixels": np.stack(pixels), "boxes": np.stack(boxes), "roles": np.stack(roles)}

    def _draw_one(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        kinds = (self.signs, self.places, self.alarms or self.places)
        own = kinds[np.searchsorted((0.3, 0.6), rng.random())]
        pixels, boxes, roles = self._view(rng, own[rng.integers(len(own))])
        middle = np.array([[0.35, 0.35, 0.65, 0.65]]) * PATCH * (own is self.alarms)
        for _ in range(rng.integers(4)):
            box = _free_place(rng, np.concatenate([boxes, middle]))
            if box is not None and self._paste(rng, pixels, box):
                boxes, roles = np.concatenate([box[None], boxes]), np.append(sign_net.SIGN, roles)
        if rng.random() < 0.5:
            pixels = cv2.GaussianBlur(
                pixels, (5, 5), rng.uniform(0.2, 0.9), sigmaY=rng.uniform(0.2, 0.9)
            )
        is_cut = box_ops.share_inside(boxes, np.array([[0, 0, PATCH, PATCH]]))[:, 0] <= 0.75
        roles[is_cut & (roles == sign_net.SIGN)] = sign_net.CUT
        if len(boxes) > MOST_BOXES:  # Those that have no room become one doubtful area.
            rest = boxes[MOST_BOXES - 1 :]
            rest[0], roles[MOST_BOXES - 1] = (*rest.min(0)[:2], *rest.max(0)[2:]), sign_net.DOUBTFUL
        padded, flags = np.zeros((MOST_BOXES, 4), np.float32), np.zeros(MOST_BOXES, np.int32)
        padded[: len(boxes)], flags[: len(boxes)] = boxes[:MOST_BOXES], roles[:MOST_BOXES]
        return pixels, padded, flags

    def _view(
        self, rng: np.random.Generator, source: Excerpt
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        zoom = np.exp(rng.uniform(-0.6, 0.4) + rng.uniform(-0.1, 0.1, 2)) * (rng.choice([-1, 1]), 1)
        shift = PATCH / 2 + rng.uniform(-24, 24, 2) * rng.random() - zoom * EXCERPT / 2
        matrix = np.column_stack([np.diag(zoom), shift + (zoom - 1) / 2])
        pixels = cv2.warpAffine(
            source.pixels, matrix, (PATCH,) * 2, borderMode=cv2.BORDER_REPLICATE
        )
        labelled = self.labelled[source.scene]
        corners = np.concatenate([labelled, self.doubtful[source.scene]]).reshape(-1, 2, 2)
        corners = (corners - source.start) * source.scale
        roles = np.where(
            (np.abs(corners / EXCERPT - 0.5) < 0.52).all((1, 2)), sign_net.SIGN, sign_net.CUT
        )
        roles[len(labelled) :] = sign_net.DOUBTFUL
        boxes = np.sort(corners * zoom + shift, axis=1).reshape(-1, 4)
        shows = (boxes[:, :2] < PATCH).all(1) & (boxes[:, 2:] > 0).all(1)
        return pixels, boxes[shows], roles[shows]

    def _paste(self, rng: np.random.Generator, pixels: np.ndarray, box: np.ndarray) -> bool:
        """Pastes a sign or, so that a seam does not give signs away, a lamp or some scenery."""
        white = np.clip((pixels[::8, ::8].mean() + 15) * rng.lognormal(0.1, 0.55), 20, 290)
        kind = rng.random()
        if kind < self._invented_share:
            lit = np.diag([*rng.lognormal(0, 0.08, 3) * white / 255, 1.0])
            lit[:3, 3] = rng.uniform(0, 0.25) * white / 255
            layer = cv2.transform(_invented(int(rng.integers(INVENTED))), lit)
            (streets.put_up if rng.random() < 0.5 else streets.paste)(pixels, layer, box.tolist())
            return True
        if is_sign := kind < 0.85:
            piece, share = self._cutouts[int(rng.integers(len(self._cutouts)))]
            if rng.random() < 0.25:  # Other countries have these shapes in other colours.
                piece = piece[:: rng.choice([-1, 1]), :, rng.integers(3, size=3)]
        elif kind > 0.93:
            piece, share = strangers.lamp(rng, 32), 0.7
        else:
            other = self.places[rng.integers(len(self.places))]
            if self._shows_sign(other):
                return False
            piece, share = other.pixels[MIDDLE, MIDDLE], 0.8
        gain = white / max(float(piece[::4, ::4].max()), 8) if rng.random() < 0.6 else 1.0
        lit = cv2.cvtColor(cv2.convertScaleAbs(piece, alpha=gain), cv2.COLOR_RGB2RGBA)
        layer = cv2.multiply(lit, _feathered(len(lit)), scale=1 / 255)
        streets.paste(pixels, layer, box_ops.grown(box, 1 / share).tolist())
        return is_sign

    def _shows_sign(self, source: Excerpt) -> bool:
        boxes = np.concatenate([self.labelled[source.scene], self.doubtful[source.scene]])
        own = np.tile(source.start, 2) + np.repeat([MIDDLE.start, MIDDLE.stop], 2) / source.scale
        return bool(box_ops.iou(boxes, own[None]).any())


@functools.cache
def _invented(number: int) -> np.ndarray:
    """A little askew, and at half size."""
    sign = invented.sign(number)
    middle, angle = len(sign) / 2, np.random.default_rng(number).normal(0, 4)
    turned = cv2.warpAffine(
        sign, cv2.getRotationMatrix2D((middle, middle), angle, 0.95), sign.shape[:2]
    )
    return cv2.resize(turned, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


@functools.cache
def _feathered(side: int) -> np.ndarray:
    """Opaque RGBA, with an edge that is half so."""
    return cv2.resize(
        np.pad(np.full((16, 16, 4), 255, np.uint8), ((1, 1), (1, 1), (0, 0)), constant_values=128),
        (side, side),
    )


def _free_place(rng: np.random.Generator, taken: np.ndarray) -> np.ndarray | None:
    """Some are too large to be wanted, and teach that a part of a sign is none."""
    low, high = sign_net.WANTED if rng.random() < 0.93 else (sign_net.ALLOWED[1], 1.3 * PATCH)
    size = np.exp(rng.uniform(np.log(low), np.log(high)))
    sides = size * np.exp(
        np.array([-1, 1]) * rng.normal(0.02, 0.06 if rng.random() < 0.75 else 0.17)
    )
    boxes = box_ops.around(rng.uniform(0.1, 0.9, (6, 2)) * PATCH, sides).round()
    is_free = box_ops.iou(box_ops.grown(boxes, 1.1), taken).max(1, initial=0) == 0
    return boxes[is_free.argmax()] if is_free.any() else None
