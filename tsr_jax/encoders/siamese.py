"""The Siamese encoder: a Mamba and a CNN branch, fused by HN-FR, with a head that scores pairs."""

import dataclasses

import flax.linen as nn
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from tsr_jax.encoders import backbones
from tsr_jax.encoders.layers import dense, layer_norm
from tsr_jax.encoders.mamba import Config as MambaConfig
from tsr_jax.encoders.mamba import Mamba
from tsr_jax.ops.vectors import unit
from tsr_jax.settings import choice, positive, settings


@settings
class Config:
    backbone: str = choice(*backbones.PLANS)
    backbone_width: float = positive(1.0)
    add_norm: bool = True
    weights: str = choice("imagenet", "random")
    mamba: MambaConfig = dataclasses.field(default_factory=MambaConfig)
    use_mamba: bool = True
    use_hnfr: bool = True
    features: int = positive(256)
    pair_hidden: int = positive(64)


class HNFR(nn.Module):
    """Heterogeneous network feature reconstruction: the paper's Eqs. 8 to 14."""

    @nn.compact
    def __call__(self, cnn: Float[Array, "b d"], mamba: Float[Array, "b d"]) -> Float[Array, "b d"]:
        features = cnn.shape[1]
        attended = cnn * nn.sigmoid(dense(cnn, 1, "attention", use_bias=False))
        first = nn.relu(dense(jnp.hstack([attended, mamba]), features, "first"))
        return nn.relu(dense(jnp.hstack([first, cnn, mamba]), features, "second"))


class Branch(nn.Module):
    """Brings a network's features to the shared width and scale."""

    features: int

    @nn.compact
    def __call__(self, x: Array) -> Array:
        return layer_norm(dense(x, self.features, "project"), "norm")


class PairHead(nn.Module):
    hidden: int

    @nn.compact
    def __call__(self, first: Array, second: Array) -> Array:
        # Unit vectors have small entries; this brings them to the scale that the layers expect.
        difference = jnp.abs(first - second) * first.shape[-1] ** 0.5
        return dense(nn.relu(dense(difference, self.hidden, "hidden")), 1, "logit")[..., 0]


class Encoder(nn.Module):
    config: Config

    def setup(self) -> None:
        config = self.config
        self.backbone = backbones.Backbone(config.backbone, config.backbone_width, config.add_norm)
        self.cnn_branch = Branch(config.features)
        self.mamba = Mamba(config.mamba)
        self.mamba_branch = Branch(config.features)
        self.fusion = HNFR()
        self.pair_head = PairHead(config.pair_hidden)

    def __call__(self, images: Float[Array, "b h w 3"], train: bool = False) -> dict[str, Array]:
        """Gives float32 unit vectors: the `embedding`, and each branch's if there are two."""
        cnn = self.cnn_branch(self.backbone(images, train).mean((1, 2)))
        vectors = {"embedding": cnn}
        if self.config.use_mamba:
            mamba = self.mamba_branch(self.mamba(images, train))
            fused = self.fusion(cnn, mamba) if self.config.use_hnfr else jnp.hstack([cnn, mamba])
            vectors = {"embedding": fused, "cnn": cnn, "mamba": mamba}
        vectors = {name: unit(vector.astype(jnp.float32)) for name, vector in vectors.items()}
        if self.is_initializing():
            self.pair_logits(vectors["embedding"], vectors["embedding"])
        return vectors

    def pair_logits(self, first: Array, second: Array) -> Array:
        """The logit that two embeddings show the same class. Leading axes broadcast."""
        return self.pair_head(first, second)
