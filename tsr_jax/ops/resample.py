"""Cuts boxes out of images by linear interpolation, as two matrix products that have gradients."""

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float


def _weights(low: Array, high: Array, source: int, target: int) -> Float[Array, "n target source"]:
    steps = (jnp.arange(target, dtype=jnp.float32) + 0.5) / target
    places = (low[:, None] + (high - low)[:, None] * steps[None]) * source - 0.5
    places = places.clip(0, source - 1)[:, :, None]
    return jax.nn.relu(1 - jnp.abs(places - jnp.arange(source, dtype=jnp.float32)[None, None]))


@jax.jit(static_argnames="size")
def cut_boxes(
    images: Float[Array, "#n height width channels"], boxes: Float[Array, "n 4"], size: int
) -> Float[Array, "n size size channels"]:
    """Boxes are left, top, right and bottom, as shares of the sides. The border is repeated.

    >>> image = jnp.arange(16.0).reshape(1, 4, 4, 1)
    >>> cut_boxes(image, jnp.array([[0.5, 0.0, 1.0, 0.5]]), 2).ravel().tolist()
    [2.0, 3.0, 6.0, 7.0]
    """
    count, (_, height, width, channels) = len(boxes), images.shape
    down = _weights(boxes[:, 1], boxes[:, 3], height, size).astype(images.dtype)
    across = _weights(boxes[:, 0], boxes[:, 2], width, size).astype(images.dtype)
    rows = (down @ images.reshape(len(images), height, -1)).reshape(count, size, width, channels)
    columns = across @ rows.swapaxes(1, 2).reshape(count, width, -1)
    return columns.reshape(count, size, size, channels).swapaxes(1, 2)
