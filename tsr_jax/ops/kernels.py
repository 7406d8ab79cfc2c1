"""Kernels between the rows of two matrices. All but the linear one are 1 where the rows meet."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

Rows = Float[Array, "_ features"]
# Past this squared distance a wavelet is below float32's range, and its polynomial may overflow.
VANISHED = 170.0


def squared_distances(x: Rows, y: Rows) -> Float[Array, "n m"]:
    lengths = jnp.square(x).sum(1)[:, None] + jnp.square(y).sum(1)[None]
    return jnp.maximum(lengths - 2 * linear(x, y), 0)


def linear(x: Rows, y: Rows, width: float | Array = 1.0) -> Float[Array, "n m"]:
    return jnp.matmul(x, y.T, precision="highest")


@jax.jit
def gaussian(x: Rows, y: Rows, width: float | Array) -> Float[Array, "n m"]:
    """exp(-|u|^2 / 2), where u = (x - y) / width."""
    return jnp.exp(-squared_distances(x / width, y / width) / 2)


@jax.jit
def wavelet(x: Rows, y: Rows, width: float | Array) -> Float[Array, "n m"]:
    """The radial Mexican hat over M features: (M - |u|^2) exp(-|u|^2 / 2), divided by M."""
    squared = jnp.minimum(squared_distances(x / width, y / width), VANISHED)
    return (1 - squared / x.shape[1]) * jnp.exp(-squared / 2)


@jax.jit
def wavelet_product(x: Rows, y: Rows, width: float | Array) -> Float[Array, "n m"]:
    """A Mexican hat for each feature: the product of (1 - u_i^2) exp(-u_i^2 / 2)."""
    x, y = x / width, y / width

    def times_factor(product: Array, columns: tuple[Array, Array]) -> tuple[Array, None]:
        return product * (1 - jnp.square(columns[0][:, None] - columns[1][None])), None

    squared = squared_distances(x, y)
    polynomial, _ = lax.scan(times_factor, jnp.ones_like(squared), (x.T, y.T), unroll=16)
    return jnp.where(squared < VANISHED, polynomial * jnp.exp(-squared / 2), 0)


KERNELS: dict[str, Callable[[Rows, Rows, float | Array], Array]] = {
    "wavelet": wavelet,
    "wavelet_product": wavelet_product,
    "gaussian": gaussian,
    "linear": linear,
}


def matched(name: str, x: Rows, y: Rows, width: float | Array) -> Float[Array, "n m"]:
    """A kernel by name, widened so that at first it falls off as a Gaussian of `width` does."""
    stretch = {"wavelet": 1 + 2 / x.shape[1], "wavelet_product": 3.0}.get(name, 1.0) ** 0.5
    return KERNELS[name](x, y, width * stretch)
