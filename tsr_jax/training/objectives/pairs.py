"""Same or different: binary cross-entropy on the pair head's logits (the paper's Eq. 16)."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from tsr_jax.ops.vectors import cosines
from tsr_jax.settings import choice, fraction, non_negative, positive, settings


@settings
class Config:
    # "all" scores every pair in a batch. "drawn" uses each image in one pair, as the paper does.
    pairs: str = choice("all", "drawn")
    # A softmax over cosines to learned class directions, for the embedding and for each branch.
    class_weight: float = non_negative(1.0)
    branch_weight: float = non_negative(0.3)
    cosine_scale: float = positive(16.0)
    label_smoothing: float = fraction(0.05)


def draw_labels(
    config: Config, rng: np.random.Generator, class_shares: np.ndarray, batch_size: int
) -> np.ndarray:
    """Image i is paired with image i + batch_size / 2. Every second "drawn" pair differs."""
    classes = len(class_shares)
    first = rng.choice(classes, batch_size // 2, p=class_shares)
    second = first.copy()
    if config.pairs == "drawn":
        for i in range(1, len(first), 2):
            others = class_shares * (np.arange(classes) != first[i])
            second[i] = rng.choice(classes, p=others / others.sum())
    return np.concatenate([first, second]).astype(np.int32)


def _weight(config: Config, name: str) -> float:
    return config.class_weight if name == "embedding" else config.branch_weight


def init(config: Config, key: Array, widths: dict[str, int], num_classes: int) -> dict[str, Array]:
    return {
        name: jax.random.normal(jax.random.fold_in(key, index), (num_classes, width)) / width**0.5
        for index, (name, width) in enumerate(sorted(widths.items()))
        if _weight(config, name)
    }


def _balanced_mean(values: Array, same: Array, different: Array) -> Array:
    """Gives same-class and other pairs half the weight each, however few there are of either."""
    means = [
        jnp.where(kind, values, 0).sum() / jnp.maximum(kind.sum(dtype=float), 1)
        for kind in (same, different)
    ]
    # A part of an accumulated batch may have only one kind.
    return (means[0] + means[1]) / jnp.where(same.any() & different.any(), 2.0, 1.0)


def loss(
    config: Config, params: dict[str, Array], encoder: Any, vectors: dict[str, Array], labels: Array
) -> tuple[Array, dict[str, Array]]:
    embedding = vectors["embedding"]
    if config.pairs == "all":
        logits = encoder.pair_logits(embedding[:, None], embedding[None])
        equal = labels[:, None] == labels[None]
        same = equal & ~jnp.eye(len(labels), dtype=bool)
    else:
        logits = encoder.pair_logits(*jnp.split(embedding, 2))
        same = equal = jnp.equal(*jnp.split(labels, 2))
    losses = optax.sigmoid_binary_cross_entropy(logits, equal.astype(float))
    total = _balanced_mean(losses, same, ~equal)
    right = ((logits > 0) == equal).astype(float)
    metrics = {"pair_loss": total, "pair_accuracy": _balanced_mean(right, same, ~equal)}

    for name, directions in sorted(params.items()):
        scores = config.cosine_scale * cosines(vectors[name], directions)
        targets = optax.smooth_labels(
            jax.nn.one_hot(labels, len(directions)), config.label_smoothing
        )
        total += _weight(config, name) * optax.softmax_cross_entropy(scores, targets).mean()
        metrics[f"{name}_accuracy"] = (scores.argmax(1) == labels).mean(dtype=float)
    return total, metrics
