"""Checks the backbones' feature maps, with ImageNet weights, against timm's own PyTorch models.

python benchmarks/imagenet_parity.py
"""

import common
import jax
import numpy as np
import safetensors.torch
import torch
from flax.traverse_util import flatten_dict, unflatten_dict

from tsr_jax.encoders.backbones import Backbone
from tsr_jax.pretrained import imagenet

timm = common.import_timm()


def relative_error(architecture: str, size: int) -> float:
    images = np.random.default_rng(0).standard_normal((2, size, size, 3), np.float32)
    model = Backbone(architecture)
    shapes = jax.eval_shape(model.init, jax.random.key(0), images)
    variables = {
        kind: unflatten_dict(imagenet.load(architecture, flatten_dict(tree, sep="/")), "/")
        for kind, tree in shapes.items()
    }
    ours = jax.jit(model.apply)(variables, images)

    peer = timm.create_model(imagenet.MODELS[architecture][0].removeprefix("timm/")).eval()
    peer.load_state_dict(safetensors.torch.load_file(imagenet.fetch(architecture)))
    with torch.no_grad():
        maps = peer.forward_features(torch.from_numpy(images).permute(0, 3, 1, 2))
    theirs = maps.permute(0, 2, 3, 1).numpy()
    return float(f"{np.abs(ours - theirs).max() / np.abs(theirs).max():.1e}")


if __name__ == "__main__":
    rows = [
        {"backbone": name, "size": size, "relative_error": relative_error(name, size)}
        for name in imagenet.MODELS
        for size in (32, 105, 224)
    ]
    print(*rows, sep="\n")
    assert all(row["relative_error"] < 1e-3 for row in rows)
    common.save("imagenet_parity", rows, ("jax", "torch", "timm"))
