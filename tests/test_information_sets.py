"""The paper's mathematics, against values worked from its printed equations, and by properties."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.datasets import make_blobs

from tsr_jax.encoders import multiscale
from tsr_jax.features import color, hog
from tsr_jax.features import information_sets as sets
from tsr_jax.heads import hanman

X, Y, MU, NU, K = map(jnp.float32, (0.8, 0.4, 0.6, 0.3, 3))
CUBIC = (0.5, -0.2, 0.7, 0.1)
shares = st.floats(0, 1, width=32, allow_subnormal=False)


def e(x):
    return math.exp(-x)


def cubic(x):
    return 0.5 * x**3 - 0.2 * x**2 + 0.7 * x + 0.1


@pytest.mark.parametrize(
    ("function", "arguments", "expected"),
    [
        (sets.sugeno_complement, (MU, 0.5), 0.4 / 1.3),
        (sets.yager_complement, (MU, 2), 0.8),
        (sets.hanman_anirban, (X, CUBIC), 0.8 * e(cubic(0.8))),
        (sets.information, (X, MU), 0.48),
        (sets.hanman_transform, (X, MU), 0.8 * e(0.48)),
        (sets.hesitancy, (MU, NU), 0.1),
        (sets.hesitancy, (MU, NU, K), 1 - 0.216 - 0.027),
        (sets.hesitancy_increment, (MU, NU, K), 0.6 * (1 - 0.36) + 0.3 * (1 - 0.09)),
        (sets.incremental_hesitancy, (MU, NU, K), 0.6 * e(0.36) + 0.3 * e(0.09)),
        (sets.incremental_hesitancy, (MU, NU, K, 2), 0.36 * e(0.36) + 0.09 * e(0.09)),
        (sets.jyotsana_hanman, (MU, CUBIC, 2), 0.6 * e(cubic(0.6) ** 2) + 0.4 * e(cubic(0.4) ** 2)),
        (sets.jyotsana_hanman, (MU,), 0.6 * e(0.6) + 0.4 * e(0.4)),
        (sets.jyotsana_hanman, (MU, CUBIC, 1, sets.LINEAR), 0.6 * e(cubic(0.6)) + 0.4 * e(0.4)),
        (sets.fuzzy_transform, (X, MU, 2), 0.6 * e(0.48**2) + 0.4 * e(0.32**2)),
        (sets.intuitionistic_transform, (X, MU, NU, K), 0.6 * e(0.48**2) + 0.3 * e(0.24**2)),
        (sets.mamta_hanman, (X, 0.5, 0.1, 2, 0.3, 3), 0.8**0.3 * e(0.42**3)),
        (
            sets.fuzzy_mamta_hanman,
            (MU, NU, (2, 3), (0.1, 0.2), 2, 2, 2),
            0.36 * e(0.82**2) + 0.09 * e(0.47**2),
        ),
        (
            sets.hybrid_transforms,
            (X, MU, NU, K),
            (0.6 * e(0.48**2) + 0.3 * e(0.09), 0.6 * e(0.36) + 0.3 * e(0.24**2)),
        ),
        (sets.pervasive_membership, (MU, NU, 2), 0.45),
        (sets.frank, (MU, NU, 2), math.log2(1 + (2**0.6 - 1) * (2**0.3 - 1))),
        (sets.dombi, (MU, NU, 2), 1 / (1 + math.hypot(2 / 3, 7 / 3))),
        (sets.yager, (MU, NU, 2), 1 - math.hypot(0.4, 0.7)),
        (sets.histogram_entropy, (MU, NU, Y), 0.6 * e(0.6**0.4) + 0.3 * e(0.3**0.4)),
        (sets.histogram_entropy, (MU, NU, Y, X), 0.6 * e(0.8 * 0.6**0.4) + 0.3 * e(0.8 * 0.3**0.4)),
        (sets.gradient, (X, MU, Y, NU), 0.48 - 0.12),
        (sets.divergence, (X, MU, NU), 0.8 * 0.3),
        (
            sets.joint_divergence,
            (X, MU, jnp.array([0.4, 0.5]), jnp.array([0.3, 0.8])),
            0.8 * (0.6 - 0.048),
        ),
        (sets.merged_information, (jnp.array([0.3, 0.4]), jnp.array([0.6, 0.5])), 0.12),
        (sets.transform_gradient, (X, MU, Y, NU), 0.8 * e(0.48) - 0.4 * e(0.12)),
        (sets.transform_gradient, (X, MU, Y, NU, K), 0.8 * e(0.48**2) - 0.4 * e(0.12**2)),
        (sets.transform_divergence, (X, MU, Y, NU), 0.8 * (e(0.48) - e(0.12))),
        (sets.transform_divergence, (X, MU, Y, NU, K), 0.8 * (e(0.48**2) - e(0.12**2))),
        (sets.threshold_condition, (MU, X, NU, Y), 0.6 * e(0.48) - 0.3 * e(0.12)),
    ],
)
def test_worked_values(function, arguments, expected):
    np.testing.assert_allclose(function(*arguments), expected, rtol=2e-5)


def test_the_gaussian_is_a_gain_and_means_are_of_the_terms():
    x = jnp.array([0.1, 0.5, 0.6, 0.9])
    mean, variance = float(x.mean()), float(x.var())
    normal, mu = stats.norm(mean, variance**0.5), sets.gaussian_membership(x)
    np.testing.assert_allclose(mu, normal.pdf(x) / normal.pdf(mean), rtol=1e-5)
    as_cubic = (0, 1 / (2 * variance), -mean / variance, mean**2 / (2 * variance))
    np.testing.assert_allclose(sets.hanman_anirban(x, as_cubic), sets.information(x, mu), rtol=1e-5)
    assert sets.mean_hesitancy(jnp.array([1.0, 0.6]), jnp.array([0.0, 0.3]), 3) == pytest.approx(
        (e(1) + 0.6 * e(0.36) + 0.3 * e(0.09)) / 2
    )
    terms = sets.histogram_entropy(mu, 1 - mu, x, x)
    np.testing.assert_allclose(
        sets.binned_transform(mu, 1 - mu, x, x, 2), [terms[:2].mean(), terms[2:].mean()]
    )
    np.testing.assert_allclose(sets.gaussian_membership(jnp.full(7, 0.3)), 1, atol=1e-3)


@given(st.integers(2, 9), st.integers(0, 99))
def test_normalised_entropy_runs_from_certain_to_uniform(count, seed):
    rows = np.stack(
        [
            np.eye(count)[0],
            np.full(count, 1 / count),
            np.random.default_rng(seed).dirichlet([1] * count),
        ]
    )
    certain, uniform, other = sets.normalised_entropy(jnp.array(rows))
    assert (certain, uniform) == pytest.approx((0, 1), abs=1e-5)
    assert 0 <= other <= 1


@pytest.mark.parametrize("complement", [sets.sugeno_complement, sets.yager_complement])
@given(shares, shares, st.floats(0.4, 2))
def test_complements_reverse_order_and_undo_themselves(complement, a, b, s):
    assert complement(jnp.array([0.0, 1.0]), s).tolist() == [1, 0]
    assert (complement(a, s) - complement(b, s)) * (a - b) <= 1e-7
    assert float(complement(complement(a, s), s)) == pytest.approx(a, abs=2e-3)


@pytest.mark.parametrize("t_norm", [sets.frank, sets.dombi, sets.yager])
@given(shares, shares, shares, st.sampled_from([0.5, 1, 2, 5]))
def test_t_norms_have_the_four_properties(t_norm, a, b, c, k):
    def norm(x, y, k):
        return float(t_norm(jnp.float32(x), jnp.float32(y), k))

    assert norm(a, 1, k) == pytest.approx(a, abs=1e-5)
    assert norm(a, b, k) == pytest.approx(norm(b, a, k), abs=1e-6)
    assert norm(a, norm(b, c, k), k) == pytest.approx(norm(norm(a, b, k), c, k), abs=1e-3)
    assert (norm(a, b, k) - norm(a, c, k)) * (b - c) >= -1e-6


@given(shares, shares, st.floats(1, 5))
def test_hesitancy_is_a_share_and_like_sources_do_not_diverge(x, mu, k):
    nu = sets.yager_complement(mu, 0.5)
    assert -1e-6 <= sets.hesitancy(mu, nu) <= sets.hesitancy(mu, nu, k) + 1e-6 <= 1 + 2e-6
    assert (
        sets.transform_gradient(x, mu, x, mu, k) == sets.transform_divergence(x, mu, x, mu, k) == 0
    )


def test_gradients_are_finite_at_the_ends():
    rows = jnp.array([[0.0, 0, 0], [0, 1, 2], [0, 0, 90]])
    assert np.isfinite(
        jax.jit(jax.vmap(jax.grad(lambda x: sets.hesitancy_of(x, 2.3, 0.5).sum())))(rows)
    ).all()


def plain_hesitancy(x, axis):
    mu = np.exp(-0.5 * stats.zscore(x, axis) ** 2)
    nu = (1 - mu**0.5) ** 2
    return mu * np.exp(-(mu**1.3)) + nu * np.exp(-(nu**1.3))


def test_deep_hesitancy_is_over_the_channels_of_each_pixel():
    maps = np.random.default_rng(0).random((2, 3, 3, 8))
    for form, expected in (
        ("hesitancy", plain_hesitancy(maps, 3)),
        ("mean_hesitancy", plain_hesitancy(maps, 3).mean(3)),
    ):
        features = multiscale.map_features(multiscale.Config(form=form), jnp.array(maps))
        np.testing.assert_allclose(features, expected.reshape(2, -1), atol=1e-5)


@pytest.mark.parametrize(
    ("tap", "form", "count"),
    [
        ("dense", "maps", 100),
        ("first", "maps", 25_088),
        ("second", "maps", 6400),
        ("first", "mean_hesitancy", 784),
        ("second", "mean_hesitancy", 100),
    ],
)
def test_the_network_has_the_feature_counts_of_tables_6_and_7(tap, form, count):
    encoder = multiscale.Encoder(multiscale.Config(tap=tap, form=form))
    vectors, _ = jax.eval_shape(
        encoder.init_with_output, jax.random.key(0), jnp.zeros((2, 32, 32, 3))
    )
    assert vectors["embedding"].shape == (2, count)


def test_contrast_normalisation_removes_level_and_gain():
    x = jax.random.normal(jax.random.key(0), (1, 14, 14, 4))
    np.testing.assert_allclose(
        multiscale.normalise_contrast(5 * x + 3), multiscale.normalise_contrast(x), atol=1e-3
    )


def test_colour_features_are_histograms_of_normalised_channels_and_hog():
    image = np.random.default_rng(0).integers(1, 256, (1, 32, 32, 3)).astype(np.uint8)
    normalised = (image / image.sum(3, keepdims=True)).reshape(-1, 3).T + 1e-9
    counts = np.array([np.histogram(channel, 15, (0, 1))[0] for channel in normalised]) / 1024
    means = [
        stats.binned_statistic(c, plain_hesitancy(c, 0), "mean", 15, (0, 1))[0] for c in normalised
    ]
    shape = hog.describe(image @ np.array([0.299, 0.587, 0.114]), cell=8)[0]
    for kind, expected in (
        ("histogram", counts),
        ("hesitancy", plain_hesitancy(counts, 1)),
        ("mean_hesitancy", np.nan_to_num(means)),
    ):
        features = color.describe(image, kind)[0]
        assert features.shape == (369,)
        np.testing.assert_allclose(features, [*expected.ravel(), *shape], atol=2e-4)


def all_pairs(config, train, labels, x):
    """Eqs. 49 to 53, a pair at a time."""
    least = []
    for label in range(labels.max() + 1):
        errors = np.minimum(np.abs(train[labels == label] - x) / np.ptp(train, axis=0), 1)
        pairs = list(zip(*np.triu_indices(len(errors), 1), strict=True)) or [(0, 0)]
        s, powers = config.s, config.s**errors - 1
        merged = [np.log(1 + powers[i] * powers[k] / (s - 1)) / np.log(s) for i, k in pairs]
        least.append(min(np.mean(m**config.beta * np.exp(-np.exp(-m) * m)) for m in merged))
    return np.array(least)


@pytest.mark.parametrize(
    "config", [hanman.Config(s, beta, shortlist=0) for s, beta in ((2, 0.3), (5, 1), (0.3, 0.3))]
)
@given(seed=st.integers(0, 999))
def test_the_hanman_classifier_is_the_all_pairs_formula(config, seed):
    rng, labels = np.random.default_rng(seed), np.repeat([0, 1, 2, 3], [9, 1, 2, 14])
    train, test = np.split(
        rng.normal(size=(31, 12)).clip(0).astype(np.float32) * rng.uniform(1, 99, 12), [26]
    )
    scores = hanman.scores(config, hanman.fit(config, jax.random.key(0), train, labels, 4), test)
    np.testing.assert_allclose(
        -scores, [all_pairs(config, train, labels, x) for x in test], rtol=3e-4, atol=1e-6
    )


@given(seed=st.integers(0, 999))
def test_the_shortlist_finds_the_same_best_and_never_flatters_a_class(seed):
    x, labels = make_blobs(130, 12, centers=10, cluster_std=4, random_state=seed)
    params = hanman.fit(hanman.Config(), jax.random.key(0), x[:110], labels[:110], 11)
    quick, full = (hanman.scores(hanman.Config(shortlist=n), params, x[110:]) for n in (5, 0))
    np.testing.assert_allclose(quick.max(1), full.max(1), rtol=3e-4)
    assert (quick <= full + 1e-4).all()


def test_a_large_class_keeps_samples_from_each_of_its_clusters():
    rng = np.random.default_rng(0)
    x = rng.normal(0, 0.01, (520, 4)) + np.repeat(np.eye(4), [490, 10, 10, 10], axis=0)
    params = hanman.fit(
        hanman.Config(class_size=12), jax.random.key(0), x, np.arange(520) // 510, 2
    )
    assert params.counts.tolist() == [12, 10]
    assert set(params.samples[0].argmax(1).tolist()) == {0, 1, 2}
