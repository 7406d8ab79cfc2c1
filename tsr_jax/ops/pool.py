"""Max pooling with stride 2, on [batch, height, width, channels]."""

import functools

import jax
import jax.numpy as jnp
from jax import Array, lax

from tsr_jax.ops.forms import by_platform


def plain_max_pool(x: Array, size: int) -> Array:
    """XLA's pooling. A window of 2 drops an odd last row; a window of 3 is padded by one pixel."""
    padding = ((size - 1) // 2,) * 2
    return lax.reduce_window(
        x, -jnp.inf, lax.max, (1, size, size, 1), (1, 2, 2, 1), ((0, 0), padding, padding, (0, 0))
    )


@jax.jit(static_argnames="size")
def max_pool(x: Array, size: int) -> Array:
    """`plain_max_pool`, with a faster gradient on CPU where windows do not overlap."""
    native, plain = (functools.partial(f, size=size) for f in (plain_max_pool, _by_slices))
    pooled: Array = by_platform(x, cpu=_halve if size == 2 else native, default=native, plain=plain)
    return pooled


def _by_slices(x: Array, size: int) -> Array:
    for axis in (1, 2):
        padding = [((size - 1) // 2 * (each == axis),) * 2 for each in range(4)]
        x = jnp.pad(x, padding, constant_values=jnp.finfo(x.dtype).min)
        end = x.shape[axis] - size + 1
        x = functools.reduce(
            jnp.maximum, (lax.slice_in_dim(x, i, end + i, 2, axis) for i in range(size))
        )
    return x


@jax.custom_jvp
def _halve(x: Array) -> Array:
    return plain_max_pool(x, 2)


def _windows(x: Array) -> Array:
    batch, height, width, channels = x.shape
    even = x[:, : height // 2 * 2, : width // 2 * 2]
    return even.reshape(batch, height // 2, 2, width // 2, 2, channels)


@_halve.defjvp
def _halve_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    y, windows = _halve(primals[0]), _windows(primals[0])
    first = jnp.full(y.shape, 3, y.dtype)
    for corner in (2, 1, 0):  # Of equal maxima the first takes the gradient, as in XLA.
        first = jnp.where(windows[:, :, corner // 2, :, corner % 2] == y, corner, first)
    corners = jnp.arange(4, dtype=y.dtype).reshape(1, 1, 2, 1, 2, 1)
    chosen = first[:, :, None, :, None] == corners
    return y, jnp.where(chosen, _windows(tangents[0]), 0).sum((2, 4))
