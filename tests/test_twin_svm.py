import dataclasses

import cvxopt
import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import datasets
from sklearn.model_selection import train_test_split
from sklearn.svm import SVC

from tsr_jax.heads import svm, twin_svm
from tsr_jax.ops import box_qp, kernels, twin_planes
from tsr_jax.ops.vectors import center_and_scale

KEY = jax.random.key(0)


def reference_qp(matrix, linear, upper):
    n = len(matrix)
    limits = np.vstack([-np.eye(n), np.eye(n)]), np.r_[np.zeros(n), np.broadcast_to(upper, n)]
    problem = (cvxopt.matrix(np.asarray(a, float)) for a in (matrix, -linear, *limits))
    result = cvxopt.solvers.qp(*problem, options={"show_progress": False, "reltol": 1e-9})
    return np.ravel(result["x"]), result["primal objective"]


def accuracy(head, config, x, labels, new, new_labels, **more):
    params = head.fit(config, KEY, x, labels, int(labels.max()) + 1, **more)
    scores = np.asarray(head.scores(config, params, new))
    assert params.converged
    assert np.isfinite(scores).all()
    return (scores.argmax(1) == new_labels).mean()


@given(st.integers(0, 999), st.sampled_from([3, 40]), st.sampled_from([0.05, 1.0, 20.0]))
def test_a_batch_of_qps_matches_cvxopt_and_its_gap_is_true(seed, rank, upper):
    rng = np.random.default_rng(seed)
    factors = rng.normal(size=(2, 30, rank)) * rng.uniform(0.1, 2, (2, 30, 1))
    matrices, linear = factors @ factors.swapaxes(1, 2), rng.normal(1, 1, (2, 30))
    solution = box_qp.solve(matrices, linear, upper)
    best = np.array(
        [reference_qp(*problem, upper)[1] for problem in zip(matrices, linear, strict=True)]
    )
    assert solution.converged.all()
    assert 0 <= solution.x.min() <= solution.x.max() <= np.float32(upper)
    np.testing.assert_allclose(solution.objective, best, rtol=1e-4)
    assert (solution.objective - solution.gap <= best + 1e-4 * np.abs(best)).all()


def test_the_solver_says_when_it_has_not_got_there():
    factor = np.random.default_rng(0).normal(size=(50, 50))
    stopped = box_qp.solve(factor @ factor.T, np.ones(50), 100.0, max_steps=10)
    assert (stopped.steps, stopped.converged) == (10, False)
    assert not box_qp.solve(np.full((2, 2), np.nan), np.ones(2), 1.0).converged
    np.testing.assert_array_equal(
        box_qp.solve(np.zeros((2, 2)), np.array([1.0, -1]), 3.0).x, [3, 0]
    )


@given(st.integers(0, 999), st.floats(0.3, 3))
def test_kernels_are_the_papers(seed, width):
    x, y = np.random.default_rng(seed).normal(size=(2, 6, 20)).astype(np.float32) / 3
    u2 = np.square((x[:, None] - y[None]).astype(float) / width)
    expected = {
        "gaussian": np.exp(-u2.sum(2) / 2),
        "wavelet": (20 - u2.sum(2)) * np.exp(-u2.sum(2) / 2) / 20,
        "wavelet_product": ((1 - u2) * np.exp(-u2 / 2)).prod(2),
        "linear": x @ y.T,
    }
    for name, kernel in kernels.KERNELS.items():
        np.testing.assert_allclose(kernel(x, y, width), expected[name], atol=1e-5)
        assert np.isfinite(kernel(x, y * 1e6, width)).all()


def test_a_small_working_set_finds_the_whole_duals_plane():
    x, labels = datasets.make_classification(200, 6, flip_y=0.2, random_state=0)
    rows = np.c_[x, np.ones(200)].astype(np.float32)
    for own in (0, 1):
        near, far = rows[labels == own], rows[labels != own]
        root, padded = (
            twin_planes.inverse_root(near.T @ near, 0.1),
            np.pad(far, ((0, 120 - len(far)), (0, 0))),
        )
        planes = twin_planes.solve(
            padded, root[None], np.array([0.7]), np.zeros((1, 120)), 32, 1e-4, 200, 2000
        )
        back = np.linalg.solve(near.T @ near + 0.1 * np.eye(7), far.T)
        multipliers, best = reference_qp(far @ back, np.ones(len(far)), 0.7)
        assert planes.converged[0]
        assert planes.objective[0] == pytest.approx(best, rel=1e-4)
        np.testing.assert_allclose(planes.normals[0], back @ multipliers, atol=5e-3)


def test_two_crossing_lines_get_a_plane_each():
    """No one plane parts them: it is the case that the twin SVM was made for."""
    along = np.r_[np.linspace(-3, -0.5, 20), np.linspace(0.5, 3, 20)]
    x, labels = np.r_[np.c_[along, along], np.c_[along, -along]], np.repeat([0, 1], 40)
    x, labels = x[x[:, 1] < 2], labels[x[:, 1] < 2]
    assert accuracy(twin_svm, twin_svm.Config("linear", 0.01, 0.01), x, labels, x, labels) > 0.95


@pytest.mark.parametrize("kernel", kernels.KERNELS)
def test_defaults_cope_with_awkward_features(kernel):
    """Copies, constants, units far apart, an offset, 100:1 imbalance and a class of one."""
    x, labels = datasets.make_blobs([600, 12, 2], 6, cluster_std=0.6, random_state=1)
    x = np.c_[x * [1, 1, 1, 1e4, 1, 1] + 1e3, np.full(len(x), 0.1)]
    kept = np.concatenate([np.flatnonzero(labels == label)[::2] for label in range(3)])
    train, new = np.r_[kept, kept[labels[kept] == 0]], np.r_[kept, np.flatnonzero(labels < 2)]
    config = twin_svm.Config(kernel)
    assert accuracy(twin_svm, config, x[train], labels[train], x[new], labels[new]) == 1


@pytest.mark.parametrize("head", [twin_svm, svm])
def test_new_samples_of_rare_classes_are_not_given_to_the_common_one(head):
    rng, labels, new_labels = (
        np.random.default_rng(0),
        np.repeat([0, 1, 2], [200, 2, 2]),
        np.arange(300) % 3,
    )
    x, new = (rng.normal(size=(len(y), 4)) + 5 * np.eye(3, 4)[y] for y in (labels, new_labels))
    assert accuracy(head, head.Config(), x, labels, new, new_labels) > 0.95


@pytest.mark.parametrize("landmarks", [200, 500])
def test_digits_are_named_as_well_as_by_an_svm(landmarks):
    x, new, labels, new_labels = train_test_split(
        *datasets.load_digits(return_X_y=True), train_size=500, random_state=0
    )
    ours = accuracy(twin_svm, twin_svm.Config(landmarks=landmarks), x, labels, new, new_labels)
    assert ours > SVC().fit(x, labels).score(new, new_labels) - 0.015


def test_the_search_mends_a_bad_width_and_gives_what_a_plain_fit_would():
    x, labels = datasets.make_moons(300, noise=0.1, random_state=0)
    config, validation = twin_svm.Config(width=50.0, width_search=(0.01,)), (x[200:], labels[200:])
    found = twin_svm.fit(config, KEY, x[:200], labels[:200], 2, validation)
    assert found.width == pytest.approx(0.5)
    config = dataclasses.replace(config, c1=float(found.c1), c2=float(found.c2), width=0.5)
    plain = twin_svm.fit(config, KEY, x[:200], labels[:200], 2)
    scores = [twin_svm.scores(config, params, x) for params in (found, plain)]
    np.testing.assert_allclose(*scores, atol=0.1)


def test_an_unfinished_fit_says_so():
    x, labels = datasets.make_moons(200, noise=0.3, random_state=0)
    with pytest.warns(RuntimeWarning, match="did not converge"):
        assert not twin_svm.fit(
            twin_svm.Config(max_rounds=1, max_steps=1), KEY, x, labels, 2
        ).converged


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("kernel", ["gaussian", "wavelet"])
def test_the_plain_svms_arrays_give_scikit_learns_margins(classes, kernel):
    x, labels = datasets.make_blobs(100, 3, centers=classes, cluster_std=4, random_state=0)
    config, (center, scale) = svm.Config(kernel), center_and_scale(x, labels, classes)
    scaled = (x - center) / scale
    matrix = np.asarray(kernels.matched(kernel, scaled, scaled, config.width))
    model = SVC(C=config.c, kernel="precomputed", decision_function_shape="ovo").fit(matrix, labels)
    duels = model.decision_function(matrix)
    first_class = -duels if classes == 2 else duels[:, : classes - 1].min(1)
    scores = svm.scores(config, svm.fit(config, KEY, x, labels, classes), x)
    np.testing.assert_allclose(scores[:, 0], first_class, atol=0.01)
