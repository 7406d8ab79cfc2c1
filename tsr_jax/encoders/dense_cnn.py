"""A CNN followed by dense layers with dropout: the feature extractor of the CNN + twin SVM."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from tsr_jax.encoders import backbones
from tsr_jax.encoders.layers import batch_norm, dense
from tsr_jax.ops.vectors import unit
from tsr_jax.settings import choice, positive, settings


@settings
class Config:
    backbone: str = choice(*backbones.PLANS)
    backbone_width: float = positive(1.0)
    weights: str = choice("imagenet", "random")
    # The backbone never trains, so its features are computed once, and without augmentation.
    frozen: bool = False
    add_norm: bool = True  # Batch norm in the dense layers and, unless it is frozen, in VGG-16.
    widths: tuple[int, ...] = (512, 256, 128, 64)
    dropout: tuple[float, ...] = (0.5, 0.6, 0.55, 0.5)

    def __post_init__(self) -> None:
        if not self.widths or min(self.widths) < 1 or len(self.widths) != len(self.dropout):
            raise ValueError("widths and dropout must have an entry for each layer")
        if not all(0 <= rate < 1 for rate in self.dropout):
            raise ValueError("dropout must be from 0 to below 1")


class DenseLayers(nn.Module):
    config: Config

    @nn.compact
    def __call__(self, x: Array, train: bool) -> Array:
        config = self.config
        for index, (width, rate) in enumerate(zip(config.widths, config.dropout, strict=True)):
            x = dense(x, width, f"dense{index}")
            x = nn.relu(batch_norm(x, train, f"norm{index}") if config.add_norm else x)
            if index == len(config.widths) - 1:
                x = unit(x.astype(jnp.float32))
            x = nn.Dropout(rate, deterministic=not train)(x)
        return x


class Encoder(nn.Module):
    config: Config

    def setup(self) -> None:
        config = self.config
        add_norm = config.add_norm and not config.frozen
        self.backbone = backbones.Backbone(config.backbone, config.backbone_width, add_norm)
        self.top = DenseLayers(config)

    def __call__(self, images: Float[Array, "b h w 3"], train: bool = False) -> dict[str, Array]:
        """Gives the last dense layer's output as a float32 unit vector, the `embedding`."""
        return self.after_fixed(self.fixed(images, train and not self.config.frozen), train)

    def fixed(self, images: Float[Array, "b h w 3"], train: bool = False) -> Float[Array, "b d"]:
        return self.backbone(images, train).reshape(len(images), -1)

    def after_fixed(self, features: Float[Array, "b d"], train: bool = False) -> dict[str, Array]:
        vectors = {"embedding": self.top(features, train)}
        if (train or self.is_initializing()) and not self.config.frozen:
            # For a loss of its own: too little gradient gets back through so much dropout.
            vectors["backbone"] = unit(features.astype(jnp.float32))
        return vectors
