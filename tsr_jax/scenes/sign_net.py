"""A small fully convolutional network that marks the centres of signs about 16 to 32 pixels wide.

Larger signs are found by the same network on halved images, so it spends nothing on scale.
"""

from typing import Any

import flax.linen as nn
import jax.numpy as jnp
import optax
from jax import Array
from jaxtyping import Float, Shaped

from tsr_jax.data.preprocess import BLACK_LEVEL
from tsr_jax.encoders.layers import ConvNorm, batch_norm, dense
from tsr_jax.settings import positive, settings

STRIDE = 8
TYPICAL = 24.0  # The side of a sign, in pixels, that the outputs are relative to.
# Sizes that it must find, and those around them that it may.
WANTED, ALLOWED = (13, 40), (9, 56)
# What a box teaches: a sign that the edge cuts may be found, and in a doubtful area anything may.
CUT, SIGN, DOUBTFUL = range(3)


@settings
class Config:
    stem: int = positive(32)
    width: int = positive(48)
    depth: int = positive(3)


class SignNet(nn.Module):
    config: Config
    dtype: Any = jnp.float32  # Of all but the first layer and the outputs.

    @nn.compact
    def __call__(
        self, pixels: Shaped[Array, "n h w 3"], train: bool = False
    ) -> Float[Array, "n _ _ 5"]:
        """For each cell a logit, the offset of a sign's centre, and the logarithms of its sides."""
        config, (count, height, width, _) = self.config, pixels.shape
        x = pixels.reshape(count, height // 4, 4, width // 4, 12).swapaxes(2, 3).reshape(-1, 48)
        x = jnp.log(x.astype(jnp.float32) + 2 * BLACK_LEVEL)
        # A kernel that sums to zero, on logarithms, is blind to exposure.
        kernel = self.param("stem_kernel", nn.initializers.he_uniform(), (48, config.stem))
        x = (x @ (kernel - kernel.mean(0, keepdims=True))).reshape(
            count, height // 4, width // 4, -1
        )
        x = nn.relu(batch_norm(x.astype(self.dtype), train, "stem_norm"))
        x = ConvNorm(config.width, 3, 2, name="down")(x, train)
        for block in range(config.depth):
            x += ConvNorm(config.width, 3, name=f"block{block}")(x, train)
        x = ConvNorm(config.width, name="mix")(x, train)
        return 0.5 * dense(x.astype(jnp.float32), 5, "out") + jnp.array([[[[-4.0, 0, 0, 0, 0]]]])


def _cell_centres(outputs: Array) -> Float[Array, "1 h w 2"]:
    rows, columns = jnp.indices(outputs.shape[1:3], jnp.float32)
    return (jnp.stack([columns, rows], -1)[None] + 0.5) * STRIDE


def decode(
    outputs: Float[Array, "n h w 5"],
) -> tuple[Float[Array, "n h w 4"], Float[Array, "n h w"]]:
    """Boxes in pixels, and their probabilities."""
    centres = _cell_centres(outputs) + outputs[..., 1:3] * TYPICAL
    halves = jnp.exp(outputs[..., 3:].clip(-2, 2)) * TYPICAL / 2
    return jnp.concatenate([centres - halves, centres + halves], -1), nn.sigmoid(outputs[..., 0])


def loss(
    outputs: Float[Array, "n h w 5"], boxes: Float[Array, "n k 4"], roles: Shaped[Array, "n k"]
) -> tuple[Array, dict[str, Array]]:
    """Padding is all zero."""
    boxes, roles = boxes[:, None, None], roles[:, None, None]
    is_sign = roles == SIGN
    sides = jnp.maximum(boxes[..., 2:] - boxes[..., :2], 1e-3)
    offsets = (boxes[..., :2] + boxes[..., 2:]) / 2 - _cell_centres(outputs)[..., None, :]
    sizes = jnp.sqrt(sides.prod(-1))

    def within(share: float, pixels: float, limits: tuple[int, int]) -> Array:
        is_near = (jnp.abs(offsets) <= jnp.maximum(share * sides, pixels)).all(-1)
        return is_near & (sizes >= limits[0]) & (sizes <= limits[1])

    near = within(0.35, STRIDE, ALLOWED)
    is_positive = (within(0.18, STRIDE / 2 + 0.5, WANTED) & is_sign).any(-1).astype(jnp.float32)
    is_negative = 1 - (near | within(0.5, STRIDE, (1, 10**9)) & (roles == DOUBTFUL)).any(-1).astype(
        jnp.float32
    )
    errors = optax.sigmoid_binary_cross_entropy(outputs[..., 0], is_positive)
    count = jnp.maximum(is_positive.sum(), 1)
    centre_loss = (errors * (is_positive + is_negative)).sum() / count

    distances = jnp.where(near & is_sign, jnp.square(offsets).sum(-1), jnp.inf)
    is_own = (distances == distances.min(-1, keepdims=True)) & near & is_sign
    shifts = jnp.abs(outputs[..., None, 1:3] * TYPICAL - offsets) / jnp.maximum(sides, 1)
    stretches = jnp.abs(outputs[..., None, 3:] - jnp.log(sides / TYPICAL))
    box_loss = jnp.where(is_own, (shifts + stretches).sum(-1), 0).sum() / jnp.maximum(
        is_own.sum(dtype=jnp.float32), 1
    )
    return centre_loss + 2 * box_loss, {"centre_loss": centre_loss, "box_loss": box_loss}
