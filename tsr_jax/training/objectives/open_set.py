"""Which class, among the data's own, invented signs and background.

Telling hundreds of made-up signs apart keeps the embedding useful for classes that are enrolled
later, and puts what the model was never taught far from every class that it knows.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from tsr_jax.data.sampling import LIMITS
from tsr_jax.ops.vectors import cosines
from tsr_jax.settings import bounded, fraction, positive, settings

# Strangers are pushed below this cosine, so a small, easy validation set may not ask for more.
SURE_COSINE = 0.75
LOOKALIKE_WEIGHT = 8  # Other speed limits are the hardest to tell from known ones.


@settings
class Config:
    invented: int = bounded(400, 1, 10_000)  # How many signs are made up.
    # Shares of a batch.
    invented_share: float = bounded(0.2, 0, 0.5)
    background_share: float = bounded(0.05, 0, 0.4)
    scale: float = positive(16.0)  # Logits are cosines times this.
    margin: float = fraction(0.15)  # Taken off the right class's cosine.


def draw_labels(
    config: Config, rng: np.random.Generator, class_shares: np.ndarray, batch_size: int
) -> np.ndarray:
    """After the data's classes comes background, and then the invented signs: see `Sampler`."""
    own = class_shares * (1 - config.invented_share - config.background_share)
    invented = np.where(np.arange(config.invented) < len(LIMITS), LOOKALIKE_WEIGHT, 1)
    invented = invented * config.invented_share / invented.sum()
    shares = np.concatenate([own, [config.background_share], invented])
    return rng.choice(len(shares), batch_size, p=shares).astype(np.int32)


def init(config: Config, key: Array, widths: dict[str, int], num_classes: int) -> dict[str, Array]:
    shape = (num_classes + 1 + config.invented, widths["embedding"])
    return {"directions": 0.03 * jax.random.normal(key, shape)}


def loss(
    config: Config, params: dict[str, Array], encoder: Any, vectors: dict[str, Array], labels: Array
) -> tuple[Array, dict[str, Array]]:
    similarity = cosines(vectors["embedding"], params["directions"])
    one_hot = jax.nn.one_hot(labels, similarity.shape[1])
    logits = config.scale * (similarity - config.margin * one_hot)
    is_right = similarity.argmax(1) == labels
    metrics = {"embedding_accuracy": is_right.mean(dtype=jnp.float32)}
    return optax.softmax_cross_entropy(logits, one_hot).mean(), metrics
