"""Siamese Mamba + VGG-16. Presets: demo, paper.

Expect over 99% top-1 on GTSRB, in under two hours on two cores: see docs/siamese.md.
"""

from tsr_jax.config import Config
from tsr_jax.recipes import siamese


def get_config(preset: str = "") -> Config:
    return siamese.build("vgg16", size=32, preset=preset)
