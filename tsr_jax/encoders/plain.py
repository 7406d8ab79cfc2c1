"""Grey pixels or their HOG, as they are or as their principal components. Nothing here trains."""

import functools
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from tsr_jax.features import hog
from tsr_jax.features.grey import GREY_LEVELS, to_grey
from tsr_jax.settings import choice, non_negative, settings

SIZE = 32


@settings
class Config:
    features: str = choice("hog", "pixels")
    components: int = non_negative(0)  # 0 keeps the features whole.


def _features(config: Config, images: Array) -> Array:
    grey = to_grey(images, SIZE)
    return (
        hog.describe(grey)
        if config.features == "hog"
        else grey.reshape(len(grey), -1) / GREY_LEVELS
    )


@functools.partial(jax.jit, static_argnums=0)
def fit(config: Config, images: Float[Array, "n h w 3"]) -> dict[str, Any]:
    """The encoder's variables: the mean and the leading principal axes of these images."""
    if not config.components:
        return {}
    x = _features(config, images)
    centred = x - x.mean(0, keepdims=True)
    variances, axes = jnp.linalg.eigh(jnp.matmul(centred.T, centred, precision="highest"))
    # With few images, most axes are arbitrary: new images vary along them, and these do not.
    axes = jnp.where(variances[None] > 1e-5 * variances[-1], axes, 0)
    return {"params": {"mean": x.mean(0), "axes": axes[:, ::-1][:, : config.components]}}


class Encoder(nn.Module):
    config: Config

    @nn.compact
    def __call__(self, images: Float[Array, "b h w 3"], train: bool = False) -> dict[str, Array]:
        x = _features(self.config, images)
        if count := min(self.config.components, x.shape[1]):
            mean = self.param("mean", nn.initializers.zeros, x.shape[1:])
            axes = self.param("axes", nn.initializers.zeros, (x.shape[1], count))
            x = jnp.matmul(x - mean[None], axes, precision="highest")
        return {"embedding": x}
