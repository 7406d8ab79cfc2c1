import os

# Compiling dominates these tests, and tiny arrays gain nothing from optimised code.
os.environ["XLA_FLAGS"] = "--xla_backend_optimization_level=0"
os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["HF_HUB_OFFLINE"] = "1"
os.environ["TSR_MIRROR"] = "nowhere"  # No address, so no test can reach a real host.

import hypothesis
import numpy as np
import pytest
from PIL import Image
from support import train_arguments, write_gtsrb

from tsr_jax import main
from tsr_jax.data import builtin

hypothesis.settings.register_profile(
    "quick", max_examples=10, deadline=None, derandomize=True, database=None
)
hypothesis.settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    os.environ["TSR_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def gtsrb(tmp_path_factory):
    return write_gtsrb(tmp_path_factory.mktemp("data") / "gtsrb")


@pytest.fixture(scope="session")
def own_scenes(tmp_path_factory):
    """A user's YOLO set of three classes, with no splits."""
    folder, dataset = tmp_path_factory.mktemp("data") / "own", builtin.street_dataset(3)
    folder.mkdir()
    (folder / "classes.txt").write_text("halt\nyield\n=main road\n")
    for index, scene in enumerate(dataset.scenes["train"][:50]):
        Image.fromarray(dataset.read(scene.path)).save(folder / f"{index}.png", compress_level=1)
        shares = [np.divide(sign.box[:4], (480, 288) * 2) for sign in scene.signs]
        rows = [
            (sign.label, *(b[:2] + b[2:]) / 2, *b[2:] - b[:2])
            for sign, b in zip(scene.signs, shares, strict=True)
        ]
        (folder / f"{index}.txt").write_text(
            "".join(" ".join(map(str, row)) + "\n" for row in rows)
        )
    return folder


@pytest.fixture(scope="session")
def run(tmp_path_factory, gtsrb):
    """A finished run of a tiny model. Tests that change it work on a copy."""
    folder = tmp_path_factory.mktemp("runs") / "tiny"
    assert main.main(["tsr", *train_arguments(gtsrb, folder)]) == 0
    return folder


@pytest.fixture
def tsr(capsys):
    """Runs a command line in this process, and gives its status, output and errors."""

    def call(*arguments):
        capsys.readouterr()
        status = main.main(["tsr", *map(str, arguments)])
        return status, *capsys.readouterr()

    return call
