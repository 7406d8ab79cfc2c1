"""A linear layer under a softmax: multinomial logistic regression."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jaxtyping import Bool, Float, Int

from tsr_jax.heads import checked, compiled
from tsr_jax.ops.vectors import center_and_scale
from tsr_jax.settings import positive, settings

NEVER = -1e4  # The logit of a class that had no example.


@settings
class Config:
    # If false, a run keeps the layer that its encoder was trained under, where there is one.
    refit: bool = False
    # On the squared weights, against the summed loss, for features of unit total variance.
    penalty: float = positive(0.01)
    tolerance: float = positive(1e-4)  # On the norm of the mean loss's gradient.
    max_steps: int = positive(1000)


class Params(NamedTuple):
    kernel: Float[Array, "features classes"]
    bias: Float[Array, " classes"]
    converged: Bool[Array, ""]


def fit(
    config: Config,
    key: Array,
    features: Float[Array, "n features"],
    labels: Int[Array, " n"],
    num_classes: int,
    validation: tuple[Array, Array] | None = None,
) -> Params:
    """Minimises the penalised cross-entropy by L-BFGS.

    >>> params = fit(Config(), jax.random.key(0), jnp.eye(2), jnp.array([1, 0]), 2)
    >>> scores(Config(), params, jnp.array([[0.9, 0.2]])).argmax(1).tolist()
    [1]
    """
    params: Params = _fit(config, *checked(features, labels, num_classes), num_classes)
    return params


@functools.partial(jax.jit, static_argnums=(0, 3))
def _fit(config: Config, features: Array, labels: Array, num_classes: int) -> Params:
    center, scale = center_and_scale(features, labels, num_classes)
    x, present = (
        (features - center[None]) / scale[None],
        jnp.bincount(labels, length=num_classes) > 0,
    )

    def layer(weights: Array) -> Params:
        return Params(weights[:-1], jnp.where(present, weights[-1], NEVER), jnp.array(True))

    def loss(weights: Array) -> Array:
        logits = scores(config, layer(weights), x)
        losses = optax.softmax_cross_entropy_with_integer_labels(logits, labels)
        return losses.mean() + config.penalty / 2 * jnp.square(weights[:-1]).sum() / len(x)

    solver, value_and_grad = optax.lbfgs(), optax.value_and_grad_from_state(loss)

    def step(carry: tuple[Array, optax.OptState]) -> tuple[Array, optax.OptState]:
        weights, state = carry
        value, grad = value_and_grad(weights, state=state)
        change, state = solver.update(grad, state, weights, value=value, grad=grad, value_fn=loss)
        return weights + change, state

    def is_solved(state: optax.OptState) -> Array:
        is_flat = jnp.linalg.norm(optax.tree.get(state, "grad")) <= config.tolerance
        return is_flat & (optax.tree.get(state, "count") > 0)

    start = jnp.zeros((x.shape[1] + 1, num_classes))
    weights, state = jax.lax.while_loop(
        lambda carry: ~is_solved(carry[1]) & (optax.tree.get(carry[1], "count") < config.max_steps),
        step,
        (start, solver.init(start)),
    )
    kernel = weights[:-1] / scale[:, None]
    bias = layer(weights).bias - jnp.matmul(center, kernel, precision="highest")
    return Params(kernel, bias, is_solved(state))


@compiled
def scores(
    config: Config, params: Params, features: Float[Array, "n features"]
) -> Float[Array, "n classes"]:
    """Logits."""
    x = jnp.asarray(features, float)
    return jnp.matmul(x, params.kernel, precision="highest") + params.bias[None]
