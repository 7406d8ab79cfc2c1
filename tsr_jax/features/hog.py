"""Histograms of oriented gradients (Dalal and Triggs), as OpenCV 4 computes them."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float, Shaped

from tsr_jax.ops.forms import looped_on_cpu

BINS = 9
CLIP = 0.2
TINY = 1e-18  # Keeps gradients finite on flat ground.
CPU_CHUNK = 256  # So many images' votes stay in a CPU's cache.

# arctan(t) / t as a polynomial in t squared: the approximation that OpenCV's angles have.
_ARCTAN = (-0.04432655, 0.15557865, -0.32580840, 0.99978784)


@functools.partial(jax.jit, static_argnames="cell")
def describe(images: Shaped[Array, "n h w"], cell: int = 4) -> Float[Array, "n features"]:
    """Takes grey values from 0 to 255. Blocks are 2x2 cells, and a cell apart.

    The order is OpenCV's: block column, block row, cell column, cell row, bin.

    >>> describe(jnp.zeros((5, 32, 32), jnp.uint8)).shape
    (5, 1764)
    """
    if images.ndim != 3 or any(side % cell or side < 2 * cell for side in images.shape[1:]):
        raise ValueError(f"expected [n, h, w] with sides of two or more cells, not {images.shape}")
    together = functools.partial(_describe, cell)

    def in_chunks(images: Array) -> Array:
        def write(index: Array, result: Array) -> Array:  # The last chunk overlaps the one before.
            chunk = lax.dynamic_slice_in_dim(images, index * CPU_CHUNK, CPU_CHUNK)
            return lax.dynamic_update_slice_in_dim(result, together(chunk), index * CPU_CHUNK, 0)

        empty = lax.empty(jax.eval_shape(together, images).shape, jnp.float32)
        return lax.fori_loop(0, -(-len(images) // CPU_CHUNK), write, empty)

    if len(images) <= CPU_CHUNK:
        return together(images)
    return looped_on_cpu(images, in_chunks, together)


def _cell_weights(side: int, cell: int) -> np.ndarray:
    """[block and cell, pixel]: a Gaussian over the block, times the pixel's share in the cell."""
    pixel = np.arange(2 * cell)
    gaussian = np.exp(-0.5 * np.square((pixel - cell) / (cell / 2)))
    shares = np.maximum(0, 1 - np.abs((pixel + 0.5) / cell - 0.5 - np.arange(2)[:, None]))
    weights = np.zeros((side // cell - 1, 2, side), np.float32)
    for block, own in enumerate(weights):
        own[:, block * cell : (block + 2) * cell] = gaussian * shares
    return weights.reshape(-1, side)


def _direction(dx: Array, dy: Array) -> Array:
    """The angle without its sign, from 0 to pi."""
    across, along = jnp.abs(dy), jnp.abs(dx)
    ratio = jnp.minimum(across, along) / (jnp.maximum(across, along) + TINY)
    squared, (c7, c5, c3, c1) = ratio * ratio, _ARCTAN
    angle = ratio * (((c7 * squared + c5) * squared + c3) * squared + c1)
    angle = jnp.where(across > along, np.pi / 2 - angle, angle)
    return jnp.where(dx * dy < 0, np.pi - angle, angle)


def _difference(side: int) -> np.ndarray:
    """Central differences. The border is mirrored, which leaves no gradient across it."""
    matrix = np.eye(side, k=1, dtype=np.float32) - np.eye(side, k=-1, dtype=np.float32)
    matrix[[0, -1]] = 0
    return matrix


def _down(matrix: np.ndarray, maps: Array) -> Array:
    return jnp.matmul(
        jnp.broadcast_to(matrix, (len(maps), *matrix.shape)), maps, precision="highest"
    )


def _across(matrix: np.ndarray, maps: Array) -> Array:
    return jnp.matmul(maps.reshape(-1, maps.shape[-1]), matrix.T, precision="highest")


def _describe(cell: int, images: Array) -> Array:
    """Every sum over pixels is a matrix product, which is what all devices do fastest."""
    n, height, width = images.shape
    x, flat = images.astype(jnp.float32), (n, 1, height * width)
    dx, dy = (
        _across(_difference(width), x).reshape(flat),
        _down(_difference(height), x).reshape(flat),
    )
    place = _direction(dx, dy) * (BINS / np.pi) - 0.5
    distance = jnp.abs(place - jnp.arange(BINS, dtype=x.dtype)[None, :, None])
    shares = jax.nn.relu(1 - jnp.minimum(distance, BINS - distance))
    votes = (jnp.sqrt(dx * dx + dy * dy + TINY) * shares).reshape(n * BINS, height, width)

    cells = _across(_cell_weights(width, cell), _down(_cell_weights(height, cell), votes))
    rows, columns = height // cell - 1, width // cell - 1
    blocks = cells.reshape(n, BINS, rows, 2, columns, 2).transpose(0, 4, 2, 5, 3, 1)
    blocks = blocks.reshape(n * rows * columns, 4 * BINS)

    def scaled(values: Array, floor: float) -> Array:
        return values * (1 / (jnp.sqrt(jnp.square(values).sum(1, keepdims=True) + TINY) + floor))

    blocks = scaled(jnp.minimum(scaled(blocks, 0.1 * 4 * BINS), CLIP), 1e-3)
    return blocks.reshape(n, rows * columns * 4 * BINS)
