"""Conversion of timm's files. `benchmarks/imagenet_parity.py` checks the real ones."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import safetensors.numpy
from flax.traverse_util import flatten_dict
from support import train_arguments

from tsr_jax.encoders.backbones import Backbone
from tsr_jax.errors import UserError
from tsr_jax.pretrained import imagenet


@pytest.mark.parametrize(
    ("architecture", "path", "name"),
    [
        ("vgg16", "stage4_2/conv/bias", "features.28.bias"),
        ("resnet50", "stage2_0/shortcut/norm/var", "layer2.0.downsample.1.running_var"),
        ("mobilenetv2", "stage3_6/project/conv/kernel", "blocks.4.2.conv_pwl.weight"),
    ],
)
def test_every_variable_has_its_own_timm_name(architecture, path, name):
    shapes = jax.eval_shape(
        Backbone(architecture).init, jax.random.key(0), jnp.zeros((1, 32, 32, 3))
    )
    paths = [path for tree in shapes.values() for path in flatten_dict(tree, sep="/")]
    names = {path: imagenet.timm_name(architecture, path) for path in paths}
    assert len(set(names.values())) == len(paths)
    assert names[path] == name


def test_kernels_are_transposed_and_shapes_are_checked(tmp_path, monkeypatch):
    kernel = np.random.default_rng(0).random((5, 2, 3, 3), np.float32)
    safetensors.numpy.save_file({"features.0.weight": kernel}, tmp_path / "file")
    monkeypatch.setattr(imagenet, "fetch", lambda architecture: str(tmp_path / "file"))
    path = "stage0_0/conv/kernel"
    loaded = imagenet.load("vgg16", {path: np.empty((3, 3, 2, 5))})
    assert loaded[path][0, 2, 1, 4] == kernel[4, 1, 0, 2]
    with pytest.raises(UserError, match="backbone_width=1"):
        imagenet.load("vgg16", {path: np.empty((3, 3, 2, 8))})


@pytest.mark.parametrize("backbone", ["vgg16", "alexnet"])
def test_missing_weights_are_an_error_that_names_the_way_out(
    backbone, tsr, gtsrb, tmp_path, monkeypatch
):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "empty"))
    settings = [f"--config.encoder.backbone={backbone}", "--config.encoder.weights=imagenet"]
    status, _, errors = tsr(*train_arguments(gtsrb, tmp_path / "run", *settings))
    assert status == 2
    assert "--config.encoder.weights=random" in errors
    assert not (tmp_path / "run/config.json").exists()  # So the corrected command is not refused.
