"""Convex quadratic programmes in a box, by accelerated projected gradient."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Float, Int

STEPS_PER_CHECK = 10
# Problems up to this size cost more to start than to work on, so they go together on any device.
SMALL = 32
# The estimate of the curvature falls by this much with each step that it survives.
OPTIMISM = 0.93


class Solution(NamedTuple):
    x: Float[Array, "*batch n"]
    objective: Float[Array, "*batch"]
    gap: Float[Array, "*batch"]  # The objective is at most this far above its minimum.
    steps: Int[Array, "*batch"]
    converged: Bool[Array, "*batch"]


class _Iterate(NamedTuple):
    x: Array
    product: Array  # Q x
    ahead: Array  # The extrapolated point, at which the next gradient is taken.
    ahead_product: Array
    run: Array  # Steps since momentum was last dropped.
    curvature: Array


def bounds(
    x: Array, product: Array, linear: Array, upper: Array, tolerance: float | Array
) -> tuple[Array, Array]:
    """The objective at `x`, given `product` = Q x, and a lower bound on its minimum.

    By convexity the minimum is at least -y'Qy/2 - upper'max(0, linear - Qy), for any y. A y just
    beyond x does not pay a large `upper` for entries of the gradient that are almost zero.
    """
    quadratic = (x * product).sum(-1) / 2

    def below(stretch: float | Array) -> Array:
        return -(stretch**2) * quadratic - (upper * jax.nn.relu(linear - stretch * product)).sum(-1)

    return quadratic - (linear * x).sum(-1), jnp.maximum(below(1.0), below(1 + tolerance / 3))


@jax.jit
def solve(
    matrix: Float[Array, "*batch n n"],
    linear: Float[Array, "*#batch n"],
    upper: Float[Array, "*#batch n"] | float,
    start: Float[Array, "*#batch n"] | float = 0.0,
    tolerance: float | Array = 1e-4,
    allowed_gap: Float[Array, "*#batch"] | float = 0.0,
    max_steps: int | Array = 20_000,
) -> Solution:
    """Minimises x'Qx/2 - linear'x over 0 <= x <= upper, for a positive semi-definite `matrix` Q.

    It stops when the duality gap is at most `tolerance` times the objective's magnitude, plus
    `allowed_gap`. If `max_steps` come first, `converged` is false. `upper` must be finite.

    >>> solution = solve(jnp.eye(3), jnp.array([-1.0, 0.5, 9.0]), 2.0)
    >>> solution.x.round(2).tolist(), bool(solution.converged)
    ([0.0, 0.5, 2.0], True)
    """
    matrix = jnp.asarray(matrix, float)
    vectors = (
        jnp.broadcast_to(jnp.asarray(v, float), matrix.shape[:-1]) for v in (linear, upper, start)
    )
    one = functools.partial(_solve_one, tolerance, max_steps)
    for _ in matrix.shape[:-2]:
        one = jax.vmap(one) if matrix.shape[-1] <= SMALL else functools.partial(_each, one)
    return one(jnp.broadcast_to(allowed_gap, matrix.shape[:-2]), matrix, *vectors)


def _each(function: Callable[..., Solution], *batched: Array) -> Solution:
    """A CPU takes the problems in turn, so that each stays in its cache and stops when solved."""
    solution: Solution = lax.platform_dependent(
        *batched,
        cpu=lambda *arrays: lax.map(lambda one: function(*one), arrays),
        default=jax.vmap(function),
    )
    return solution


def _solve_one(
    tolerance: float | Array,
    max_steps: int | Array,
    allowed_gap: Array,
    matrix: Array,
    linear: Array,
    upper: Array,
    start: Array,
) -> Solution:
    """FISTA, scaled by the diagonal, which restarts when it overshoots and finds its own step."""
    diagonal = jnp.maximum(jnp.diagonal(matrix), 1e-20)

    def times(x: Array) -> Array:
        if len(x) <= SMALL:
            return (matrix * x[None]).sum(1)
        return jnp.matmul(matrix, x, precision="highest")

    def step(_: int, now: _Iterate) -> _Iterate:
        x = jnp.clip(
            now.ahead - (now.ahead_product - linear) / (now.curvature * diagonal), 0, upper
        )
        product, move = times(x), x - now.ahead
        bend, length, turn = jnp.stack(
            [
                move * (product - now.ahead_product),
                move * move * diagonal,
                move * diagonal * (x - now.x),
            ]
        ).sum(1)
        # No direction curves by more than the scaled matrix's trace, whatever rounding suggests.
        fits = (bend <= now.curvature * length) | (now.curvature >= len(x))
        run = jnp.where(turn < 0, 0, now.run + 1)
        momentum = run / (run + 3)
        taken = _Iterate(
            x,
            product,
            x + momentum * (x - now.x),
            product + momentum * (product - now.product),
            run,
            jnp.maximum(now.curvature * OPTIMISM, 1e-3),
        )
        retry = now._replace(curvature=jnp.minimum(1.5 * bend / length, len(x)))
        return jax.tree.map(functools.partial(jnp.where, fits), taken, retry)

    def report(now: _Iterate, steps: Array, best_below: Array) -> tuple[Solution, Array]:
        objective, below = bounds(now.x, now.product, linear, upper, tolerance)
        below = jnp.maximum(below, best_below)
        converged = objective - below <= tolerance * jnp.abs(objective) + allowed_gap
        return Solution(now.x, objective, objective - below, steps, converged), below

    def goes_on(carry: tuple[_Iterate, Solution, Array]) -> Array:
        return ~carry[1].converged & (carry[1].steps < max_steps) & jnp.isfinite(carry[1].gap)

    def advance(carry: tuple[_Iterate, Solution, Array]) -> tuple[_Iterate, Solution, Array]:
        now = lax.fori_loop(0, STEPS_PER_CHECK, step, carry[0])
        return now, *report(now, carry[1].steps + STEPS_PER_CHECK, carry[2])

    x = jnp.clip(start, 0, upper)
    first = _Iterate(x, times(x), x, times(x), jnp.zeros(()), jnp.ones(()))
    carry = (first, *report(first, jnp.zeros((), int), jnp.array(-jnp.inf, float)))
    solution: Solution = lax.while_loop(goes_on, advance, carry)[1]
    return solution
