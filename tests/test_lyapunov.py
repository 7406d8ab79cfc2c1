import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jax.flatten_util import ravel_pytree
from sklearn.datasets import load_digits

from tsr_jax.heads import lyapunov_mlp, rbf
from tsr_jax.ops import adaptive

KEY = jax.random.key(0)
DIGITS, LABELS = load_digits(return_X_y=True)


def problem(seed, count):
    rng = np.random.default_rng(seed)
    state = adaptive.State(rng.normal(size=(9, 3)).astype(np.float32), np.ones(3, np.float32))
    return state, rng.uniform(size=(count, 9)), rng.normal(size=(count, 3))


@given(st.integers(0, 999), st.floats(0, 0.9375, width=32))
def test_the_error_after_learning_shrinks_by_kappa_as_beta_goes_to_zero(seed, kappa):
    def departure(beta):
        (state, x, targets), worst = problem(seed, 5), 0
        for count, (sample, target) in enumerate(zip(x, targets, strict=True), 1):
            state = adaptive.step(state, sample, target, kappa, beta)
            np.testing.assert_allclose(state.error, target - sample @ state.weights, atol=1e-5)
            worst = max(worst, np.abs(state.error - kappa**count).max())
        return worst

    assert departure(1.0) > departure(1e-2) > 1e-4 > departure(1e-7)


@given(
    st.integers(0, 999),
    st.sampled_from([1, 64, 150]),
    st.sampled_from([0, 0.1, 0.9]),
    st.sampled_from([1e-3, 5]),
)
def test_blocks_give_the_weights_of_the_papers_loop(seed, count, kappa, beta):
    state, x, targets = problem(seed, count)
    weights, error = state.weights.astype(float), state.error
    for sample, target in zip(x, targets, strict=True):
        weights += np.outer(sample, target - sample @ weights - kappa * error) / (
            beta + sample @ sample
        )
        error = target - sample @ weights
    result = adaptive.epoch(state, x, targets, float(kappa), float(beta))
    np.testing.assert_allclose(result.weights, weights, atol=1e-4)
    np.testing.assert_allclose(result.error, error, atol=1e-4)


def test_lms_and_rls_are_the_textbooks():
    state, x, targets = problem(0, 100)
    weights = state.weights.astype(float)
    for sample, target in zip(x, targets, strict=True):
        weights += 0.1 * np.outer(sample, target - sample @ weights)
    lms = adaptive.epoch(state, x, targets, 0.0, 10 - np.square(x).sum(1))
    np.testing.assert_allclose(lms.weights, weights, atol=1e-4)
    fading = 0.98 ** np.arange(100)[::-1, None]
    expected = np.linalg.solve(x.T @ (fading * x) + 0.98**100 * np.eye(9), x.T @ (fading * targets))
    rls, _ = adaptive.rls_epoch(jnp.zeros((9, 3)), jnp.eye(9), x, targets, 0.98)
    np.testing.assert_allclose(rls, expected, atol=1e-4)


@pytest.mark.parametrize("beta", [0.0, 1e-3])
def test_no_error_or_no_activation_gives_no_nan(beta):
    state = adaptive.State(jnp.ones((2, 1)), jnp.zeros(1))
    for x, target in (([1.0, 1], [2.0]), ([0.0, 0], [1.0])):
        stepped = adaptive.step(state, jnp.array(x), jnp.array(target), 0.1, beta)
        in_a_block = adaptive.epoch(state, jnp.array([x] * 3), jnp.array([target] * 3), 0.1, beta)
        for result in (stepped, in_a_block):
            np.testing.assert_array_equal(result.weights, state.weights)
            assert np.isfinite(result.error).all()


def fitted(**settings):
    config = rbf.Config(centres=80, **settings)
    return config, rbf.fit(
        config, KEY, DIGITS[:1000], LABELS[:1000], 10, (DIGITS[1000:], LABELS[1000:])
    )


def test_the_default_settles_near_least_squares_and_the_printed_rule_does_not():
    best, cured, printed = (
        fitted(**settings)[1].curves[-1]
        for settings in ({"rule": "least_squares"}, {}, {"centred": False, "final_gain": 1.0})
    )
    assert best[1] <= cured[1] < 1.1 * best[1] < 1.5 * best[1] < printed[1]
    assert cured[3] > best[3] - 0.01 > 0.9


def test_widths_come_from_the_nearest_centres_and_a_far_sample_is_harmless():
    config, params = fitted()
    apart = np.sort(np.linalg.norm(params.centres[:, None] - params.centres[None], axis=2))
    widths = config.widening * np.sqrt(np.square(apart[:, 1 : config.neighbours + 1]).mean(1))
    np.testing.assert_allclose(params.widths, widths, rtol=1e-4)
    later = rbf.update(config, params, jnp.full(64, 1e9), 3)
    assert np.isfinite(rbf.scores(config, later, np.r_[DIGITS[:5], np.full((1, 64), 1e9)])).all()


def test_one_update_an_epoch_learns_too_and_overflow_is_not_convergence():
    losses = fitted(update="epoch")[1].curves[:, 1]
    assert (np.diff(losses) < 0).all()
    assert fitted()[1].converged
    assert not fitted(rule="lms", rate=1e-4, epochs=2)[1].converged
    assert not fitted(rule="rls", forgetting=0.1, epochs=1)[1].converged


def test_identical_samples_are_learned():
    config, x = dataclasses.replace(rbf.Config(), epochs=3), np.repeat(np.eye(2), 5, 0)
    for features in (x, 0 * x):
        params = rbf.fit(config, KEY, features, x[:, 1].astype(int), 2)
        assert np.isfinite(rbf.scores(config, params, x)).all()


def test_the_multilayer_step_is_the_rule_on_the_whole_jacobian():
    rng, config = np.random.default_rng(0), lyapunov_mlp.Config(beta=0.3)
    weights = tuple(jnp.array(rng.normal(size=shape)) for shape in ((5, 3), (4, 2)))
    x, target, error = (jnp.array(rng.normal(size=size)) for size in (4, 2, 2))
    flat, unflatten = ravel_pytree(weights)
    jacobian = jax.jacobian(lambda values: lyapunov_mlp.forward(unflatten(values), x))(flat)
    wanted = target - lyapunov_mlp.forward(weights, x) - config.kappa * error
    expected = flat + jacobian.T @ np.linalg.solve(jacobian @ jacobian.T + 0.3 * np.eye(2), wanted)
    stepped, _ = lyapunov_mlp.step(config, weights, error, x, target)
    np.testing.assert_allclose(ravel_pytree(stepped)[0], expected, atol=1e-5)
