"""Figures one can defend, robustness, a run's page, and runs side by side."""

import json
import re
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.calibration import calibration_curve
from sklearn.metrics import f1_score
from support import SIGNS

from tsr_jax.data import builtin, images
from tsr_jax.evaluation import corruptions, metrics, report, tables


@given(st.integers(1, 300), st.floats(0, 1))
def test_the_interval_of_independent_images_is_clopper_and_pearsons(count, share):
    right = np.arange(count) < share * count
    expected = stats.binomtest(int(right.sum()), count).proportion_ci()
    np.testing.assert_allclose(metrics.interval(right, np.arange(count)), expected, atol=1e-9)


def test_the_interval_covers_the_truth_when_tracks_fail_together():
    rng, tracks = np.random.default_rng(0), np.repeat(np.arange(80), 30)
    trials = [rng.random(len(tracks)) < rng.beta(1.9, 0.1, 80)[tracks] for _ in range(300)]

    def coverage(groups):
        ends = np.array([metrics.interval(right, groups) for right in trials])
        return ((ends[:, 0] <= 0.95) & (ends[:, 1] >= 0.95)).mean()

    assert coverage(tracks) > 0.9 > 0.6 > coverage(np.arange(len(tracks)))
    perfect = metrics.interval(np.ones(len(tracks), bool), tracks)
    assert perfect == pytest.approx([0.025 ** (1 / 80), 1])


@given(st.integers(0, 999))
def test_macro_f1_and_calibration_match_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    labels, predicted, confidences = rng.integers(0, 4, 60), rng.integers(0, 6, 60), rng.random(60)
    expected = f1_score(labels, predicted, labels=np.unique(labels), average="macro")
    assert metrics.macro_f1(predicted, labels) == pytest.approx(expected)
    result = metrics.calibration(confidences, labels == predicted)
    counts, means, shares = np.array([list(row.values()) for row in result["reliability"]]).T
    np.testing.assert_allclose(
        [shares, means],
        calibration_curve(labels == predicted, confidences, n_bins=15, strategy="uniform"),
    )
    assert result["calibration_error"] == pytest.approx(np.abs(shares - means) @ counts / 60)


@pytest.mark.parametrize("name", corruptions.CORRUPTIONS)
def test_a_corruption_grows_with_its_strength_and_repeats(name):
    sign = builtin.photograph(SIGNS["stop"], np.random.default_rng(0))
    clean = np.array(images.resize(sign, corruptions.SIZE))
    spoilt = [corruptions.corrupt(name, strength, clean, 5) for strength in range(4)]
    harm = [np.abs(image.astype(int) - clean).mean() for image in spoilt]
    assert harm[0] == 0 < harm[1] < harm[2] < harm[3]
    np.testing.assert_array_equal(spoilt[3], corruptions.corrupt(name, 3, clean, 5))


def test_evaluate_measures_robustness_when_asked(gtsrb, tsr):
    result = json.loads(tsr("evaluate", f"--data={gtsrb}", "--robustness", "--format=json")[1])
    clean, *rows = result["robustness"]
    assert (clean["corruption"], clean["top1"]) == ("none", pytest.approx(result["top1"], abs=0.05))
    assert len(rows) == 18
    assert result["robust_top1"] == pytest.approx(np.mean([row["top1"] for row in rows]))
    assert 0.5 < result["robust_top1"] < clean["top1"]
    table = tsr("evaluate", f"--data={gtsrb}", "--robustness")[1]
    assert all(name in table for name in ("fog_3", "top1_interval_low"))


def test_a_siamese_runs_page_has_every_part_and_fetches_nothing(run):
    page = (run / "report.html").read_text()
    headings = set(re.findall("<h2>(.*?)</h2>", page))
    assert {"Cost", "Made with", "Training", "Calibration", "Pairs", "Confusions"} < headings
    assert "Before and after fusion" in headings
    assert all(source.startswith("data:") for source in re.findall('(?:src|href)="(.*?)"', page))
    is_perfect = json.loads((run / "evaluation.json").read_text())["top1"] == 1
    assert ("The worst mistakes" in headings) != is_perfect


def changed(run, folder, top1, **settings):
    shutil.copytree(run, folder, ignore=shutil.ignore_patterns("checkpoints"))
    record, evaluation = (
        json.loads((run / f).read_text()) for f in ("config.json", "evaluation.json")
    )
    record["config"]["seed"] = settings.pop("seed")
    record["config"]["train"] |= settings
    (folder / "config.json").write_text(json.dumps(record))
    (folder / "evaluation.json").write_text(json.dumps(evaluation | {"top1": top1}))


@pytest.fixture
def sweep(run, tmp_path):
    for seed, top1 in enumerate((0.5, 0.7, 0.9)):
        changed(run, tmp_path / f"runs/<a>_$x^$-seed={seed}", top1, seed=seed, log_every=seed + 1)
    changed(run, tmp_path / "runs/slower", 0.95, seed=0, learning_rate=0.5)
    changed(run, tmp_path / "runs/unfinished", 0, seed=9)
    (tmp_path / "runs/unfinished/evaluation.json").unlink()
    return tmp_path / "runs"


def test_runs_that_differ_in_their_seed_make_one_row(sweep, tsr):
    status, output, errors = tsr("report", sweep, sweep / "slower", "--format=json")
    best, seeds = json.loads(output)
    assert (status, "unfinished, which has not finished" in errors) == (0, True)
    assert (best["run"], best["seeds"], best["top1_std"]) == ("slower", 1, None)
    assert (seeds["run"], seeds["seeds"]) == ("<a>_$x^$", 3)
    assert (seeds["top1"], seeds["top1_std"]) == pytest.approx((0.7, 0.2))
    assert min(seeds[name] for name in ("parameters", "latency_ms", "images_a_second")) > 0
    assert "70.00% ± 20.00" in tsr("report", sweep, "--nospeed")[1]


def test_names_stay_text_in_latex_and_on_the_page(sweep, tsr, tmp_path):
    page = tmp_path / "runs.html"
    output = tsr("report", sweep, "--format=latex", f"--output={page}")[1]
    assert r"\textless{}a\textgreater{}\_\$x\textasciicircum{}\$ & gtsrb" in output
    assert r"70.00\% $\pm$ 20.00" in output
    assert "<a>" not in page.read_text()
    assert "Accuracy against speed" in page.read_text()
    assert tables.latex([{"run": "[a\n\nb"}])[4] == r"{[}a b \\"


def test_only_an_earlier_comparison_is_written_over(sweep, tsr, tmp_path):
    for _ in range(2):
        assert tsr("report", sweep, "--nospeed", f"--output={tmp_path}/runs.html")[0] == 0
    assert tsr("report", sweep, f"--output={sweep}/slower/report.html")[0] == 2
    assert not report.is_comparison(sweep / "slower/report.html")


def test_what_is_no_run_is_refused(sweep, tsr):
    (sweep / "slower/evaluation.json").write_text("{")
    for target, cause in (
        ("missing", "neither a run"),
        ("unfinished", "has finished"),
        ("slower", "cannot read"),
    ):
        status, _, errors = tsr("report", sweep / target)
        assert (status, cause in errors) == (2, True)
