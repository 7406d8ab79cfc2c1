"""The contract that every head must meet, and what is particular to each."""

import importlib
import pkgutil

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import make_blobs
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.neighbors import NearestCentroid
from sklearn.preprocessing import normalize

from tsr_jax import heads
from tsr_jax.errors import UserError
from tsr_jax.heads import gallery, svm

KEY = jax.random.key(0)
HEADS = [found.name for found in pkgutil.iter_modules(heads.__path__)]


@pytest.mark.parametrize("name", HEADS)
def test_contract(name):
    head = importlib.import_module(f"tsr_jax.heads.{name}")
    features, labels = make_blobs(120, 8, centers=3, random_state=0)
    labels[labels == 2] = 3  # Class 2 has no example.
    params = head.fit(head.Config(), KEY, features[:90], labels[:90], 4)
    assert isinstance(params, head.Params)
    assert params.converged
    scores = jax.jit(head.scores, static_argnums=0)(head.Config(), params, features[90:])
    assert scores.shape == (30, 4)
    assert np.isfinite(scores).all()
    np.testing.assert_array_equal(scores.argmax(1), labels[90:])
    assert np.isfinite(head.scores(head.Config(), params, np.zeros((1, 8)))).all()
    for x, classes, cause in (
        (features * np.nan, 4, "finite"),
        (features, 3, "from 0 to 2"),
        (labels, 4, "expected"),
    ):
        with pytest.raises(UserError, match=cause):
            head.fit(head.Config(), KEY, x, labels, classes)


@given(st.integers(0, 999), st.floats(1e-3, 1e3))
def test_gallery_scores_are_cosines_to_mean_directions(seed, scale):
    features = np.random.default_rng(seed).standard_normal((20, 5)) * scale
    labels = np.arange(20) % 4
    params = gallery.fit(gallery.Config(), KEY, features, labels, 4)
    centroids = NearestCentroid().fit(normalize(features), labels).centroids_
    scores = gallery.scores(gallery.Config(), params, features)
    np.testing.assert_allclose(scores, cosine_similarity(features, centroids), atol=1e-5)


def test_scores_follow_a_config_that_is_changed_in_place():
    features, labels = make_blobs(60, 4, centers=3, random_state=0)
    config = svm.Config(width_search=[])
    params = svm.fit(config, KEY, features, labels, 3)
    for kernel in ("gaussian", "linear", "wavelet", "gaussian"):
        config.kernel = kernel
        expected = svm.scores.__wrapped__(config, params, features)
        np.testing.assert_allclose(svm.scores(config, params, features), expected, atol=1e-3)
