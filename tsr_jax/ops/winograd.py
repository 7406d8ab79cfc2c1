"""3x3 convolution by Winograd's minimal filtering: up to four times fewer multiplications.

A tile of the output is `outputs @ ((kernel @ w) * (inputs @ x))` along each axis, which turns the
convolution into one matrix product over channels for each interpolation point.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float


class _Scheme(NamedTuple):
    inputs: np.ndarray  # [points, tile + 2]
    kernel: np.ndarray  # [points, 3]
    outputs: np.ndarray  # [tile, points]

    def mirrored(self) -> "_Scheme":
        """The scheme that applies the same transformed kernel back to front."""
        return _Scheme(self.inputs[:, ::-1], self.kernel, self.outputs[::-1])


def _toom_cook(tile: int) -> _Scheme:
    points = np.array([0, 1, -1, 2, -0.5])[: tile + 1]

    def evaluate(terms: int) -> np.ndarray:
        at_infinity = np.eye(terms)[-1]
        return np.vstack([np.vander(points, terms, increasing=True), at_infinity])

    return _Scheme(np.linalg.inv(evaluate(tile + 2)).T, evaluate(3), evaluate(tile).T)


def _scheme(size: int) -> _Scheme:
    """The scheme with the fewest products for an axis of this size."""
    if size == 2:  # Both ends of the only tile are padding, so three products are enough.
        return _Scheme(
            np.array([[0, 1, 1, 0], [0, 0, 1, 0], [0, 1, 0, 0]]),
            np.array([[0, 1, 0], [0, -1, 1], [1, -1, 0]]),
            np.array([[1, 1, 0], [1, 0, 1]]),
        )
    return _toom_cook(min((4, 3, 2), key=lambda tile: -(-size // tile) * (tile + 2)))


def _transform(down: np.ndarray, across: np.ndarray, x: Array) -> Array:
    """Applies a matrix along each image axis, both of which are folded into the first of `x`."""
    matrix = jnp.asarray(np.kron(down, across), x.dtype)
    return (matrix @ x.reshape(len(x), -1)).reshape(-1, *x.shape[1:])


def _tiles(x: Array, down: _Scheme, across: _Scheme, halo: int) -> Array:
    """[batch, height, width, channels] to [position in a tile, tile, channels]."""
    rows, columns = len(down.outputs), len(across.outputs)
    extra_rows, extra_columns = -x.shape[1] % rows, -x.shape[2] % columns
    tops, lefts = x.shape[1] + extra_rows - rows + 1, x.shape[2] + extra_columns - columns + 1
    x = jnp.pad(x, ((0, 0), (halo, halo + extra_rows), (halo, halo + extra_columns), (0, 0)))
    # An axis at a time: a slice for each position takes three times as long to compile.
    x = jnp.stack([x[:, :, j : j + lefts : columns] for j in range(columns + 2 * halo)])
    x = jnp.stack([x[:, :, i : i + tops : rows] for i in range(rows + 2 * halo)])
    return x.reshape(len(x) * x.shape[1], -1, x.shape[-1])


def _to_points(x: Array, down: _Scheme, across: _Scheme) -> Array:
    return _transform(down.inputs, across.inputs, _tiles(x, down, across, halo=1))


def _to_image(points: Array, down: _Scheme, across: _Scheme, shape: tuple[int, ...]) -> Array:
    batch, height, width, _ = shape
    rows, columns, channels = len(down.outputs), len(across.outputs), points.shape[2]
    tiles_down, tiles_across = -(-height // rows), -(-width // columns)
    y = _transform(down.outputs, across.outputs, points)
    y = y.reshape(rows, columns, batch, tiles_down, tiles_across, channels)
    y = y.transpose(2, 3, 0, 4, 1, 5).reshape(batch, tiles_down * rows, -1, channels)
    return y[:, :height, :width]


def _forward(x: Array, kernel: Array) -> tuple[Array, tuple[Array, Array]]:
    down, across = _scheme(x.shape[1]), _scheme(x.shape[2])
    weights = _transform(down.kernel, across.kernel, kernel.reshape(9, *kernel.shape[2:]))
    points = _to_points(x, down, across)
    return _to_image(points @ weights, down, across, x.shape), (points, weights)


def _backward(saved: tuple[Array, Array], dy: Array) -> tuple[Array, Array]:
    points, weights = saved
    down, across = _scheme(dy.shape[1]), _scheme(dy.shape[2])
    dproducts = _transform(down.outputs.T, across.outputs.T, _tiles(dy, down, across, halo=0))
    dweights = jnp.einsum("pti,pto->pio", points, dproducts)
    dkernel = _transform(down.kernel.T, across.kernel.T, dweights)
    # A second convolution is far cheaper than autodiff's scatter onto overlapping tiles.
    down, across = down.mirrored(), across.mirrored()
    dpoints = jnp.einsum("pto,pio->pti", _to_points(dy, down, across), weights)
    return _to_image(dpoints, down, across, dy.shape), dkernel.reshape(3, 3, *dkernel.shape[1:])


@jax.custom_vjp
def conv3x3(
    x: Float[Array, "batch height width inputs"], kernel: Float[Array, "3 3 inputs outputs"]
) -> Float[Array, "batch height width outputs"]:
    """Convolves with stride 1 and one pixel of zero padding. Needs float32 or better."""
    return _forward(x, kernel)[0]


conv3x3.defvjp(_forward, _backward)
