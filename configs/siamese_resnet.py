"""Siamese Mamba + ResNet-50. Presets: demo, paper. Results are in docs/siamese.md."""

from tsr_jax.config import Config
from tsr_jax.recipes import siamese


def get_config(preset: str = "") -> Config:
    return siamese.build("resnet50", size=64, preset=preset)
