"""For an encoder that has nothing to learn by gradients. The run only fits the head."""

from jax import Array

from tsr_jax.settings import settings


@settings
class Config:
    """There is nothing to set."""


def init(config: Config, key: Array, widths: dict[str, int], num_classes: int) -> dict[str, Array]:
    return {}
