"""Rules that learn linear weights from one sample after another: Lyapunov's, LMS and RLS.

With x a sample, d its target and alpha = d - W'x the error before learning, Lyapunov's rule is

    u = (alpha - kappa E) / (beta + |x|^2),    W <- W + x u',    E <- d - W'x = kappa E + beta u,

so as beta goes to 0, the error after learning, E, shrinks by kappa with each step.
"""

import itertools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.scipy import linalg
from jaxtyping import Float

from tsr_jax.ops.vectors import times

BLOCK = 64
TINY = 1e-30


class State(NamedTuple):
    weights: Float[Array, "inputs outputs"]
    error: Float[Array, " outputs"]  # After the last sample was learned.


def step(
    state: State,
    x: Float[Array, " inputs"],
    target: Float[Array, " outputs"],
    kappa: float,
    beta: float,
) -> State:
    """Learns one sample. One that is all zeros teaches nothing, and leaves the weights alone.

    >>> state = step(State(jnp.zeros((2, 1)), jnp.ones(1)), jnp.ones(2), jnp.ones(1), 0.5, 0.0)
    >>> state.weights.tolist(), state.error.tolist()
    ([[0.25], [0.25]], [0.5])
    """
    before, energy = target - times(x, state.weights), jnp.square(x).sum()
    change = (before - kappa * state.error) / jnp.maximum(beta + energy, TINY)
    return State(state.weights + jnp.outer(x, change), before - energy * change)


@jax.jit
def epoch(
    state: State,
    x: Float[Array, "n inputs"],
    targets: Float[Array, "n outputs"],
    kappa: float,
    beta: float | Float[Array, " n"],
    key: Array | None = None,
) -> State:
    """What `step` gives on each sample in turn, but by matrix products. `key` shuffles the blocks.

    Within a block, each u depends linearly on those before it, which is a triangular system.
    LMS at rate r is the case of kappa = 0 and beta = 1 / r - |x|^2.
    """
    size = min(BLOCK, len(x))
    starts, places, eye = jnp.arange(0, len(x), size), jnp.arange(size), jnp.eye(size, dtype=bool)
    betas = jnp.broadcast_to(beta, len(x))
    powers = kappa ** jnp.arange(size + 1.0)
    fading = jnp.tril(powers[jnp.abs(places[:, None] - places[None])])

    # The inputs go in two halves, whose products a CPU runs side by side.
    spans = list(itertools.pairwise((0, x.shape[1] // 2, x.shape[1])))

    def learn(carry: tuple[list[Array], Array], start: Array) -> tuple[tuple, None]:
        weights, error = carry
        halves = [lax.dynamic_slice(x, (start, low), (size, high - low)) for low, high in spans]
        wanted, own = (lax.dynamic_slice_in_dim(each, start, size) for each in (targets, betas))
        # The last block reaches back to fill up. The samples that it meets again do nothing.
        steps = places + 1 - jnp.maximum(start + size - len(x), 0)
        decay = powers[jnp.maximum(steps, 0)]
        system = fading * own[None] + sum(times(half, half.T) for half in halves)
        system = jnp.where(eye, jnp.maximum(system, TINY), system)
        wanted -= jnp.outer(decay, error) + sum(map(times, halves, (w.T for w in weights)))
        changes = linalg.solve_triangular(
            system, jnp.where(steps[:, None] > 0, wanted, 0), lower=True
        )
        error = times(fading[-1] * own, changes) + decay[-1] * error
        return (
            [w + times(changes.T, h) for w, h in zip(weights, halves, strict=True)],
            error,
        ), None

    order = starts if key is None else jax.random.permutation(key, starts)
    parts = [state.weights[low:high].T for low, high in spans]
    weights, error = lax.scan(learn, (parts, state.error), order)[0]
    return State(jnp.hstack(weights).T, error)


def rls_epoch(
    weights: Float[Array, "inputs outputs"],
    inverse: Float[Array, "inputs inputs"],
    x: Float[Array, "n inputs"],
    targets: Float[Array, "n outputs"],
    forgetting: float,
) -> tuple[Array, Array]:
    """Recursive least squares. `inverse` is that of the inputs' correlation, and is updated too."""

    def learn(carry: tuple[Array, Array], sample: tuple[Array, Array]) -> tuple[tuple, None]:
        (weights, inverse), (x, target) = carry, sample
        direction = times(inverse, x)
        energy = forgetting + times(x, direction)
        weights += jnp.outer(direction / energy, target - times(x, weights))
        return (weights, (inverse - jnp.outer(direction, direction) / energy) / forgetting), None

    result: tuple[Array, Array] = lax.scan(learn, (weights, inverse), (x, targets))[0]
    return result
