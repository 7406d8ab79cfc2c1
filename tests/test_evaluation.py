import base64
import re
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special
from sklearn.metrics import precision_recall_curve, recall_score

from tsr_jax.data.dataset import SignClass
from tsr_jax.evaluation import calibration, metrics, pairs, report

CLASSES = [SignClass(str(i), f"sign {i}", family) for i, family in enumerate(["a", "a", "b", ""])]
LABELS = np.arange(400) % 4


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 2)), min_size=1), st.integers(0, 99))
def test_pairs_are_half_same_class_and_never_of_one_physical_sign(rows, seed):
    labels, groups = np.array(rows).T
    rng = np.random.default_rng(seed)
    same, different = pairs.balanced(rng, labels, groups, np.ones((4, 4), bool))
    expected = sum(len(set(groups[labels == label])) > 1 for label in labels)
    assert len(same) == len(different) == (expected if len(set(labels)) > 1 else 0)
    assert np.not_equal(*groups[same.T]).all()
    assert np.equal(*labels[same.T]).all()
    assert np.not_equal(*labels[different.T]).all()


def test_lookalike_pairs_expose_a_model_that_only_knows_families():
    families = np.array([0, 0, 1, 2])[LABELS]
    results = metrics.pair_accuracies(
        lambda rows: np.equal(*families[rows.T]), LABELS, np.arange(400), CLASSES
    )
    assert (results["pair_count"], results["lookalike_pair_count"]) == (800, 400)
    assert results["pair_accuracy"] == pytest.approx(1 - 1 / 12, abs=0.03)
    assert results["lookalike_pair_accuracy"] == 0.5
    assert results["lookalike_negative_pair_accuracy"] == 0


def test_accuracy_by_class_is_recall():
    predicted = np.random.default_rng(0).integers(0, 4, 400)
    rows = metrics.by_class(predicted, LABELS, CLASSES)
    np.testing.assert_allclose(
        [row["top1"] for row in rows], recall_score(LABELS, predicted, average=None)
    )


def test_calibration_recovers_known_parameters():
    rng = np.random.default_rng(0)
    scores = rng.standard_normal((5000, 4))
    labels = (scores / 0.25 + rng.gumbel(size=scores.shape)).argmax(1)
    assert calibration.fit_temperature(scores, labels) == pytest.approx(0.25, rel=0.06)
    # For unit normals at 3 and 1, the log likelihood ratio is 2x - 4.
    line = calibration.fit_line(rng.normal(3, 1, 5000), rng.normal(1, 1, 9000))
    assert line == pytest.approx((2, -4), rel=0.06)


def test_data_without_a_mistake_gives_high_but_not_total_confidence():
    scores = np.eye(4)[LABELS]
    temperature = calibration.fit_temperature(scores, LABELS)
    assert 0.99 < special.softmax(scores[0] / temperature)[0] < 0.9999


def test_names_stay_text_in_the_report():
    row = {"label": "1", "name": "<script>", "count": 2, "top1": 0.5}
    page = report.render(
        "<b>", {"top1": 0.5, "confusions": [], "by_class": [row]}, [{"step": 1, "loss": 1.0}]
    )
    assert "&lt;script&gt;" in page
    assert "<script>" not in page
    assert "<b>" not in page


def test_charts_leave_names_as_text_for_the_browser_to_draw():
    names = ["限速", "<b>&$x$", "bell\x07", "latin\udce9"]
    rows = [{"label": name, "name": name, "count": 2, "top1": 1.0} for name in names]
    page = report.render("run", {"top1": 1.0, "confusions": [], "by_class": rows}, [])
    (chart,) = re.findall(r'svg\+xml;base64,([^"]+)', page)
    texts = set(ElementTree.fromstring(base64.b64decode(chart)).itertext())
    assert {"限速", "<b>&$x$", "bell\ufffd", "latin\ufffd"} <= texts


@given(st.integers(0, 999))
def test_mean_average_precision_interpolates_scikit_learns_curve(seed):
    rng = np.random.default_rng(seed)
    labels, scores = rng.integers(0, 3, 40), rng.integers(0, 9, (40, 4)).astype(float)
    areas = []
    for label in np.unique(labels):
        precision, recall, _ = precision_recall_curve(labels == label, scores[:, label])
        areas.append(-np.diff(recall) @ np.maximum.accumulate(precision[:-1]))
    assert metrics.mean_average_precision(scores, labels) == pytest.approx(np.mean(areas))


def test_confusions_and_groups():
    classes = [
        SignClass("a", "speed limit 5", "round"),
        SignClass("b", "", "round"),
        SignClass("c", ""),
    ]
    labels, predicted = np.array([0, 1, 1, 1, 2]), np.array([1, 2, 2, 1, 2])
    rows = [tuple(row.values()) for row in metrics.confusions(predicted, labels, classes)]
    assert rows == [("b", "c", 2), ("a", "b", 1)]
    rows = [tuple(row.values()) for row in metrics.by_group(predicted, labels, classes)]
    assert rows == [("round", 3, 1 / 3), ("speed limits", 1, 0.0), ("unique", 1, 1.0)]
