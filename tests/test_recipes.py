"""The other papers' configs, through the command line and at a tiny size."""

import json

import jax
import numpy as np
import pytest

import tsr_jax
from tsr_jax.recognizer import Recognizer
from tsr_jax.training import history

STEPS = ["train.steps=60", "train.batch_size=16", "train.learning_rate=0.01"]
TINY_VGG = [
    "encoder.backbone=alexnet",
    "encoder.backbone_width=0.05",
    "encoder.widths=(32,)",
    "encoder.dropout=(0.1,)",
    *STEPS,
]


@pytest.fixture
def train(tsr, gtsrb, tmp_path):
    def call(config, folder, *settings, flags=()):
        arguments = [
            f"--config={config}",
            f"--data={gtsrb}",
            f"--workdir={tmp_path / folder}",
            *flags,
        ]
        status, output, errors = tsr(
            *arguments, *(f"--config.{s}" for s in settings), "--format=json"
        )
        assert status == 0, errors
        return json.loads(output)

    return call


@pytest.mark.parametrize(
    ("config", "settings"),
    [
        (
            "hog_surf:demo",
            [*STEPS, "encoder.width=0.1", "encoder.surf_size=32", "encoder.surf_octaves=1"],
        ),
        ("hog_surf:hog_svm", []),
        ("lyapunov_rbf:demo", []),
        ("lyapunov_rbf", ["head=twin_svm"]),  # It has more principal components than images.
    ],
)
def test_a_saved_model_names_plain_files_as_its_run_did(train, gtsrb, tmp_path, config, settings):
    evaluation = train(config, "run", *settings)
    answers = tsr_jax.load(tmp_path / "run").predict(
        sorted(gtsrb.glob("GTSRB/Final_Test/Images/*"))
    )
    right = [
        answer["label"] == label
        for answer, label in zip(answers, np.repeat(["2", "5", "13", "14"], 6), strict=True)
    ]
    assert np.mean(right) == evaluation["top1"] > 0.5
    assert any("loss" in row for row in history.read(tmp_path / "run")) == (
        "svm" not in config + "".join(settings)
    )


def test_another_head_reuses_the_encoder_unless_told_to_train(train, tmp_path):
    twin = train("vgg_twsvm:demo", "twin", *TINY_VGG)
    init = [f"--init={tmp_path / 'twin'}"]
    plain = train("vgg_twsvm:demo", "softmax", *TINY_VGG, "head=softmax", flags=init)
    assert twin["converged"]
    assert plain["top1"] == twin["softmax_top1"] > 0.5
    assert not (tmp_path / "softmax/checkpoints").exists()
    first, second = (tsr_jax.load(tmp_path / name).variables for name in ("twin", "softmax"))
    jax.tree.map(np.testing.assert_array_equal, first, second)
    train("vgg_twsvm:demo", "more", *TINY_VGG, "head=gallery", "train.fine_tune=yes", flags=init)
    assert (tmp_path / "more/checkpoints").exists()
    fewer = ["head=softmax", "train.fine_tune=no", "data.train_per_class=1"]
    train("vgg_twsvm:demo", "few", *TINY_VGG, *fewer, flags=init)
    assert tsr_jax.load(tmp_path / "few").classifier is None  # It has learned from more images.
    with pytest.raises(AssertionError, match="not this config's"):
        train("lyapunov_rbf:paper", "pixels", flags=init)


def test_a_frozen_backbone_sees_each_image_once_and_never_changes(train, tmp_path, monkeypatch):
    counts, original = [], Recognizer.fixed_features
    monkeypatch.setattr(
        Recognizer, "fixed_features", lambda self, x: counts.append(len(x)) or original(self, x)
    )
    frozen = [*TINY_VGG, "encoder.frozen=true", "head=gallery"]
    train("vgg_twsvm:demo", "long", *frozen)
    train("vgg_twsvm:demo", "other", *frozen, "train.learning_rate=0.02")
    assert sum(counts) == 4 * (20 + 6)
    first, second = (
        tsr_jax.load(tmp_path / name).variables["params"] for name in ("long", "other")
    )
    jax.tree.map(np.testing.assert_array_equal, first["backbone"], second["backbone"])
    assert not np.array_equal(first["top"]["dense0"]["kernel"], second["top"]["dense0"]["kernel"])
