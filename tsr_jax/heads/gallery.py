"""Names a vector after the class whose mean direction is nearest."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float, Int

from tsr_jax.heads import checked, compiled
from tsr_jax.ops.vectors import cosines, unit
from tsr_jax.settings import settings

BELOW_ANY_COSINE = -2.0


@settings
class Config:
    """The gallery has nothing to tune."""


class Params(NamedTuple):
    sums: Float[Array, "classes features"]
    counts: Int[Array, " classes"]
    converged: Bool[Array, ""]


def fit(
    config: Config,
    key: Array,
    features: Float[Array, "n features"],
    labels: Int[Array, " n"],
    num_classes: int,
    validation: tuple[Array, Array] | None = None,
) -> Params:
    """Adds up each class's unit vectors.

    >>> params = fit(Config(), jax.random.key(0), jnp.eye(2), jnp.array([1, 0]), 2)
    >>> scores(Config(), params, jnp.array([[5.0, 1.0]])).argmax(1).tolist()
    [1]
    """
    features, labels = map(jnp.asarray, checked(features, labels, num_classes))
    sums = jax.ops.segment_sum(unit(features), labels, num_classes)
    return Params(sums, jnp.bincount(labels, length=num_classes), jnp.array(True))


def extend(params: Params, more: Params) -> Params:
    """The classes of both, in that order."""
    sums, counts = (jnp.concatenate(both) for both in zip(params[:2], more[:2], strict=True))
    return Params(sums, counts, params.converged)


@compiled
def scores(
    config: Config, params: Params, features: Float[Array, "n features"]
) -> Float[Array, "n classes"]:
    """Cosines to each class's mean. A class that had no example never wins."""
    similarity = cosines(jnp.asarray(features, float), params.sums)
    return jnp.where(params.counts[None] > 0, similarity, BELOW_ANY_COSINE)
