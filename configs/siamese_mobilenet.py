"""Siamese Mamba + MobileNetV2. Presets: demo, paper. Results are in docs/siamese.md."""

from tsr_jax.config import Config
from tsr_jax.recipes import siamese


def get_config(preset: str = "") -> Config:
    return siamese.build("mobilenetv2", size=64, preset=preset)
