"""HOG and SURF into a CNN: a branch for each, or one basic network on both."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from tsr_jax.encoders.layers import Conv, batch_norm, dense
from tsr_jax.features import hog, surf
from tsr_jax.features.grey import to_grey
from tsr_jax.ops.pool import max_pool
from tsr_jax.ops.vectors import unit
from tsr_jax.settings import bounded, choice, positive, settings

HOG_SIZE, CENTRES = 32, 8
# The paper's layer sizes are lost. These give its numbers of parameters.
CHANNELS = {"basic": (32, 64), "branched": (16, 32), "map": (128, 256)}
WIDTHS = {"basic": (900, 256), "branched": (300, 128), "map": (512, 256)}


@settings
class Config:
    network: str = choice("branched", "basic")
    features: str = choice("both", "hog", "surf")
    # The branched network sees HOG as a 7x7 "map" of blocks, or as the paper's 7x252 "rows".
    hog_layout: str = choice("map", "rows")
    width: float = positive(1.0)  # Multiplies the size of every layer.
    dropout: float = bounded(0.1, 0, 0.95)  # After each convolution block.
    # A crop is enlarged for SURF, whose smallest filter is 9 px.
    surf_size: int = bounded(64, 32, 256)
    surf_octaves: int = bounded(2, 1, 4)
    surf_points: int = bounded(32, CENTRES, 256)


class Branch(nn.Module):
    channels: tuple[int, ...]
    dropout: float

    @nn.compact
    def __call__(self, x: Array, train: bool) -> Array:
        for index, channels in enumerate(self.channels):
            x = Conv(channels, 3, use_bias=False, name=f"conv{index}")(x)
            x = nn.relu(batch_norm(x, train, f"norm{index}"))
            x = max_pool(jnp.pad(x, ((0, 0), (0, x.shape[1] % 2), (0, x.shape[2] % 2), (0, 0))), 2)
            x = nn.Dropout(self.dropout, deterministic=not train)(x)
        return x.reshape(len(x), -1)


def _inputs(config: Config, images: Array) -> dict[str, Array]:
    """What each branch gets, by the kind of its layers."""
    n, found = len(images), {}
    if config.features != "surf":
        found["hog"] = hog.describe(to_grey(images, HOG_SIZE)).reshape(n, 7, 252, 1)
    if config.features != "hog":
        enlarged = to_grey(images, config.surf_size)
        points = surf.extract(enlarged, config.surf_points, config.surf_octaves)
        found["surf"] = surf.summarise(points, CENTRES)[..., None]
    if config.network == "basic" and len(found) == 2:
        found = {
            "both": jnp.hstack([x.reshape(n, -1) for x in found.values()]).reshape(n, 4, 569, 1)
        }
    return jax.lax.stop_gradient(found)


class Encoder(nn.Module):
    config: Config

    @nn.compact
    def __call__(self, images: Float[Array, "b h w 3"], train: bool = False) -> dict[str, Array]:
        """Gives the last dense layer's output as a float32 unit vector, the `embedding`."""
        config = self.config
        as_map = config.network == "branched" and config.hog_layout == "map"

        def scaled(sizes: tuple[int, ...]) -> tuple[int, ...]:
            return tuple(max(8, round(size * config.width)) for size in sizes)

        flat = []
        for name, x in _inputs(config, images).items():
            kind = "map" if as_map and name == "hog" else config.network
            x = x.reshape(len(x), 7, 7, 36) if kind == "map" else x
            branch = Branch(scaled(CHANNELS[kind]), config.dropout, name=name)
            flat.append(branch(x.astype(images.dtype), train))
        x = jnp.hstack(flat)
        for index, width in enumerate(scaled(WIDTHS["map" if as_map else config.network])):
            x = nn.relu(dense(x, width, f"dense{index}"))
        return {"embedding": unit(x.astype(jnp.float32))}
