"""Speeded-up robust features (Bay, Tuytelaars and Van Gool), with a fixed number of points."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Bool, Float, Shaped

from tsr_jax.ops.forms import looped_on_cpu
from tsr_jax.ops.kmeans import kmeans
from tsr_jax.ops.vectors import unit

SIGMA_PER_SIZE = 1.2 / 9  # A 9x9 box filter stands for a Gaussian of 1.2.
WINDOWS = 36  # Directions at which the 60 degree window is tried.


class Points(NamedTuple):
    """The strongest come first. Where an image has too few, the rest are zero and not `valid`."""

    x: Float[Array, "n points"]
    y: Float[Array, "n points"]
    scale: Float[Array, "n points"]  # The Gaussian's sigma.
    angle: Float[Array, "n points"]  # In radians, from the x axis towards the y axis.
    response: Float[Array, "n points"]  # The Hessian's determinant.
    descriptors: Float[Array, "n points 64"]
    valid: Bool[Array, "n points"]


@functools.partial(jax.jit, static_argnames=("count", "octaves"))
def extract(
    images: Shaped[Array, "n h w"], count: int = 32, octaves: int = 3, threshold: float = 1.0
) -> Points:
    """The `count` strongest points of each grey image, with values from 0 to 255.

    Keeping the strongest is the same as raising the threshold until no more than so many are left.
    An image is continued past its border, so that small ones have points near their edges too.

    >>> extract(jnp.zeros((2, 64, 64))).descriptors.shape
    (2, 32, 64)
    """
    if images.ndim != 3 or min(images.shape[1:]) < 2 ** (octaves + 1):
        raise ValueError(
            f"expected [n, h, w], with sides of {2 ** (octaves + 1)} or more, not {images.shape}"
        )
    one = functools.partial(_extract, count, octaves, threshold)
    points: Points = looped_on_cpu(images, functools.partial(lax.map, one), jax.vmap(one))
    return points


def summarise(points: Points, centres: int = 8) -> Float[Array, "n centres 64"]:
    """k-means of each image's descriptors, from its strongest points.

    Centres are in the order of their points' total response. Those without a point are zero.
    """

    def of_image(descriptors: Array, response: Array, valid: Array) -> Array:
        # A missing point starts a centre that is too far away to get any.
        start = jnp.where(valid[:centres, None], descriptors[:centres], 9.0)
        means, owners = kmeans(descriptors, start, 4, valid.astype(descriptors.dtype))
        strength = jax.ops.segment_sum(response, owners, centres)
        return jnp.where(strength[:, None] > 0, means, 0)[jnp.argsort(-strength)]

    return jax.vmap(of_image)(points.descriptors, points.response, points.valid)


def _sizes(octave: int) -> list[int]:
    return [3 * (2 ** (octave + 1) * layer + 1) for layer in range(1, 5)]


def _extract(count: int, octaves: int, threshold: float, image: Array) -> Points:
    pad = _sizes(octaves - 1)[-1] // 2 + 1
    image = image.astype(jnp.float32)
    integral = integral_image(image - image[len(image) // 2, 0], pad)  # Keeps the sums small.
    stacks = [
        jnp.stack([hessian(integral, pad, size, 2**octave) for size in _sizes(octave)])
        for octave in range(octaves)
    ]
    x, y, scale, response = _strongest(stacks, count, threshold)
    haar = functools.partial(_haar, integral, x[:, None] + pad, y[:, None] + pad)
    angle = _orientation(haar, scale[:, None])
    descriptors = _descriptors(haar, scale[:, None], angle[:, None])
    valid = response > 0
    values = (jnp.where(valid, each, 0) for each in (x, y, scale, angle, response))
    return Points(*values, jnp.where(valid[:, None], descriptors, 0), valid)  # type: ignore[call-arg]


def integral_image(image: Float[Array, "h w"], pad: int) -> Float[Array, "h+2*pad+1 w+2*pad+1"]:
    """[i, j] sums all before row i and column j, once the edges are repeated `pad` times."""

    def running(side: int) -> Array:
        source = jnp.clip(jnp.arange(-pad, side + pad), 0, side - 1)
        return jnp.pad(jax.nn.one_hot(source, side).cumsum(0), ((1, 0), (0, 0)))

    with jax.ensure_compile_time_eval():
        rows, columns = map(running, image.shape)
    return jnp.linalg.multi_dot([rows, image, columns.T], precision="highest")


def hessian(integral: Array, pad: int, size: int, step: int) -> Float[Array, "_ _"]:
    """The determinant by box filters of `size`, at every `step`-th pixel."""
    height, width = (side - 2 * pad - 1 for side in integral.shape)

    def box(top: int, bottom: int, left: int, right: int) -> Array:
        """The sum over these offsets, with the last left out."""

        def corner(row: int, column: int) -> Array:
            start = (pad + row, pad + column)
            return lax.slice(integral, start, (start[0] + height, start[1] + width), (step, step))

        return corner(bottom, right) - corner(top, right) - corner(bottom, left) + corner(top, left)

    lobe = size // 3
    whole, middle, wide = (
        (-(size // 2), size // 2 + 1),
        (-(lobe // 2), lobe // 2 + 1),
        (1 - lobe, lobe),
    )
    before, after = (-lobe, 0), (1, lobe + 1)
    xx = box(*wide, *whole) - 3 * box(*wide, *middle)
    yy = box(*whole, *wide) - 3 * box(*middle, *wide)
    xy = box(*before, *before) + box(*after, *after) - box(*before, *after) - box(*after, *before)
    return (xx * yy - 0.81 * xy * xy) / size**4


def _strongest(stacks: list[Array], count: int, threshold: float) -> tuple[Array, ...]:
    """Maxima among their 26 neighbours, each moved to the top of a parabola along every axis."""
    found = []
    for octave, stack in enumerate(stacks):
        highest = stack
        for axis, side in enumerate(stack.shape):
            shifts = [lax.slice_in_dim(highest, i, side - 2 + i, axis=axis) for i in range(3)]
            highest = functools.reduce(jnp.maximum, shifts)
        inner = stack[1:-1, 1:-1, 1:-1]
        peaks = jnp.where((inner >= highest) & (inner > threshold), inner, 0).ravel()
        response, index = lax.top_k(jnp.pad(peaks, (0, max(0, count - len(peaks)))), count)
        at = jnp.stack(jnp.unravel_index(index, inner.shape)) + 1
        places = []
        for axis, shift in enumerate(np.eye(3, dtype=int)[:, :, None]):
            below, above = stack[tuple(at - shift)], stack[tuple(at + shift)]
            bend = jnp.maximum(2 * response - below - above, 1e-12)
            places.append(
                at[axis].astype(bend.dtype) + jnp.clip((above - below) / (2 * bend), -0.5, 0.5)
            )
        first, second = _sizes(octave)[:2]
        scale = SIGMA_PER_SIZE * (first + places[0] * (second - first))
        found.append(jnp.stack([places[2] * 2**octave, places[1] * 2**octave, scale, response]))
    every = jnp.hstack(found)
    return tuple(every[:, lax.top_k(every[3], count)[1]])


def _haar(
    integral: Array, x: Array, y: Array, dx: Array, dy: Array, reach: Array
) -> tuple[Array, Array]:
    """The two Haar wavelets' responses at offsets from each point, over twice `reach`."""
    rows, columns = integral.shape
    half = jnp.maximum(jnp.round(reach), 1).astype(jnp.int32)
    # The integral's entries lie between pixels, so the nearest one is a half further on.
    row, column = (
        jnp.clip(jnp.floor(place + 1).astype(jnp.int32), half, side - 1 - half)
        for place, side in ((y + dy, rows), (x + dx, columns))
    )
    centre, flat = row * columns + column, integral.ravel()

    def at(down: int, right: int) -> Array:
        index = centre + half * (down * columns + right)
        return flat.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)

    diagonal, other = at(1, 1) - at(-1, -1), at(1, -1) - at(-1, 1)
    return diagonal + other - 2 * (at(1, 0) - at(-1, 0)), diagonal - other - 2 * (
        at(0, 1) - at(0, -1)
    )


def _orientation(haar: functools.partial, scale: Array) -> Array:
    """The direction of the longest sum of responses that lie within 60 degrees."""
    grid = np.mgrid[-5:6, -5:6].reshape(2, 1, -1).astype(np.float32)
    v, u = grid[..., np.square(grid).sum((0, 1)) < 36]
    weights = np.exp(-(u * u + v * v) / (2 * 2.5**2))
    dx, dy = (weights * each for each in haar(u * scale, v * scale, 2 * scale))
    angles = np.linspace(0, 2 * np.pi, WINDOWS, endpoint=False, dtype=np.float32)[:, None, None]
    inside = (
        dx[None] * np.cos(angles) + dy[None] * np.sin(angles)
        > (0.75 * (dx * dx + dy * dy))[None] ** 0.5
    )
    sum_x, sum_y = (jnp.where(inside, each[None], 0).sum(2) for each in (dx, dy))
    best = jnp.argmax(sum_x * sum_x + sum_y * sum_y, 0, keepdims=True)
    return jnp.arctan2(*(jnp.take_along_axis(each, best, 0)[0] for each in (sum_y, sum_x)))


def _descriptors(haar: functools.partial, scale: Array, angle: Array) -> Array:
    """Sums of the responses and of their sizes, in 4x4 regions of 5x5 samples, turned upright."""
    v, u = (np.mgrid[:20, :20].reshape(2, 1, -1) - 9.5).astype(np.float32)
    regions = np.eye(16, dtype=np.float32)[((v[0] + 10) // 5 * 4 + (u[0] + 10) // 5).astype(int)]
    regions *= np.exp(-(u * u + v * v) / (2 * 3.3**2)).T
    cos, sin = jnp.cos(angle), jnp.sin(angle)
    dx, dy = haar(scale * (u * cos - v * sin), scale * (u * sin + v * cos), scale)
    along, across = dx * cos + dy * sin, dy * cos - dx * sin
    sums = [
        jnp.matmul(each, regions, precision="highest")
        for each in (along, across, abs(along), abs(across))
    ]
    return unit(jnp.stack(sums, 2).reshape(len(scale), 64))
