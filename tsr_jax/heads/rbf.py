"""A radial basis function network, whose output weights are learned by Lyapunov's rule."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Bool, Float, Int

from tsr_jax.heads import checked, compiled, small_classes_first
from tsr_jax.ops import adaptive, learning_curves
from tsr_jax.ops.kernels import linear, squared_distances
from tsr_jax.ops.kmeans import kmeans
from tsr_jax.settings import bounded, choice, fraction, positive, settings

FIRST_ERROR = 0.01
FIRST_WEIGHTS = 1e-3
BELOW_ANY_SCORE = -1e4


@settings
class Config:
    centres: int = positive(1024)  # There are never more than samples.
    neighbours: int = positive(4)  # A unit's width is its RMS distance to so many other centres,
    widening: float = positive(1.7)  # times this.

    rule: str = choice("lyapunov", "lms", "rls", "least_squares")
    update: str = choice("sample", "epoch")  # When Lyapunov's rule and LMS change the weights.
    epochs: int = positive(60)
    kappa: float = bounded(0.1, 0, 0.999)
    beta: float = positive(1e-3)
    rate: float = positive(1.0)  # LMS's, as a share of one over the largest squared activations.
    forgetting: float = bounded(1.0, 1e-3, 1)  # RLS's.
    ridge: float = positive(1e-2)  # Of least squares. RLS starts from it.

    # As printed, the rule fits each sample at the cost of the others, and never settles. The cures:
    centred: bool = True  # Activations lose their mean, which would take up nearly every step.
    final_gain: float = bounded(0.02, 1e-4, 1)  # Steps shrink to this share over the epochs.

    tolerance: float = fraction(0.01)  # See `learning_curves.has_settled`.


class Params(NamedTuple):
    centres: Float[Array, "units features"]
    widths: Float[Array, " units"]
    offsets: Float[Array, " units"]
    constant: Float[Array, ""]  # A further unit's activation, which gives centred ones a bias.
    weights: Float[Array, "units+1 classes"]
    error: Float[Array, " classes"]
    present: Bool[Array, " classes"]
    curves: Float[Array, "epochs 4"]  # Of `learning_curves.NAMES`.
    converged: Bool[Array, ""]


def hidden(params: Params, features: Float[Array, "n features"]) -> Float[Array, "n units+1"]:
    origin = params.centres.mean(0, keepdims=True)  # Distances lose precision far from zero.
    squared = squared_distances(jnp.asarray(features, float) - origin, params.centres - origin)
    units = jnp.exp(-squared / jnp.square(params.widths)[None]) - params.offsets[None]
    return jnp.pad(units, ((0, 0), (0, 1)), constant_values=params.constant)


@compiled
def scores(
    config: Config, params: Params, features: Float[Array, "n features"]
) -> Float[Array, "n classes"]:
    """The outputs, which are taught to be 1 for a sample's class and 0 for the others."""
    outputs = linear(hidden(params, features), params.weights.T)
    return jnp.where(params.present[None], outputs, BELOW_ANY_SCORE)


def update(
    config: Config, params: Params, features: Float[Array, " features"], label: Int[Array, ""]
) -> Params:
    """Learns one more sample, of any of the classes, by a full step of Lyapunov's rule.

    >>> params = fit(Config(), jax.random.key(0), jnp.eye(3), jnp.array([0, 1, 1]), 3)
    >>> params = update(Config(), params, jnp.array([0.0, 0, 1]), 2)
    >>> scores(Config(), params, jnp.eye(3)).argmax(1).tolist()
    [0, 1, 2]
    """
    x, target = hidden(params, features[None])[0], jax.nn.one_hot(label, len(params.present))
    state = adaptive.State(params.weights, params.error)
    weights, error = adaptive.step(state, x, target, config.kappa, config.beta)
    return params._replace(weights=weights, error=error, present=params.present | (target > 0))


def fit(
    config: Config,
    key: Array,
    features: Float[Array, "n features"],
    labels: Int[Array, " n"],
    num_classes: int,
    validation: tuple[Array, Array] | None = None,
) -> Params:
    """`validation` is only watched, for the curves."""
    x, y = checked(features, labels, num_classes)
    centre_key, order_key, learn_key = jax.random.split(key, 3)
    start = x[small_classes_first(centre_key, y)[: config.centres]]
    order = np.asarray(jax.random.permutation(order_key, len(x)))
    params: Params = _fit(config, num_classes, learn_key, x[order], y[order], start, validation)
    return params


def _units(config: Config, x: Array, start: Array) -> tuple[Array, Array]:
    """k-means centres, and their widths."""
    origin = x.mean(0, keepdims=True)
    centres = kmeans(x - origin, start - origin)[0]
    spread = jnp.square(x - origin).sum(1).mean()
    squared = squared_distances(centres, centres)
    # A centre is no neighbour of itself, nor of a copy of it.
    apart = jnp.where(squared > 1e-5 * spread, squared, jnp.inf)
    nearest = -lax.top_k(-apart, min(config.neighbours, len(centres)))[0]
    typical = jnp.mean(nearest, 1, where=jnp.isfinite(nearest))
    return centres + origin, config.widening * jnp.sqrt(jnp.nan_to_num(typical, nan=spread + 1e-12))


@functools.partial(jax.jit, static_argnums=(0, 1))
def _fit(
    config: Config,
    num_classes: int,
    key: Array,
    features: Array,
    labels: Array,
    start: Array,
    validation: Any,
) -> Params:
    weight_key, order_key = jax.random.split(key)
    centres, widths = _units(config, features, start)
    weights = FIRST_WEIGHTS * jax.random.normal(weight_key, (len(centres) + 1, num_classes))
    params = Params(
        *(centres, widths, jnp.zeros(len(centres)), jnp.zeros(()), weights),
        error=jnp.full(num_classes, FIRST_ERROR),
        present=jnp.bincount(labels, length=num_classes) > 0,
        curves=jnp.zeros(()),
        converged=jnp.array(False),
    )
    x, targets = hidden(params, features), jax.nn.one_hot(labels, num_classes)
    if config.centred:
        offsets = x[:, :-1].mean(0)
        constant = jnp.sqrt(x.var(0).sum() / 100) + 1e-3
        params = params._replace(offsets=offsets, constant=constant)
        x -= jnp.append(offsets, -constant)[None]
    held = validation and (hidden(params, validation[0]), validation[1])
    state, learn = _rule(config, x, targets, adaptive.State(params.weights, params.error))

    def one_epoch(state: Any, inputs: tuple[Array, Array]) -> tuple[Any, Array]:
        state = learn(state, *inputs)
        outputs = functools.partial(linear, y=state[0].T)
        return state, learning_curves.point(state[0], outputs, (x, labels), held)

    epochs = 1 if config.rule == "least_squares" else config.epochs
    gains = config.final_gain ** jnp.square(jnp.linspace(0, 1, epochs))
    state, curves = lax.scan(one_epoch, state, (jax.random.split(order_key, epochs), gains))
    error = state[1] if state[1].ndim == 1 else params.error
    converged = learning_curves.has_settled(x, state[0], targets, config.tolerance)
    return params._replace(weights=state[0], error=error, curves=curves, converged=converged)


def _rule(
    config: Config, x: Array, targets: Array, start: adaptive.State
) -> tuple[Any, Callable[[Any, Array, Array], Any]]:
    """A state that begins with the weights, and the function of it, a key and a gain: an epoch."""
    energy, eye = jnp.square(x).sum(1), jnp.eye(x.shape[1])
    is_lms = config.rule == "lms"
    kappa = 0.0 if is_lms else config.kappa
    divisor = jnp.full_like(energy, energy.max() / config.rate) if is_lms else config.beta + energy

    def by_sample(state: adaptive.State, key: Array, gain: Array) -> adaptive.State:
        # A smaller gain is a larger beta.
        result: adaptive.State = adaptive.epoch(
            state, x, targets, kappa, divisor / gain - energy, key
        )
        return result

    def by_epoch(state: tuple[Array, Array], key: Array, gain: Array) -> tuple[Array, Array]:
        """The mean of all samples' steps. Each has its own error from the epoch before."""
        weights, errors = state
        changes = (targets - linear(x, weights.T) - kappa * errors) / divisor[:, None]
        weights += linear(x.T, changes.T) / len(x)
        return weights, targets - linear(x, weights.T)

    def by_rls(state: tuple[Array, Array], key: Array, gain: Array) -> tuple[Array, Array]:
        return adaptive.rls_epoch(*state, x, targets, config.forgetting)

    def at_once(state: adaptive.State, key: Array, gain: Array) -> adaptive.State:
        normal = linear(x.T, x.T) + jnp.maximum(config.ridge, 1e-7 * energy.sum()) * eye
        return state._replace(weights=jnp.linalg.solve(normal, linear(x.T, targets.T)))

    if config.rule == "least_squares":
        return start, at_once
    if config.rule == "rls":
        return (start.weights, eye / config.ridge), by_rls
    if config.update == "epoch":
        return (start.weights, jnp.full_like(targets, FIRST_ERROR)), by_epoch
    return start, by_sample
