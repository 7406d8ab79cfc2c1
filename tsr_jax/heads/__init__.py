"""From vectors to class scores. Each module here is a head, and has:

- `Config`, its settings;
- `Params`, a named tuple of arrays, one of which is `converged`;
- `fit(config, key, features, labels, num_classes, validation=None)`, which gives `Params`;
- `scores(config, params, features)`, which is jittable and higher for likelier classes.
"""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import jax
import numpy as np
from jax import Array

from tsr_jax.errors import UserError
from tsr_jax.ops.counting import ranks

C = TypeVar("C")
P = TypeVar("P")


def compiled(scores: Callable[[C, P, Array], Array]) -> Callable[[C, P, Array], Array]:
    """`jit` for a head's `scores`. It keys on a copy of the config, which its owner may change."""
    jitted = jax.jit(scores, static_argnums=0)

    @functools.wraps(scores)
    def call(config: Any, params: P, features: Array) -> Array:
        fields = dataclasses.asdict(config).items()
        hashable = {name: tuple(value) for name, value in fields if isinstance(value, list)}
        result: Array = jitted(dataclasses.replace(config, **hashable), params, features)
        return result

    return call


def checked(features: Array, labels: Array, num_classes: int) -> tuple[np.ndarray, np.ndarray]:
    """The arguments of a `fit` that runs on the host, as float32 and int32."""
    x, y = np.asarray(features, np.float32), np.asarray(labels)
    if x.ndim != 2 or y.shape != x.shape[:1] or not x.size:
        raise UserError(f"expected [n, features] and [n], not {list(x.shape)} and {list(y.shape)}")
    if not np.isfinite(x).all():
        raise UserError("the features are not all finite")
    if y.dtype.kind not in "iub" or y.min() < 0 or y.max() >= num_classes:
        raise UserError(f"labels must be whole numbers from 0 to {num_classes - 1}")
    return x, y.astype(np.int32)


def small_classes_first(key: Array, labels: np.ndarray) -> np.ndarray:
    """A random order that starts with a sample of each class, and favours small classes."""
    shuffled = np.random.default_rng(np.asarray(jax.random.key_data(key))).permutation(len(labels))
    shuffled = shuffled[np.argsort(labels[shuffled], kind="stable")]
    ordered = labels[shuffled]
    return shuffled[
        np.argsort(ranks(ordered) / np.sqrt(np.bincount(labels)[ordered]), kind="stable")
    ]


def best_of(
    candidates: Iterator[P],
    score: Callable[[P, Array], Array],
    validation: tuple[Array, Array] | None,
) -> P:
    """The first of the converged fits that names the most of the validation data rightly."""
    if validation is None:
        return next(candidates)
    features, labels = validation

    def merit(params: Any) -> tuple[bool, int]:
        right = np.argmax(score(params, features), 1) == np.asarray(labels)
        return bool(params.converged), int(right.sum())

    return max(candidates, key=merit)


def check_search(*multiples: float) -> None:
    if not all(multiple > 0 for multiple in multiples):
        raise ValueError("c_search and width_search must be positive")
