"""The twin SVM's planes: each lies near one class's rows, S, and at least 1 from another's, R.

A plane z minimises |S z|^2 / 2 + ridge |z|^2 / 2 + c sum(max(0, 1 - R z)). Its dual is the box QP

    minimise a' R (S'S + ridge I)^-1 R' a / 2 - sum(a) over 0 <= a <= c,

and z = (S'S + ridge I)^-1 R' a. This is Jayadeva's, up to the sign of z, which no distance sees.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.scipy import linalg
from jaxtyping import Bool, Float

from tsr_jax.ops import box_qp

# float32 cannot hold a ridge much smaller than this share of the trace.
LEAST_RIDGE = 2e-6
# A round stops when this share is left of the gap that it began with.
ROUND_SHARE = 0.03

_einsum = functools.partial(jnp.einsum, precision="highest")


class Planes(NamedTuple):
    normals: Float[Array, "planes k"]
    multipliers: Float[Array, "planes n"]
    objective: Float[Array, " planes"]
    converged: Bool[Array, " planes"]


@jax.jit
def inverse_root(scatter: Float[Array, "k k"], ridge: float | Array) -> Float[Array, "k k"]:
    """The triangular W with W'W = (scatter + ridge I)^-1."""
    eye = jnp.eye(len(scatter))
    ridge = jnp.maximum(ridge, LEAST_RIDGE * jnp.trace(scatter))
    return linalg.solve_triangular(jnp.linalg.cholesky(scatter + ridge * eye), eye, lower=True)


@functools.partial(jax.jit, static_argnames="working")
def solve(
    far: Float[Array, "n k"],
    roots: Float[Array, "planes k k"],
    penalties: Float[Array, " planes"],
    start: Float[Array, "planes n"],
    working: int,
    tolerance: float,
    max_rounds: int,
    max_steps: int,
) -> Planes:
    """Planes that keep away from the same rows R, each near the S of its `inverse_root`.

    Rows of zeros are padding. A round solves each dual over the `working` multipliers that matter
    most, and keeps the rest: few rows hold a plane up, so most never need to be touched.
    """
    upper = jnp.where(far.any(1)[None], penalties[:, None], 0)

    def measure(multipliers: Array, half: Array) -> tuple[Planes, Array, Array, Array]:
        normals = _einsum("pi,pij->pj", half, roots)
        margins = _einsum("pk,nk->pn", normals, far)
        objective, below = box_qp.bounds(multipliers, margins, jnp.ones(()), upper, tolerance)
        gap = objective - below
        planes = Planes(normals, multipliers, objective, gap <= tolerance * -objective)
        return planes, half, margins, gap

    def one_round(carry: tuple) -> tuple:
        count, planes, half, margins, gap = carry
        every = planes.multipliers
        # Half the places go to rows in use and half to newcomers, or near copies would fill all.
        in_use = jnp.where(every < upper, jnp.abs(margins - 1) + 1e-3, margins - 1)
        newcomer = jnp.where(upper > 0, 1 - margins, -1e9)
        size = min(working, len(far))
        kept = lax.top_k(jnp.where(every > 0, in_use, newcomer - 1e3), size // 2)[1]
        planes_axis = jnp.arange(len(every))[:, None]
        others = jnp.where(every > 0, in_use, newcomer).at[planes_axis, kept].set(-jnp.inf)
        chosen = jnp.hstack([kept, lax.top_k(others, size - size // 2)[1]])
        old, limit, margin = (jnp.take_along_axis(a, chosen, 1) for a in (every, upper, margins))
        factor = _einsum("pwj,pij->pwi", far[chosen], roots)
        matrix = _einsum("pvi,pwi->pvw", factor, factor)
        linear = 1 - margin + (matrix * old[:, None]).sum(2)
        enough = jnp.where(
            planes.converged, jnp.inf, ROUND_SHARE * jnp.minimum(gap, -planes.objective)
        )
        new = box_qp.solve(matrix, linear, limit, old, tolerance / 4, enough, max_steps).x
        every = every.at[planes_axis, chosen].set(new)
        return count + 1, *measure(every, half + ((new - old)[..., None] * factor).sum(1))

    start = jnp.minimum(start, upper)
    first = measure(start, _einsum("pij,pj->pi", roots, _einsum("pn,nk->pk", start, far)))
    planes: Planes = lax.while_loop(
        lambda carry: ~carry[1].converged.all() & (carry[0] < max_rounds), one_round, (0, *first)
    )[1]
    return planes
