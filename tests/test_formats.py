"""Released formats must keep opening. `formats/` has tiny synthetic runs: never redo them."""

import json
import shutil
from pathlib import Path

import jax
import numpy as np
import pytest

import tsr_jax
from tsr_jax.config import from_dict
from tsr_jax.data import images
from tsr_jax.training import loop, run_folder
from tsr_jax.training.checkpoints import Checkpoints
from tsr_jax.training.optimizer import Optimizer
from tsr_jax.training.task import Task, encoder_variables

RUNS = sorted((Path(__file__).parent / "formats").iterdir())
IMAGE = (np.arange(40 * 40 * 3).reshape(40, 40, 3) * 7 % 251).astype(np.uint8)


@pytest.mark.parametrize("saved", RUNS, ids=lambda path: path.name)
def test_a_saved_model_gives_the_answers_that_it_gave(saved):
    model, expected = tsr_jax.load(saved), json.loads((saved / "expected.json").read_text())
    np.testing.assert_allclose(model.embed(IMAGE)[0], expected["embedding"], atol=1e-4)
    assert model.predict(IMAGE)[0] == pytest.approx(expected["prediction"], abs=1e-3)
    assert model.compare(IMAGE, IMAGE[::-1]) == pytest.approx(expected["comparison"], abs=1e-3)
    if "boxes" in expected:
        found = tsr_jax.load_detector(saved).candidates(images.read(saved / "scene.png"))
        np.testing.assert_allclose(found.boxes[:1], expected["boxes"], atol=1)
        np.testing.assert_allclose(found.signness[:1], expected["signness"], atol=1e-2)


@pytest.mark.parametrize(
    "saved", [r for r in RUNS if (r / "checkpoints").exists()], ids=lambda r: r.name
)
def test_a_saved_run_is_accepted_and_its_checkpoint_restores(saved, tmp_path):
    folder, model = shutil.copytree(saved, tmp_path / "run"), tsr_jax.load(saved)
    task, optimizer = Task(model.config, len(model.classes)), Optimizer(model.config.train, 100)
    like = jax.eval_shape(
        lambda: loop.initial_state(optimizer, *task.random_weights(jax.random.key(0)))
    )
    config = from_dict(json.loads((folder / "config.json").read_text())["config"])
    with run_folder.hold(folder, config):
        checkpoints = Checkpoints(folder / "checkpoints", keep=1)
        state = checkpoints.restore(like)
    restored = encoder_variables(state.params, state.statistics)
    jax.tree.map(np.testing.assert_array_equal, restored, model.variables)
