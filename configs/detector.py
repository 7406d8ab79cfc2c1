"""A small learned detector, with the shipped recogniser or a tuned one. Preset: demo.

The shipped one was trained with --config.detector.paste_from=gtsrb: see docs/detector.md.
"""

from tsr_jax.config import Config
from tsr_jax.recipes import compact, presets
from tsr_jax.scenes import sign_net
from tsr_jax.scenes.detectors import learned


def _use_demo(config: Config) -> None:
    compact.use_demo(config)
    presets.use_demo_scenes(config)
    config.detector = learned.Config(sign_net.Config(16, 24, 2), places=1000, mine_at=(0.5,))
    config.detector.train.steps, config.detector.train.batch_size = 800, 24


def get_config(preset: str = "") -> Config:
    config = compact.build()
    config.detector = learned.Config()
    config.data.source, config.data.validation_fraction = "gtsdb", 0.1
    config.train.from_shipped = True
    presets.use_fine_tuning(config)
    return presets.apply(config, preset, demo=_use_demo)
