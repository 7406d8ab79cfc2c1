"""Our own small network: a spatial transformer that frames the sign, and a residual CNN."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from tsr_jax.encoders.layers import Conv, ConvNorm, batch_norm, dense
from tsr_jax.ops.pool import max_pool
from tsr_jax.ops.resample import cut_boxes
from tsr_jax.ops.vectors import standardised, unit
from tsr_jax.settings import bounded, positive, settings

GLANCE = 16  # The side at which the transformer looks at an image.


@settings
class Config:
    view: int = bounded(32, 0, 224)  # The side of the framed sign. 0 has no transformer.
    stem: int = positive(32)
    widths: tuple[int, ...] = (64, 128)
    depths: tuple[int, ...] = (1, 2)  # Residual convolutions in each stage.
    squeeze: int = positive(96)  # Channels that the dense layer sees.
    features: int = positive(192)

    def __post_init__(self) -> None:
        if not 0 < len(self.widths) == len(self.depths) <= 4 or min(self.widths) < 1:
            raise ValueError("widths and depths must have an entry for each of one to four stages")


class Framing(nn.Module):
    """Shifts and scales each axis. That is two matrix products, where a rotation needs a gather."""

    view: int

    @nn.compact
    def __call__(self, images: Array, train: bool) -> Array:
        count, side = images.shape[:2]
        step = side // GLANCE
        cells = side // step
        x = (
            images[:, : cells * step, : cells * step]
            .reshape(count, cells, step, cells, step, 3)
            .mean((2, 4))
        )
        x = ConvNorm(16, 3, name="conv0")(x, train)
        x = ConvNorm(24, 3, 2, name="conv1")(x, train)
        x = ConvNorm(32, 3, 2, name="conv2")(x, train)
        x = nn.relu(batch_norm(dense(x.reshape(count, -1), 48, "dense", False), train, "norm"))
        weights = self.param("frame", nn.initializers.zeros, (48, 4))
        frame = jnp.tanh(0.1 * x.astype(jnp.float32) @ weights)
        centres, spans = 0.35 * frame[:, :2], 0.8 * jnp.exp(0.8 * frame[:, 2:])
        boxes = 0.5 + jnp.concatenate([centres - spans / 2, centres + spans / 2], 1)
        return standardised(cut_boxes(images, boxes, self.view))


class Encoder(nn.Module):
    config: Config

    @nn.compact
    def __call__(self, images: Float[Array, "b s s 3"], train: bool = False) -> dict[str, Array]:
        """Gives a float32 unit vector, the `embedding`."""
        config = self.config
        x = Framing(config.view, name="framing")(images, train) if config.view else images
        x = ConvNorm(config.stem, 5, 2, name="stem")(x, train)
        for stage, (width, depth) in enumerate(zip(config.widths, config.depths, strict=True)):
            # Pooling first leaves a quarter as much to normalise.
            x = max_pool(Conv(width, 3, use_bias=False, name=f"widen{stage}")(x), 2)
            x = nn.relu(batch_norm(x, train, f"norm{stage}"))
            for block in range(depth):
                x += ConvNorm(width, 3, name=f"block{stage}_{block}")(x, train)
        x = ConvNorm(config.squeeze, name="squeeze")(x, train)
        x = dense(x.reshape(len(x), -1), config.features, "dense", use_bias=False)
        return {"embedding": unit(batch_norm(x, train, "norm").astype(jnp.float32))}
