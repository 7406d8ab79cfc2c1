"""Directions and the angles between them."""

import functools

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float, Int

# GPUs and TPUs lower the precision of a product unless asked not to.
times = functools.partial(jnp.matmul, precision="highest")


def unit(x: Float[Array, "*batch features"]) -> Float[Array, "*batch features"]:
    """Scales vectors to length 1. A zero vector stays zero, and passes no gradient."""
    squared = jnp.square(x).sum(-1, keepdims=True)
    return x * lax.rsqrt(jnp.where(squared > 1e-20, squared, jnp.inf))


def standardised(images: Float[Array, "n h w c"]) -> Float[Array, "n h w c"]:
    """Gives each image a mean of 0 and, unless it is nearly flat, a variance of 1."""
    x = images - images.mean((1, 2, 3), keepdims=True)
    return x / jnp.sqrt(jnp.square(x).mean((1, 2, 3), keepdims=True) + 1e-3)


def cosines(x: Float[Array, "n features"], y: Float[Array, "m features"]) -> Float[Array, "n m"]:
    return jnp.matmul(unit(x), unit(y).T, precision="highest")


@functools.partial(jax.jit, static_argnames="num_classes")
def center_and_scale(
    x: Float[Array, "n features"], labels: Int[Array, " n"], num_classes: int
) -> tuple[Float[Array, " features"], Float[Array, " features"]]:
    """What to subtract and divide by, so that rows have a mean square of 1 and units do not matter.

    Features get a like spread within classes, and every class weighs the same, however rare.
    """
    counts = jnp.bincount(labels, length=num_classes).astype(x.dtype)
    weights = 1 / (counts[labels] * (counts > 0).sum(dtype=x.dtype))
    shifted = x - x[:1]  # Exactly zero for a constant feature.
    means = jax.ops.segment_sum(shifted, labels, num_classes) / jnp.maximum(counts, 1)[:, None]
    center = jnp.matmul(weights, shifted, precision="highest")
    total = jnp.sqrt(jnp.matmul(weights, jnp.square(shifted - center[None]), precision="highest"))
    # A few samples a class tell little of its spread, which may even be none.
    spread = jnp.maximum(jnp.sqrt(jnp.square(shifted - means[labels]).mean(0)), total / 4)
    # A feature that hardly varies is mostly noise, so it is not blown up to match the others.
    varies = spread > 1e-5 * spread.max()
    typical = jnp.nan_to_num(jnp.nanmedian(jnp.where(varies, spread, jnp.nan)), nan=1.0)
    scale = jnp.maximum(spread, typical / 4)
    return x[0] + center, scale * jnp.maximum(jnp.linalg.norm(total / scale), 1)
