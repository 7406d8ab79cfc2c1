"""What the presets of all configs have in common."""

from collections.abc import Callable

from tsr_jax.config import Config
from tsr_jax.errors import unknown
from tsr_jax.training import plan


def apply(config: Config, preset: str, **presets: Callable[[Config], None]) -> Config:
    if preset:
        if preset not in presets:
            raise unknown("preset", preset, presets)
        presets[preset](config)
    return config


def use_demo_data(config: Config) -> None:
    """A dozen built-in signs, and a short run that checkpoints often."""
    config.data.source = "builtin:12"
    config.preprocess.size = 32
    config.train = plan.Config(
        epochs=10.0,
        batch_size=48,
        learning_rate=3e-3,
        warmup=0.1,
        validate_every=240,
        checkpoint_every=120,
        checkpoint_seconds=0.0,
    )


def use_demo_scenes(config: Config) -> None:
    """The same dozen signs in built-in streets, which give fewer crops."""
    config.data.source = "streets:12"
    config.train.steps = 600


def use_fine_tuning(config: Config) -> None:
    """A shorter, gentler run, for an encoder that has been trained."""
    train = config.train
    train.epochs, train.steps, train.min_steps = min(train.epochs, 10.0), 0, 400
    train.learning_rate = min(train.learning_rate, 3e-3)
