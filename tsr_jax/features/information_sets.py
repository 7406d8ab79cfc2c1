"""Information sets (Ansari and Hanmandlu, 2024). Equation numbers are the paper's.

`x` holds source values, `mu` their memberships and `nu` their non-memberships. An entropy or a
transform is given term by term, as the terms are what the paper uses as features: the equation's
own value is their mean. A parameter may be an array, which makes the "adaptive" forms.
"""

import functools
import math
from collections.abc import Callable

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

Cubic = tuple[ArrayLike, ArrayLike, ArrayLike, ArrayLike]  # a, b, c and d, highest power first.
TNorm = Callable[[Array, Array], Array]

LINEAR: Cubic = (0, 0, 1, 0)


def _power(x: ArrayLike, exponent: ArrayLike) -> Array:
    """Has a finite gradient at 0."""
    is_zero = jnp.equal(x, 0)
    return jnp.where(is_zero, jnp.equal(exponent, 0) * 1.0, jnp.where(is_zero, 1.0, x) ** exponent)


# Memberships.


def gaussian_membership(x: Array, axis: int | tuple[int, ...] = -1) -> Array:
    """Eq. 1, with the mean and the variance of the values along `axis`. Equal values give 1."""
    squared = jnp.square(x - x.mean(axis, keepdims=True))
    rounding = 1e-10 * jnp.square(x).mean(axis, keepdims=True) + 1e-18
    return jnp.exp(-squared / (2 * (squared.mean(axis, keepdims=True) + rounding)))


def sugeno_complement(mu: Array, s: ArrayLike) -> Array:
    return (1 - mu) / (1 + s * mu)


def yager_complement(mu: Array, s: ArrayLike) -> Array:
    return _power(jnp.maximum(1 - _power(mu, s), 0), 1 / s)


def pervasive_membership(mu: Array, nu: Array, k: ArrayLike = 1) -> Array:
    """Eq. 30, and with k = 1 the bracket of Eq. 8."""
    return _power(mu, k) + _power(nu, k)


def hesitancy(mu: Array, nu: Array, k: ArrayLike = 1) -> Array:
    """Eq. 10, and with k = 1 Eqs. 7 and 9."""
    return 1 - pervasive_membership(mu, nu, k)


def hesitancy_increment(mu: Array, nu: Array, k: ArrayLike) -> Array:
    """Eqs. 11 and 12, which `incremental_hesitancy` stands in for."""
    return hesitancy(mu, nu, k) - hesitancy(mu, nu)


# The two general entropies.


def gain(x: ArrayLike, cubic: Cubic, eta: ArrayLike = 1) -> Array:
    """exp(-(a x^3 + b x^2 + c x + d)^eta)."""
    a, b, c, d = cubic
    return jnp.exp(-_power(((a * x + b) * x + c) * x + d, eta))


def hanman_anirban(x: Array, cubic: Cubic, eta: ArrayLike = 1) -> Array:
    """Eqs. 2 and 4."""
    return x * gain(x, cubic, eta)


def mamta_hanman(
    x: Array,
    a: ArrayLike = 1,
    b: ArrayLike = 0,
    alpha: ArrayLike = 1,
    beta: ArrayLike = 1,
    eta: ArrayLike = 1,
) -> Array:
    """Eqs. 22 and 52: x^beta exp(-(a x^alpha + b)^eta)."""
    return _power(x, beta) * gain(_power(x, alpha), (0, 0, a, b), eta)


def normalised_entropy(p: Array, cubic: Cubic = LINEAR, eta: ArrayLike = 1) -> Array:
    """Eq. 16, summed over the last axis: 0 for a certain outcome, and 1 for equally likely ones."""
    certain, uniform = gain(1.0, cubic, eta), gain(1 / p.shape[-1], cubic, eta)
    return (hanman_anirban(p, cubic, eta).sum(-1) - certain) / (uniform - certain)


# Their special cases.


def information(x: Array, mu: Array) -> Array:
    """Eq. 3. With a pervasive membership, Eqs. 8 and 31."""
    return x * mu


def hanman_transform(x: Array, mu: Array, eta: ArrayLike = 1, beta: ArrayLike = 1) -> Array:
    """Eq. 5. With a pervasive membership, Eq. 34; with `beta`, Eq. 53."""
    return mamta_hanman(x, mu, beta=beta, eta=eta)


def jyotsana_hanman(
    mu: Array, cubic: Cubic = LINEAR, eta: ArrayLike = 1, other: Cubic | None = None
) -> Array:
    """Eqs. 15 and 18; by default Eq. 17; with `other` for the complement, Eq. 21."""
    return hanman_anirban(mu, cubic, eta) + hanman_anirban(1 - mu, other or cubic, eta)


def fuzzy_mamta_hanman(
    mu: Array,
    nu: Array,
    a: tuple[ArrayLike, ArrayLike] = (1, 1),
    b: tuple[ArrayLike, ArrayLike] = (0, 0),
    alpha: ArrayLike = 1,
    beta: ArrayLike = 1,
    eta: ArrayLike = 1,
) -> Array:
    """With nu = 1 - mu, Eqs. 23, 24 and 27. `a` and `b` have an entry for mu and one for nu."""
    inside = mamta_hanman(mu, a[0], b[0], alpha, beta, eta)
    return inside + mamta_hanman(nu, a[1], b[1], alpha, beta, eta)


def fuzzy_transform(x: Array, mu: Array, eta: ArrayLike = 1) -> Array:
    """Eq. 19."""
    return fuzzy_mamta_hanman(mu, 1 - mu, (x, x), eta=eta)


def incremental_hesitancy(mu: Array, nu: Array, k: ArrayLike, beta: ArrayLike = 1) -> Array:
    """Eq. 13; with `beta`, Eq. 25."""
    return fuzzy_mamta_hanman(mu, nu, beta=beta, eta=k - 1)


def mean_hesitancy(mu: Array, nu: Array, k: ArrayLike, axis: int = -1) -> Array:
    """Eq. 14."""
    return incremental_hesitancy(mu, nu, k).mean(axis)


def hesitancy_of(x: Array, k: float, s: float, axis: int = -1) -> Array:
    """The paper's features: Eq. 13 of Gaussian memberships and their Yager complements."""
    mu = gaussian_membership(x, axis)
    return incremental_hesitancy(mu, yager_complement(mu, s), k)


def intuitionistic_transform(
    x: Array, mu: Array, nu: Array, k: ArrayLike, beta: ArrayLike = 1
) -> Array:
    """Eq. 20; with `beta`, Eq. 26."""
    return fuzzy_mamta_hanman(mu, nu, (x, x), beta=beta, eta=k - 1)


def hybrid_transforms(
    x: Array, mu: Array, nu: Array, k: ArrayLike, beta: ArrayLike = 1
) -> tuple[Array, Array]:
    """Eqs. 28 and 29."""
    with_a = functools.partial(fuzzy_mamta_hanman, mu, nu, beta=beta, eta=k - 1)
    return with_a((x, 1)), with_a((1, x))


def histogram_entropy(mu: Array, nu: Array, frequency: Array, level: ArrayLike = 1) -> Array:
    """Eq. 35; given the grey levels, Eq. 36."""
    return fuzzy_mamta_hanman(mu, nu, (level, level), alpha=frequency)


def binned_transform(mu: Array, nu: Array, frequency: Array, level: Array, bins: int) -> Array:
    """Eq. 37: a mean for each of `bins` equal runs of the last axis."""
    terms = histogram_entropy(mu, nu, frequency, level)
    return terms.reshape(*terms.shape[:-1], bins, -1).mean(-1)


# T-norms, on values from 0 to 1.


def frank(x: Array, y: Array, s: float) -> Array:
    """Eq. 50, which Eq. 32 misprints. At s = 1 it is the product."""
    if s == 1:
        return x * y
    log = math.log(s)
    return jnp.log1p(jnp.expm1(x * log) * jnp.expm1(y * log) / (s - 1)) / log


def dombi(x: Array, y: Array, k: float) -> Array:
    """Eq. 33, multiplied out so that it is defined at 0."""
    larger = jnp.maximum(jnp.maximum(x, y), 1e-18)
    odds = _power(_power((1 - x) * y / larger, k) + _power((1 - y) * x / larger, k), 1 / k)
    return x * y / larger / jnp.maximum(x * y / larger + odds, 1e-18)


def yager(x: Array, y: Array, k: float) -> Array:
    return jnp.maximum(1 - _power(_power(1 - x, k) + _power(1 - y, k), 1 / k), 0)


def merged_information(x: Array, mu: Array, axis: int = 0) -> Array:
    """Eqs. 41 and 42. The paper calls this a t-norm, but it gives 0.707 for two ones."""
    length = _power(jnp.square(x).sum(axis), 0.5)
    return x.prod(axis) / jnp.maximum(length, 1e-18) * mu.min(axis)


# The Hanman law: a gradient compares independent sources, and a divergence dependent ones.


def gradient(x: Array, mu_x: Array, y: Array, mu_y: Array) -> Array:
    """Eq. 38."""
    return information(x, mu_x) - information(y, mu_y)


def divergence(x: Array, mu_x: Array, mu_y: Array) -> Array:
    """Eq. 39."""
    return gradient(x, mu_x, x, mu_y)


def joint_divergence(
    x: Array, mu_x: Array, others: Array, mu_others: Array, t_norm: TNorm = jnp.multiply
) -> Array:
    """The last line of Eq. 40. The sources that `x` depends on lie along the first axis."""
    return divergence(x, mu_x, functools.reduce(t_norm, information(others, mu_others)))


def transform_gradient(x: Array, mu_x: Array, y: Array, mu_y: Array, k: ArrayLike = 2) -> Array:
    """Eq. 43; with pervasive memberships and `k`, Eq. 45."""
    return hanman_transform(x, mu_x, k - 1) - hanman_transform(y, mu_y, k - 1)


def transform_divergence(x: Array, mu_x: Array, y: Array, mu_y: Array, k: ArrayLike = 2) -> Array:
    """Eq. 44; with pervasive memberships and `k`, Eq. 46."""
    return x * (
        gain(information(x, mu_x), LINEAR, k - 1) - gain(information(y, mu_y), LINEAR, k - 1)
    )


def threshold_condition(mu_green: Array, green: Array, mu_red: Array, red: Array) -> Array:
    """Eq. 47, for each level of two histograms. The paper thresholds at the level of its least."""
    return transform_gradient(mu_green, green, mu_red, red)
