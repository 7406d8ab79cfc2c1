"""Exported models, run by ONNX Runtime."""

import json
import re
from pathlib import Path

import jax
import numpy as np
import onnx
import pytest
from PIL import Image
from support import SIGNS, street

import tsr_jax
from tsr_jax import export
from tsr_jax.data import builtin
from tsr_jax.export import graphs
from tsr_jax.ops import forms, pool, scan
from tsr_jax.ops.boxes import iou

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize(
    "path", [None, *sorted((ROOT / "tests/formats").iterdir())], ids=lambda path: path and path.name
)
def test_every_encoder_and_head_gives_the_same_answers_at_any_size(path):
    model, rng = tsr_jax.load(path), np.random.default_rng(0)
    exported = export.to_onnx(model)
    onnx.checker.check_model(exported)
    photos = [builtin.photograph(sign, rng) for sign in list(SIGNS.values())[:8]]
    for size in ((23, 25), (50, 130)):
        images = np.stack([Image.fromarray(photo).resize(size) for photo in photos])
        probabilities, accepted, embeddings = graphs.run(exported, images)
        expected = model.predict(images)
        assert [model.classes[i].label for i in probabilities.argmax(1)] == [
            row["label"] for row in expected
        ]
        assert accepted.tolist() == [row["accepted"] for row in expected]
        assert np.median(np.abs(embeddings - model.embed(images)).max(1)) < 5e-3
        assert (
            np.median(np.abs(probabilities.max(1) - [row["confidence"] for row in expected])) < 1e-3
        )


def test_plain_forms_equal_the_tuned_ones():
    u, delta, b, c = jax.random.uniform(jax.random.key(0), (4, 2, 7, 3))
    x = jax.random.normal(jax.random.key(0), (2, 7, 6, 3))

    def results():
        return (
            scan.selective_scan(u, delta, -u[0, :3], b, c),
            pool.max_pool(x, 2),
            pool.max_pool(x, 3),
        )

    with forms.only_plain(True):
        plain = results()
        assert "reduce_window" not in str(jax.make_jaxpr(results)())
    for ours, expected in zip(plain, results(), strict=True):
        np.testing.assert_allclose(ours, expected, rtol=1e-5)


def test_the_manuals_example_runs_on_what_the_command_writes(tsr, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert tsr("export", "--output=signs.onnx")[0] == 0
    assert "exists" in tsr("export", "--output=signs.onnx")[2]
    Image.fromarray(builtin.photograph(SIGNS["stop"], np.random.default_rng(0))).save("sign.png")
    example = re.search(r"```python\n(.*?)```", (ROOT / "docs/export.md").read_text(), re.DOTALL)[1]
    assert "tsr_jax" not in example
    exec(example, {})
    assert capsys.readouterr().out.startswith("stop")
    assert (
        json.loads({p.key: p.value for p in onnx.load("signs.onnx").metadata_props}["labels"])[14]
        == "14"
    )


def test_the_detector_finds_the_same_signs_at_any_size():
    detector = tsr_jax.load_detector()
    exported, (pixels, _) = export.to_onnx(detector), street(["stop", "give way", "parking"])
    for image in (pixels, pixels.repeat(3, 0).repeat(3, 1)[:801, :1201]):
        boxes, scores = graphs.run(exported, image)
        found = detector.look(image)
        overlaps = iou(found.boxes, boxes)
        assert len(found.boxes) >= 3
        assert overlaps.max(1).min() > 0.7
        np.testing.assert_allclose(scores[overlaps.argmax(1)], found.signness, atol=1e-3)
    assert graphs.run(exported, np.zeros((5, 9, 3), np.uint8))[0].shape == (0, 4)
