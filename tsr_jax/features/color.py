"""What the colour-based detectors see of a region: 45 colour features and 324 of HOG."""

import functools

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Shaped

from tsr_jax.features import hog, information_sets
from tsr_jax.features.grey import LUMA

SIZE, BINS = 32, 15


@functools.partial(jax.jit, static_argnames="kind")
def describe(
    images: Shaped[Array, "n 32 32 3"], kind: str = "histogram", k: float = 2.3, s: float = 0.5
) -> Float[Array, "n 369"]:
    """Takes values from 0 to 255. Each of R, G and B, over their sum, has 15 bins, which hold:

    - "histogram" (BCBD): the share of the pixels;
    - "hesitancy" (CBDH): Eq. 13 of that share, among the channel's 15;
    - "mean_hesitancy" (CBDMH): Eq. 14 over the bin's pixels, among all the channel's pixels.
    """
    x = images.astype(jnp.float32)
    channels = x.reshape(len(x), -1, 3).swapaxes(1, 2)
    shares = channels / jnp.maximum(channels.sum(1, keepdims=True), 1)
    # The small offset keeps grey, which is exactly on the edge of two bins, in one of them.
    bins = jnp.minimum(jnp.floor(shares * BINS + 1e-4), BINS - 1).astype(jnp.int32)

    def binned(values: Array) -> Array:
        add = jax.vmap(jax.vmap(functools.partial(jax.ops.segment_sum, num_segments=BINS)))
        return add(values, bins) / values.shape[2]

    colour = binned(jnp.ones_like(shares))
    if kind == "hesitancy":
        colour = information_sets.hesitancy_of(colour, k, s)
    elif kind == "mean_hesitancy":
        colour = binned(information_sets.hesitancy_of(shares, k, s)) / jnp.maximum(colour, 1e-9)
    grey = (x * jnp.array(LUMA)[None, None, None]).sum(3)
    return jnp.concatenate([colour.reshape(len(x), -1), hog.describe(grey, cell=8)], 1)
