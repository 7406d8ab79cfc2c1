"""ImageNet weights for the backbones, converted from timm's files on the Hugging Face Hub."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import safetensors

from tsr_jax.errors import UserError

WEIGHTS = "model.safetensors"
FROM_SCRATCH = "pass --config.encoder.weights=random to train from scratch"

_TENSORS = {
    "kernel": "weight",
    "scale": "weight",
    "bias": "bias",
    "mean": "running_mean",
    "var": "running_var",
}

# Each of these gives timm's names for a layer's convolution and its batch norm.
LayerNames = Callable[[int, int, str], tuple[str, str]]


def _vgg16(stage: int, block: int, layer: str) -> tuple[str, str]:
    return f"features.{(0, 5, 10, 17, 24)[stage] + 2 * block}", ""


def _resnet50(stage: int, block: int, layer: str) -> tuple[str, str]:
    if layer == "stem":
        return "conv1", "bn1"
    prefix = f"layer{stage}.{block}"
    if layer == "shortcut":
        return f"{prefix}.downsample.0", f"{prefix}.downsample.1"
    number = ("reduce", "spatial", "expand").index(layer) + 1
    return f"{prefix}.conv{number}", f"{prefix}.bn{number}"


def _mobilenetv2(stage: int, block: int, layer: str) -> tuple[str, str]:
    if not layer:
        return ("conv_head", "bn2") if stage else ("conv_stem", "bn1")
    if stage == 0:
        prefix, convs = "blocks.0.0", {"depthwise": "dw", "project": "pw"}
    else:
        # Our stages 3 and 4 each join two of timm's groups.
        group, first_depth = {1: (1, 2), 2: (2, 3), 3: (3, 4), 4: (5, 3)}[stage]
        prefix = f"blocks.{group + block // first_depth}.{block % first_depth}"
        convs = {"expand": "pw", "depthwise": "dw", "project": "pwl"}
    return f"{prefix}.conv_{convs[layer]}", f"{prefix}.bn{list(convs).index(layer) + 1}"


MODELS: dict[str, tuple[str, LayerNames]] = {
    "vgg16": ("timm/vgg16.tv_in1k", _vgg16),
    "resnet50": ("timm/resnet50.a1_in1k", _resnet50),
    "mobilenetv2": ("timm/mobilenetv2_100.ra_in1k", _mobilenetv2),
}


def timm_name(architecture: str, path: str) -> str:
    """timm's name for a backbone variable such as `stage1_0/reduce/conv/kernel`."""
    block, *layer, kind, tensor = path.split("/")
    stage, index = map(int, block.removeprefix("stage").split("_"))
    conv, norm = MODELS[architecture][1](stage, index, "".join(layer))
    return f"{conv if kind == 'conv' else norm}.{_TENSORS[tensor]}"


def fetch(architecture: str) -> str:
    """The path of the weights file, which is downloaded once into the Hugging Face cache."""
    import huggingface_hub

    if architecture not in MODELS:
        raise UserError(f"{architecture} has no ImageNet weights: {FROM_SCRATCH}")
    repository = MODELS[architecture][0]
    # Asking the hub for a newer file would stall a node that has no network.
    if isinstance(kept := huggingface_hub.try_to_load_from_cache(repository, WEIGHTS), str):
        return kept
    try:
        return huggingface_hub.hf_hub_download(repository, WEIGHTS)
    except Exception as error:  # The hub's errors and its HTTP client's share no base class.
        raise UserError(
            f"cannot get the ImageNet weights {repository} ({type(error).__name__}): "
            f"connect to huggingface.co, or {FROM_SCRATCH}"
        ) from error


def load(architecture: str, variables: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """ImageNet values for a backbone's variables, which are given by path and need only shapes."""
    variables = {name: v for name, v in variables.items() if "/added_norm/" not in name}
    path = fetch(architecture)
    try:
        with safetensors.safe_open(path, "numpy") as file:
            tensors = {name: file.get_tensor(timm_name(architecture, name)) for name in variables}
    except safetensors.SafetensorError as error:
        raise UserError(f"{path} is damaged ({error}): delete it, or {FROM_SCRATCH}") from error
    values = {name: t.transpose(2, 3, 1, 0) if t.ndim == 4 else t for name, t in tensors.items()}
    if any(values[name].shape != wanted.shape for name, wanted in variables.items()):
        raise UserError(f"ImageNet weights need backbone_width=1: set that, or {FROM_SCRATCH}")
    return values
