"""k-means, by Lloyd's algorithm."""

import functools

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float, Int

from tsr_jax.ops.kernels import squared_distances

# Rows whose distances to all centres are held at a time.
ROWS_AT_A_TIME = 2048


def nearest(x: Float[Array, "n d"], centres: Float[Array, "k d"]) -> Int[Array, " n"]:
    def of_row(row: Array) -> Array:
        return squared_distances(row[None], centres)[0].argmin()

    owners: Array = lax.map(of_row, x, batch_size=min(len(x), ROWS_AT_A_TIME))
    return owners


@functools.partial(jax.jit, static_argnames="steps")
def kmeans(
    x: Float[Array, "n d"],
    start: Float[Array, "k d"],
    steps: int = 10,
    weights: Float[Array, " n"] | None = None,
) -> tuple[Float[Array, "k d"], Int[Array, " n"]]:
    """The centres, and the one that each row went into. A centre without rows stays where it is.

    >>> kmeans(jnp.array([[0.0], [2], [9]]), jnp.array([[0.0], [3]]))[0].tolist()
    [[1.0], [9.0]]
    """
    shares = jnp.ones(len(x), x.dtype) if weights is None else weights

    def step(_: int, state: tuple[Array, Array]) -> tuple[Array, Array]:
        owners = nearest(x, state[0])
        sums, totals = (
            jax.ops.segment_sum(v, owners, len(start)) for v in (x * shares[:, None], shares)
        )
        return jnp.where(
            totals[:, None] > 0, sums / jnp.maximum(totals, 1e-30)[:, None], state[0]
        ), owners

    result: tuple[Array, Array] = lax.fori_loop(0, steps, step, (start, jnp.zeros(len(x), int)))
    return result
