"""From an encoder's input to the grey images that descriptors take."""

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

# Grey levels in one unit of a normalised image, whose standard deviation is about that.
GREY_LEVELS = 50.0
LUMA = (0.299, 0.587, 0.114)


def to_grey(images: Float[Array, "n h w 3"], size: int) -> Float[Array, "n size size"]:
    weights = GREY_LEVELS * jnp.array(LUMA)[None, None, None]
    grey = (images.astype(jnp.float32) * weights).sum(3)
    return jax.image.resize(grey, (len(images), size, size), "cubic")
