"""Which class: cross-entropy under a softmax layer on the embedding."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from tsr_jax.heads import softmax as head
from tsr_jax.settings import fraction, non_negative, settings


@settings
class Config:
    label_smoothing: float = fraction(0.0)
    branch_weight: float = non_negative(1.0)  # Of the same loss on the encoder's other vectors.


def draw_labels(
    config: Config, rng: np.random.Generator, class_shares: np.ndarray, batch_size: int
) -> np.ndarray:
    return rng.choice(len(class_shares), batch_size, p=class_shares).astype(np.int32)


def init(config: Config, key: Array, widths: dict[str, int], num_classes: int) -> dict[str, Array]:
    params = {}
    for index, (name, width) in enumerate(sorted(widths.items())):
        draw = jax.nn.initializers.lecun_uniform()
        params[f"{name}/kernel"] = draw(jax.random.fold_in(key, index), (width, num_classes))
        params[f"{name}/bias"] = jnp.zeros(num_classes)
    return params


def classifier(params: dict[str, Array], name: str = "embedding") -> head.Params:
    """The trained layer as a head."""
    kernel, bias = params[f"{name}/kernel"], params[f"{name}/bias"]
    # Unit vectors have small entries; this brings them to the scale that the layer expects.
    return head.Params(kernel * len(kernel) ** 0.5, bias, jnp.array(True))


def loss(
    config: Config, params: dict[str, Array], encoder: Any, vectors: dict[str, Array], labels: Array
) -> tuple[Array, dict[str, Array]]:
    total, metrics = jnp.zeros(()), {}
    for name, vector in sorted(vectors.items()):
        logits = head.scores(head.Config(), classifier(params, name), vector)
        one_hot = jax.nn.one_hot(labels, logits.shape[1])
        losses = optax.softmax_cross_entropy(
            logits, optax.smooth_labels(one_hot, config.label_smoothing)
        )
        total += (1.0 if name == "embedding" else config.branch_weight) * losses.mean()
        metrics[f"{name}_accuracy"] = (logits.argmax(1) == labels).mean(dtype=float)
    return total, metrics
