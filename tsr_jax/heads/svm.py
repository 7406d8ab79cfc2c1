"""The ordinary SVM, one class against one, fitted by scikit-learn and kept as arrays."""

import functools
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Bool, Float, Int

from tsr_jax.heads import best_of, check_search, checked, compiled, small_classes_first
from tsr_jax.ops import kernels
from tsr_jax.ops.vectors import center_and_scale
from tsr_jax.settings import choice, positive, settings

BUILT_IN = {"gaussian": "rbf", "linear": "linear"}
BELOW_ANY_SCORE = -1e4
ROWS_AT_A_TIME = 64


@settings
class Config:
    kernel: str = choice("gaussian", "wavelet", "wavelet_product", "linear")
    c: float = positive(5.0)
    width: float = positive(1.0)  # In units of the features' distance from their mean.
    # Given validation data, these multiples of c and of the width are tried too.
    c_search: tuple[float, ...] = (0.2, 5.0)
    width_search: tuple[float, ...] = (0.5, 2.0)
    # The wavelet kernels need their whole matrix, so they are fitted on at most this many samples.
    matrix_samples: int = positive(8000)

    def __post_init__(self) -> None:
        check_search(*self.c_search, *self.width_search)


class Params(NamedTuple):
    center: Float[Array, " features"]
    scale: Float[Array, " features"]
    vectors: Float[Array, "support features"]
    owners: Int[Array, " support"]
    weights: Float[Array, "support classes"]  # For a vector's own class, against each other one.
    biases: Float[Array, "classes classes"]
    present: Bool[Array, " classes"]
    c: Float[Array, ""]
    width: Float[Array, ""]
    converged: Bool[Array, ""]


def fit(
    config: Config,
    key: Array,
    features: Float[Array, "n features"],
    labels: Int[Array, " n"],
    num_classes: int,
    validation: tuple[Array, Array] | None = None,
) -> Params:
    """With `validation`, this keeps the settings that name most of it rightly."""
    x, classes = checked(features, labels, num_classes)
    candidates = _candidates(config, key, x, classes, num_classes, validation is not None)
    return best_of(candidates, functools.partial(scores, config), validation)


def _candidates(
    config: Config, key: Array, x: np.ndarray, y: np.ndarray, num_classes: int, search: bool
) -> Iterator[Params]:
    from sklearn.svm import SVC

    center, scale = jax.device_get(center_and_scale(x, y, num_classes))
    x = (x - center) / scale
    # A whole matrix is much the faster way, where it fits.
    built_in = len(x) > config.matrix_samples and BUILT_IN.get(config.kernel)
    if not built_in:
        kept = small_classes_first(key, y)[: max(config.matrix_samples, num_classes)]
        x, y = x[kept], y[kept]
    for multiple in (1.0, *config.width_search * (search and config.kernel != "linear")):
        width = config.width * multiple
        inputs = x if built_in else np.asarray(_matrix(config.kernel, x, x, width), np.float64)
        for c in (config.c * each for each in (1.0, *config.c_search * search)):
            model = SVC(C=c, kernel=built_in or "precomputed", gamma=0.5 / width**2).fit(inputs, y)
            arrays = (center, scale, x[model.support_], *_unpack(model, y, num_classes))
            yield Params(*jax.device_put((*arrays, c, width, np.bool_(model.fit_status_ == 0))))


_matrix = jax.jit(kernels.matched, static_argnums=0)


def _unpack(model: Any, labels: np.ndarray, num_classes: int) -> tuple[np.ndarray, ...]:
    """libsvm packs each vector's weights without the column of its own class."""
    classes, owners = model.classes_, labels[model.support_]
    weights = np.zeros((len(owners), num_classes), np.float32)
    for own in classes:
        rows = np.flatnonzero(owners == own)
        weights[np.ix_(rows, classes[classes != own])] = np.abs(model.dual_coef_[:, rows].T)
    biases = np.zeros((num_classes, num_classes), np.float32)
    sign = -1 if len(classes) == 2 else 1  # scikit-learn turns a two-class model round.
    for (i, j), bias in zip(itertools.combinations(classes, 2), model.intercept_, strict=True):
        biases[i, j], biases[j, i] = sign * bias, -sign * bias
    return owners, weights, biases, np.isin(np.arange(num_classes), classes)


@compiled
def scores(
    config: Config, params: Params, features: Float[Array, "n features"]
) -> Float[Array, "n classes"]:
    """Each class's worst margin against another: positive only for one that wins every duel."""
    num_classes = len(params.present)
    is_rival = params.present[None] & ~jnp.eye(num_classes, dtype=bool)

    def of_row(x: Array) -> Array:
        column = kernels.matched(config.kernel, params.vectors, x[None], params.width)
        pulls = jax.ops.segment_sum(column * params.weights, params.owners, num_classes)
        return jnp.where(is_rival, pulls - pulls.T + params.biases, jnp.inf).min(1)

    x = (jnp.asarray(features, float) - params.center[None]) / params.scale[None]
    margins = lax.map(of_row, x, batch_size=ROWS_AT_A_TIME)
    return jnp.where(params.present[None], margins, BELOW_ANY_SCORE)
