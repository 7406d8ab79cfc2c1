"""Colour thresholds and an SVM find signs, and a CNN names them. Presets: demo, paper.

Expect F1 over 0.9 on GTSDB, in about five minutes: see docs/information_sets.md.
"""

from tsr_jax.config import Config
from tsr_jax.heads import softmax
from tsr_jax.recipes import information_sets, presets
from tsr_jax.scenes import color_regions
from tsr_jax.scenes.detectors import color


def _use_paper(config: Config) -> None:
    information_sets.use_paper(config)
    regions = color_regions.Config(red=(0.5,), blue=(), yellow=(), largest=500, check_shape=False)
    config.detector = color.Config(regions, features="hesitancy", negatives="empty", merge=False)


def _use_demo(config: Config) -> None:
    information_sets.use_demo(config)
    presets.use_demo_scenes(config)


def get_config(preset: str = "") -> Config:
    config = information_sets.build()
    config.head, config.detector = softmax.Config(), color.Config()
    config.data.source, config.data.validation_fraction = "gtsdb", 0.1
    config.preprocess.margin, config.augment.zoom = 0.15, 0.22
    config.train.epochs, config.train.min_steps, config.train.class_balance = 20.0, 2500, 0.8
    return presets.apply(config, preset, paper=_use_paper, demo=_use_demo)
