"""A network with one hidden layer, all of whose weights learn by Lyapunov's rule.

The outputs are linearised in the weights, so their Jacobian J takes the place of a sample:
the weights change by J' (J J' + beta I)^-1 (alpha - kappa E).
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Float, Int

from tsr_jax.heads import checked, compiled
from tsr_jax.heads.rbf import BELOW_ANY_SCORE, FIRST_ERROR
from tsr_jax.ops import learning_curves
from tsr_jax.ops.vectors import center_and_scale, times
from tsr_jax.settings import bounded, fraction, positive, settings

Weights = tuple[Array, Array]


@settings
class Config:
    hidden: int = positive(100)
    epochs: int = positive(40)
    kappa: float = bounded(0.1, 0, 0.999)
    beta: float = positive(1.0)
    tolerance: float = fraction(0.01)  # See `learning_curves.has_settled`.


class Params(NamedTuple):
    center: Float[Array, " features"]
    scale: Float[Array, " features"]
    first: Float[Array, "features+1 hidden"]
    second: Float[Array, "hidden+1 classes"]
    present: Bool[Array, " classes"]
    curves: Float[Array, "epochs 4"]  # Of `learning_curves.NAMES`.
    converged: Bool[Array, ""]


def _with_one(x: Array) -> Array:
    return jnp.concatenate([x, jnp.ones_like(x[..., :1])], -1)


def _units(weights: Weights, x: Array) -> Array:
    return _with_one(jnp.tanh(times(_with_one(x), weights[0])))


def forward(weights: Weights, x: Array) -> Array:
    return times(_units(weights, x), weights[1])


def step(
    config: Config, weights: Weights, error: Array, x: Array, target: Array
) -> tuple[Weights, Array]:
    """Learns one sample, and gives the error after it. J itself is never formed."""
    inputs = _with_one(x)
    units = jnp.tanh(times(inputs, weights[0]))
    outer, slopes = _with_one(units), (1 - units * units)[:, None] * weights[1][:-1]
    gram = times(slopes.T, slopes) * jnp.square(inputs).sum()
    gram += (jnp.square(outer).sum() + config.beta) * jnp.eye(len(target))
    wanted = target - times(outer, weights[1]) - config.kappa * error
    change = jax.scipy.linalg.solve(gram, wanted, assume_a="pos")
    weights = (
        weights[0] + jnp.outer(inputs, times(slopes, change)),
        weights[1] + jnp.outer(outer, change),
    )
    return weights, target - forward(weights, x)


def fit(
    config: Config,
    key: Array,
    features: Float[Array, "n features"],
    labels: Int[Array, " n"],
    num_classes: int,
    validation: tuple[Array, Array] | None = None,
) -> Params:
    """`validation` is only watched, for the curves."""
    params: Params = _fit(
        config, num_classes, key, *checked(features, labels, num_classes), validation
    )
    return params


@functools.partial(jax.jit, static_argnums=(0, 1))
def _fit(
    config: Config, num_classes: int, key: Array, features: Array, labels: Array, validation: Any
) -> Params:
    center, scale = center_and_scale(features, labels, num_classes)
    x = (features - center[None]) / scale[None]
    held = validation and ((validation[0] - center[None]) / scale[None], validation[1])
    weight_key, order_key = jax.random.split(key)
    first = jax.random.normal(weight_key, (x.shape[1] + 1, config.hidden)).at[-1].multiply(0.3)
    start = (first, jnp.zeros((config.hidden + 1, num_classes))), jnp.full(num_classes, FIRST_ERROR)

    def learn(state: tuple[Weights, Array], row: Array) -> tuple[tuple[Weights, Array], None]:
        return step(config, *state, x[row], jax.nn.one_hot(labels[row], num_classes)), None

    def one_epoch(state: tuple[Weights, Array], key: Array) -> tuple[tuple[Weights, Array], Array]:
        state = lax.scan(learn, state, jax.random.permutation(key, len(x)))[0]
        outputs = functools.partial(forward, state[0])
        return state, learning_curves.point(state[0][1], outputs, (x, labels), held)

    (weights, _), curves = lax.scan(one_epoch, start, jax.random.split(order_key, config.epochs))
    present = jnp.bincount(labels, length=num_classes) > 0
    units, targets = _units(weights, x), jax.nn.one_hot(labels, num_classes)
    converged = learning_curves.has_settled(units, weights[1], targets, config.tolerance)
    return Params(center, scale, *weights, present, curves, converged)


@compiled
def scores(
    config: Config, params: Params, features: Float[Array, "n features"]
) -> Float[Array, "n classes"]:
    """The outputs, which are taught to be 1 for a sample's class and 0 for the others."""
    x = (jnp.asarray(features, float) - params.center[None]) / params.scale[None]
    return jnp.where(
        params.present[None], forward((params.first, params.second), x), BELOW_ANY_SCORE
    )
