"""What a network sees of an image: which part, at what size, and how normalised."""

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Shaped

from tsr_jax.features.grey import GREY_LEVELS
from tsr_jax.ops.vectors import standardised
from tsr_jax.settings import bounded, choice, settings

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)
# Added before the logarithm, so that the sensor noise of black pixels does not dominate.
BLACK_LEVEL = 4.0


@settings
class Config:
    size: int = bounded(32, 32, 224)
    # The share cut from each side. Crops carry background, and a small input has no pixels for it.
    margin: float = bounded(0.0, 0, 0.4)
    normalization: str = choice("log", "imagenet", "none")


def normalize(config: Config, pixels: Shaped[Array, "n h w 3"]) -> Float[Array, "n h w 3"]:
    """Takes values from 0 to 255. "log" standardises each image's logarithm, undoing exposure."""
    x = pixels.astype(jnp.float32)
    if config.normalization == "none":
        return x / GREY_LEVELS
    if config.normalization == "imagenet":
        return (x / 255 - jnp.array([[[IMAGENET_MEAN]]])) / jnp.array([[[IMAGENET_STD]]])
    return standardised(jnp.log(x + BLACK_LEVEL))
