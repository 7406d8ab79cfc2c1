"""What an iterative classifier with one-hot targets records after each epoch."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float

from tsr_jax.ops.kernels import linear

NAMES = ("mean_weight", "loss", "accuracy", "validation_top1")

Labelled = tuple[Array, Array]


def point(
    weights: Array, outputs: Callable[[Array], Array], train: Labelled, held: Labelled | None
) -> Float[Array, " 4"]:
    """The loss is the squared error summed over outputs. Without `held`, the last is NaN."""
    given = outputs(train[0])
    loss = jnp.square(given - jax.nn.one_hot(train[1], given.shape[1])).sum(1).mean()
    accuracy = (given.argmax(1) == train[1]).mean(dtype=float)
    held_accuracy = (outputs(held[0]).argmax(1) == held[1]).mean(dtype=float) if held else jnp.nan
    return jnp.stack([weights.mean(), loss, accuracy, held_accuracy])


def has_settled(
    x: Float[Array, "n inputs"], weights: Array, targets: Array, tolerance: float
) -> Bool[Array, ""]:
    """Whether no step down the gradient of a linear layer's loss gains over `tolerance`."""
    residual = targets - linear(x, weights.T)
    gradient = linear(x.T, residual.T) / len(x)
    curvature = jnp.square(linear(x, gradient.T)).sum() / len(x)
    return jnp.square(jnp.square(gradient).sum()) <= tolerance * curvature
