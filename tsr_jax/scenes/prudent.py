"""Follows a box into the next frame by prudent learning: Eq. 48 of the information sets paper.

The paper leaves the objective open. Ours is the correlation of a box's pixels with a template,
less a cost for each change of its shape, size and place.
"""

from collections.abc import Iterable, Iterator

import cv2
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from tsr_jax.data.preprocess import BLACK_LEVEL
from tsr_jax.features import information_sets
from tsr_jax.ops import boxes as box_ops
from tsr_jax.ops.resample import cut_boxes
from tsr_jax.ops.vectors import unit

TEMPLATE = 16
REACH = 3  # The side of the window that is searched, in sides of the box.
POPULATION, ITERATIONS = 49, 24
# With the paper's positive r1 and r2, contenders move away from the achiever, not towards it.
R1, R2 = (-6.0, 0.5), (-1.5, 1.5)


def _window(pixels: np.ndarray, box: np.ndarray, size: int) -> np.ndarray:
    """What lies in `box`, which may reach past the image, shrunk without aliasing."""
    fine = size * int(np.clip(box_ops.sides(box).max() // size + 1, 1, 4))
    steps = box_ops.sides(box) / fine
    matrix = np.column_stack([np.diag(steps), box[:2] + steps / 2 - 0.5])
    start = np.clip(np.floor(box[:2]) - 1, 0, np.subtract(pixels.shape[1::-1], 1)).astype(int)
    matrix[:, 2] -= start
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    near = pixels[
        start[1] : max(int(box[3]) + 2, start[1] + 1), start[0] : max(int(box[2]) + 2, start[0] + 1)
    ]
    cut = cv2.warpAffine(near, matrix, (fine, fine), flags=flags, borderMode=cv2.BORDER_REPLICATE)
    return cv2.resize(cut.astype(np.float32), (size, size), interpolation=cv2.INTER_AREA)


def template(pixels: np.ndarray, box: np.ndarray) -> np.ndarray:
    return _window(pixels, box, TEMPLATE)


def prudent_step(efforts: Array, outcomes: Array, r1: Array, r2: Array, psi: float = 1.0) -> Array:
    """Eq. 48, for [contenders, coordinates]. A membership is 1 for the highest outcome."""
    mu = jnp.exp(-jnp.square(outcomes - outcomes.max()) / 2)[:, None]
    achiever, last = (
        (efforts[row][None], mu[row][None]) for row in (outcomes.argmax(), outcomes.argmin())
    )
    behind = -information_sets.transform_divergence(efforts, mu, *achiever)
    ahead = information_sets.transform_divergence(efforts, mu, *last)
    return psi * efforts + r1 * behind + r2 * ahead


def _centred(views: Array) -> Array:
    """Unit vectors that stress the middle, as a box's corners show what is behind the sign."""
    taper = np.hanning(TEMPLATE + 12)[6:-6]
    weights = np.outer(taper, taper).astype(np.float32)[None, :, :, None]
    logs = jnp.log(views + BLACK_LEVEL)
    means = (logs * weights).sum((1, 2), keepdims=True) / weights.sum()
    return unit(((logs - means) * weights**0.5).reshape(len(views), -1))


@jax.jit
def _search(window: Array, wanted: Array) -> tuple[Array, Array]:
    """The best box, in shares of the window, and its correlation."""

    def correlations(boxes: Array) -> Array:
        return (_centred(cut_boxes(window[None], boxes, TEMPLATE)) * _centred(wanted[None])).sum(1)

    def outcomes(boxes: Array) -> Array:
        width, height = jnp.log(jnp.maximum(REACH * (boxes[:, 2:] - boxes[:, :2]), 1e-3)).T
        shift = jnp.square(REACH * ((boxes[:, 2:] + boxes[:, :2]) / 2 - 0.5)).sum(1)
        strain = jnp.square(width - height) + 0.01 * jnp.square(width + height) + 0.1 * shift
        return correlations(boxes) - strain

    def improve(state: tuple[Array, Array], key: Array) -> tuple[tuple[Array, Array], None]:
        boxes, scores = state
        draws = jax.random.uniform(key, (2, *boxes.shape))
        r1, r2 = (
            low + (high - low) * draw for (low, high), draw in zip((R1, R2), draws, strict=True)
        )
        # Around 1, a step hardly depends on where in the window the corner is.
        tried = prudent_step(boxes + 0.5, scores, r1, r2) - 0.5
        new = outcomes(tried)
        return (jnp.where((new > scores)[:, None], tried, boxes), jnp.maximum(new, scores)), None

    # The contenders start as the best of a grid of places, which is finest near the guess.
    shifts = (
        jnp.stack(jnp.meshgrid(*[jnp.linspace(-1, 1, 15) ** 3] * 2), -1).reshape(-1, 2)
        * 0.9
        / REACH
    )
    grid = 0.5 + jnp.concatenate([shifts - 0.5 / REACH, shifts + 0.5 / REACH], 1)
    scores, rows = lax.top_k(outcomes(grid), POPULATION)
    keys = jax.random.split(jax.random.key(0), ITERATIONS)
    (boxes, scores), _ = lax.scan(improve, (grid[rows], scores), keys)
    best = boxes[scores.argmax()]
    return best, correlations(best[None])[0]


def search(pixels: np.ndarray, wanted: np.ndarray, guess: np.ndarray) -> tuple[np.ndarray, float]:
    """The box within about a side of `guess` that is likest the template, and their correlation."""
    area = box_ops.grown(guess, REACH)
    shares, likeness = jax.device_get(_search(_window(pixels, area, REACH * TEMPLATE), wanted))
    return np.tile(area[:2], 2) + shares * np.tile(box_ops.sides(area), 2), float(likeness)


def follow(frames: Iterable[np.ndarray], box: Iterable[float]) -> Iterator[np.ndarray]:
    """A box for each RGB frame, given that of the first. No detector is needed."""
    current, motion, wanted = np.array(list(box), float), np.zeros(2), None
    for pixels in frames:
        if wanted is None:
            wanted = template(pixels, current)
        else:
            found, _ = search(pixels, wanted, current + np.tile(motion, 2))
            current, motion = found, box_ops.centres(found) - box_ops.centres(current)
        yield current
