"""The shipped recogniser, and teaching models new classes."""

import json
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from PIL import Image
from scipy import ndimage
from support import SIGNS, contents, street

import tsr_jax
from tsr_jax import model_folder
from tsr_jax.data import builtin, catalog, crops, loading, sources, strangers
from tsr_jax.data.sampling import Sampler
from tsr_jax.ops.resample import cut_boxes
from tsr_jax.training import plan
from tsr_jax.training.objectives import open_set
from tsr_jax.training.optimizer import Optimizer

KNOWN = ["stop", "give way", "priority road", "speed limit 30", "speed limit 60"]
NEW = {"parking": "parking", "halt verbot": "no stopping", "=bump": "warning: bump"}


def photos(name, count, seed):
    rng = np.random.default_rng(seed)
    return [builtin.photograph(SIGNS[name], rng) for _ in range(count)]


def named(model, images):
    return [row["accepted"] and row["name"] for row in model.predict(images)]


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples")
    for label, name in NEW.items():
        (folder / label).mkdir()
        for index, pixels in enumerate(photos(name, 6, 0)):
            Image.fromarray(pixels).save(folder / label / f"{index}.png")
    return folder


def test_it_is_small():
    assert sum(array.size for array in jax.tree.leaves(tsr_jax.load().variables)) < 1_000_000
    assert all(file.stat().st_size < 4_000_000 for file in model_folder.SHIPPED.iterdir())


def test_it_names_drawings_and_tight_loose_oblong_and_huge_crops(tmp_path):
    for name in KNOWN:
        Image.fromarray(SIGNS[name]).save(tmp_path / "drawing.png")
        pixels, boxes = street([name])
        tight, usual, loose = (
            crops.around(pixels, boxes, context)[0] for context in (0, 0.1, 0.45)
        )
        views = [
            tmp_path / "drawing.png",
            tight,
            loose,
            loose[14:-14],
            usual.repeat(40, 0).repeat(40, 1),
        ]
        assert named(tsr_jax.load(), views) == [name] * 5


def test_it_rejects_background_and_signs_that_it_was_never_taught():
    pixels, _ = street([])
    places = [pixels[y : y + 48, x : x + 48] for y in range(0, 240, 48) for x in range(0, 432, 48)]
    others = [photos(name, 1, 0)[0] for name in (*NEW.values(), "speed limit 40", "hospital")]
    assert not any(named(tsr_jax.load(), [*places, *others, np.zeros((9, 9, 3), np.uint8)]))


def test_predicting_loads_nothing_of_training():
    script = "import sys, numpy, tsr_jax; tsr_jax.load().predict(numpy.zeros((9, 9, 3), 'u1'))"
    script += "; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"orbax", "sklearn", "scipy.optimize", "matplotlib", "tensorflow_datasets"} & set(
        loaded
    )


def test_enrolling_adds_classes_and_keeps_the_old(tsr, examples, tmp_path):
    status, output, _ = tsr(
        "enroll", f"--data={examples}", f"--output={tmp_path / 'a/b'}", "--format=json"
    )
    assert (status, {row["label"]: row["images"] for row in json.loads(output)}) == (
        0,
        dict.fromkeys(NEW, 6),
    )
    model = tsr_jax.load(tmp_path / "a/b")
    assert len(model.classes) == 46
    for label, name in (*NEW.items(), *zip(KNOWN, KNOWN, strict=True)):
        assert named(model, photos(name, 8, 1)).count(label) >= 6
    assert not any(named(model, [street([])[0][:60, :60], *photos("warning: turn left", 1, 0)]))

    before = contents(tmp_path)
    for flags, cause in (
        ([f"--output={tmp_path / 'a/b'}", "--replace"], "exists"),
        ([f"--output={tmp_path / 'c'}"], "clashes"),
    ):
        status, _, errors = tsr(
            "enroll", f"--model={tmp_path / 'a/b'}", f"--data={examples}", *flags
        )
        assert (status, cause in errors, contents(tmp_path)) == (2, True, before)


@pytest.mark.parametrize("label", ["Give_Way", "014"])
def test_a_name_or_label_of_the_models_clashes_unless_it_is_replaced(tsr, tmp_path, label):
    for name in (label, "other"):
        (tmp_path / "data" / name).mkdir(parents=True)
        Image.fromarray(photos("stop" if name == label else "parking", 1, 0)[0]).save(
            tmp_path / "data" / name / "a.png"
        )
    flags = ["enroll", f"--data={tmp_path / 'data'}", f"--output={tmp_path / 'model'}"]
    assert "clashes" in tsr(*flags)[2]
    assert tsr(*flags, "--replace")[0] == 0
    assert named(tsr_jax.load(tmp_path / "model"), photos("parking", 1, 1)) == ["other"]


def test_enrolling_leaves_the_test_split_alone_and_works_on_any_head(
    tsr, gtsrb, examples, run, tmp_path
):
    assert (
        tsr(
            "enroll",
            f"--model={run}",
            f"--data={gtsrb}",
            f"--output={tmp_path / 'few'}",
            "--replace",
            "--per_class=3",
        )[0]
        == 0
    )
    result = json.loads(
        tsr("evaluate", f"--model={tmp_path / 'few'}", f"--data={gtsrb}", "--format=json")[1]
    )
    assert (result["seen"], result["count"], result["top1"] > 0.5) == (0, 24, True)

    flags = [
        "--init=shipped",
        f"--data={gtsrb}",
        "--config.train.fine_tune=no",
        "--config.head=svm",
    ]
    assert tsr(*flags, f"--workdir={tmp_path / 'svm'}")[0] == 0
    assert (
        tsr(
            "enroll",
            f"--model={tmp_path / 'svm'}",
            f"--data={examples}",
            f"--output={tmp_path / 'more'}",
        )[0]
        == 0
    )
    answers = tsr_jax.load(tmp_path / "more").predict(
        [*photos("stop", 1, 5), *photos("parking", 1, 5)]
    )
    assert [row["name"] for row in answers] == ["stop", "parking"]
    old = Path(__file__).parent / "formats/1-svm"  # It has no gallery to fall back on.
    status, _, errors = tsr(
        "enroll", f"--model={old}", f"--data={examples}", f"--output={tmp_path / 'no'}"
    )
    assert (status, "--replace" in errors) == (2, True)


def test_fine_tuning_needs_only_a_model_and_data(tsr, examples, tmp_path):
    quick = ["--config.train.steps=6", "--config.train.batch_size=16"]
    status, output, errors = tsr(
        "--init=shipped", f"--data={examples}", f"--workdir={tmp_path}", *quick, "--format=json"
    )
    assert status == 0, errors
    assert json.loads(output)["top1"] == 1
    assert tsr_jax.load(tmp_path).calibration.accept_above <= open_set.SURE_COSINE
    assert {sign.label for sign in tsr_jax.load(tmp_path).classes} == set(NEW)


def test_cutting_boxes_is_linear_interpolation():
    image, (left, top, right, bottom) = (
        np.random.default_rng(0).random((9, 12)),
        (-0.1, 0.2, 0.7, 0.9),
    )
    steps = (np.arange(5) + 0.5) / 5
    places = np.meshgrid(
        (top + steps * (bottom - top)) * 9 - 0.5,
        (left + steps * (right - left)) * 12 - 0.5,
        indexing="ij",
    )
    cut = cut_boxes(image[None, ..., None], np.array([[left, top, right, bottom]]), 5)
    np.testing.assert_allclose(
        cut[0, ..., 0], ndimage.map_coordinates(image, places, order=1, mode="nearest"), atol=1e-5
    )


def test_muon_steps_are_orthogonal_for_convolutions_alone():
    rng = np.random.default_rng(0)
    grads = {
        "a/kernel": rng.normal(size=(3, 3, 4, 6)) * np.logspace(0, 1, 6),
        "b/kernel": rng.normal(size=(5, 4)),
    }
    grads = jax.tree.map(np.float32, grads)
    params = jax.tree.map(np.zeros_like, grads)
    optimizer = Optimizer(plan.Config(optimizer="muon", learning_rate=1.0, warmup=0.0), 10)
    moved, _ = optimizer.update(np.int32(0), grads, optimizer.init(params), params)
    u, _, vt = np.linalg.svd(grads["a/kernel"].reshape(36, 6), full_matrices=False)
    np.testing.assert_allclose(
        u.T @ moved["a/kernel"].reshape(36, 6) @ vt.T / 1.2, -np.eye(6), atol=0.35
    )
    np.testing.assert_allclose(moved["b/kernel"], -np.sign(grads["b/kernel"]), atol=1e-3)


def test_strangers_take_their_share_of_a_batch_and_depend_on_the_seed_alone(gtsrb):
    train = loading.load(sources.open_dataset(str(gtsrb)), sources.Config(), 32, 0.0).train
    sampler = Sampler(train, catalog.GTSRB, 0.5, 0.5, 0.3, 0.3)
    labels = open_set.draw_labels(
        open_set.Config(), np.random.default_rng(0), sampler.class_shares, 4000
    )
    assert ((labels == 43).mean(), (labels > 43).mean()) == pytest.approx((0.05, 0.2), abs=0.02)
    first, second = (sampler.draw(np.random.default_rng(1), labels[:200]) for _ in range(2))
    np.testing.assert_array_equal(first, second)
    assert not any(named(tsr_jax.load(), [strangers.lamp(np.random.default_rng(0), 32)]))
    assert np.mean([bool(name) for name in named(tsr_jax.load(), first[labels[:200] >= 43])]) < 0.1
