"""Our own small network, which ships with the package. Presets: demo, fast.

Expect over 99.5% top-1 on GTSRB, in about half an hour on two cores: see docs/compact.md.
"""

from tsr_jax.config import Config
from tsr_jax.data import augment
from tsr_jax.recipes import compact, presets
from tsr_jax.training.objectives import softmax


def _use_fast(config: Config) -> None:
    """A thinner network that learns only to name the data's own classes."""
    config.encoder.stem, config.encoder.widths, config.encoder.depths = 24, (48, 96), (1, 1)
    config.encoder.squeeze, config.encoder.features = 64, 128
    config.preprocess.size = 40
    config.objective = softmax.Config(label_smoothing=0.05)
    config.augment = augment.Config(focus=0.3, light=0.0, patch=0.4)
    train = config.train
    train.epochs, train.min_steps, train.batch_size, train.gallery_per_class = 2.0, 300, 64, 50
    train.optimizer, train.learning_rate, train.warmup = "adamw", 0.008, 0.08


def get_config(preset: str = "") -> Config:
    return presets.apply(compact.build(), preset, demo=compact.use_demo, fast=_use_fast)
