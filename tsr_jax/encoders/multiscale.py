"""The two-stage multi-scale CNN on luma (Sermanet and LeCun), and the features of its maps."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from tsr_jax.encoders.layers import batch_norm, dense
from tsr_jax.features import information_sets
from tsr_jax.features.grey import to_grey
from tsr_jax.ops.conv import unpadded_conv
from tsr_jax.ops.pool import max_pool
from tsr_jax.ops.vectors import standardised, unit
from tsr_jax.settings import bounded, choice, positive, settings

SIZE, KERNEL = 32, 5


@settings
class Config:
    first: int = positive(32)  # Channels of each stage.
    second: int = positive(64)
    features: int = positive(100)
    dropout: float = bounded(0.3, 0, 0.9)
    add_norm: bool = True  # Batch norm, which the paper's network lacks.

    # What the head sees: the dense layer, or a convolution's maps in one of three forms.
    tap: str = choice("dense", "first", "second")
    form: str = choice("mean_hesitancy", "hesitancy", "maps")
    train_through: bool = True  # Whether a loss on the tapped features also shapes the maps.
    k: float = bounded(2.3, 1.01)  # The hesitancy degree.
    s: float = positive(0.5)  # Of the Yager complement.


def _local_mean(x: Float[Array, "b h w"]) -> Float[Array, "b h w"]:
    """Under a Gaussian window, which the border cuts."""
    index = np.arange(x.shape[1])
    window = np.exp(-0.5 * np.square((index[:, None] - index) / 1.5))
    weights = jnp.asarray(window / window.sum(1, keepdims=True), x.dtype)
    return jnp.einsum("ih,jw,bhw->bij", weights, weights, x)


def normalise_contrast(x: Float[Array, "b s s c"]) -> Float[Array, "b s s c"]:
    """Subtracts the local mean over all maps, and divides by the local spread where it is high."""
    x -= _local_mean(x.mean(3))[..., None]
    spread = jnp.sqrt(_local_mean(jnp.square(x).mean(3)) + 1e-4)
    return x / jnp.maximum(spread, spread.mean((1, 2), keepdims=True))[..., None]


def map_features(config: Config, maps: Float[Array, "b h w c"]) -> Float[Array, "b features"]:
    """A membership is fitted over the channels at each pixel."""
    x = maps.astype(jnp.float32)
    if config.form != "maps":
        x = information_sets.hesitancy_of(x, config.k, config.s)
    return (x.mean(3) if config.form == "mean_hesitancy" else x).reshape(len(x), -1)


class Encoder(nn.Module):
    config: Config

    def _maps(self, x: Array, features: int, name: str, train: bool) -> Array:
        shape = (KERNEL, KERNEL, x.shape[3], features)
        kernel = self.param(f"{name}_kernel", nn.initializers.he_uniform(), shape)
        x = unpadded_conv(x, kernel.astype(x.dtype))
        if self.config.add_norm:
            x = batch_norm(x, train, f"{name}_norm")
        else:
            bias = self.param(f"{name}_bias", nn.initializers.zeros, (1, 1, 1, features))
            x += bias.astype(x.dtype)
        return nn.relu(x)

    @nn.compact
    def __call__(self, images: Float[Array, "b h w 3"], train: bool = False) -> dict[str, Array]:
        """Gives the tapped features as the `embedding` and, if they are others, also `dense`."""
        config, count = self.config, len(images)
        luma = standardised(to_grey(images, SIZE)[..., None]).astype(images.dtype)
        first = self._maps(luma, config.first, "first", train)
        coarse = normalise_contrast(max_pool(first, 2))
        second = self._maps(coarse, config.second, "second", train)
        self.sow("intermediates", "maps", {"first": first, "second": second})
        scales = (max_pool(coarse, 2), normalise_contrast(max_pool(second, 2)))
        x = jnp.concatenate([scale.reshape(count, -1) for scale in scales], 1)
        x = dense(nn.Dropout(config.dropout, deterministic=not train)(x), config.features, "dense")
        x = batch_norm(x, train, "dense_norm") if config.add_norm else x
        vector = unit(jnp.tanh(x).astype(jnp.float32))
        if config.tap == "dense":
            return {"embedding": vector}
        maps = first if config.tap == "first" else second
        tapped = map_features(config, maps if config.train_through else jax.lax.stop_gradient(maps))
        # This brings the features to the scale of a unit vector, and loses nothing of them.
        scaled = nn.BatchNorm(not train, momentum=0.9, use_bias=False, use_scale=False)(tapped)
        return {"embedding": scaled / tapped.shape[1] ** 0.5, "dense": vector}
