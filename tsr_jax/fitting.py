"""Makes a recogniser of a trained encoder: fits its heads, and calibrates them."""

import dataclasses
import logging
from typing import Any

import jax
import numpy as np

from tsr_jax import feature_cache
from tsr_jax.config import module_of
from tsr_jax.data import splits
from tsr_jax.data.split import Split
from tsr_jax.errors import TsrError
from tsr_jax.evaluation import calibration, pairs
from tsr_jax.heads import gallery, softmax
from tsr_jax.progress import Progress, silent
from tsr_jax.recognizer import EMBEDDING, Recognizer, Spare, Vectors

logger = logging.getLogger(__name__)

# A small gallery is enough to watch a run by.
QUICK_PER_CLASS = 10
# The most validation top-1 that a gallery may lose, for `enroll` to put it in the head's place.
SPARE_LOSS = 0.03


def fit(
    recognizer: Recognizer, train: Split, validation: Split, progress: Progress = silent
) -> Recognizer:
    """Fits heads on training images, and tunes and calibrates them on validation images."""
    config = recognizer.config
    keeps_layer = _keeps_trained_layer(recognizer)
    if per_class := QUICK_PER_CLASS if keeps_layer else config.train.gallery_per_class:
        train = train.take(splits.at_most_per_class(train.labels, per_class, config.seed))
    known, held = (feature_cache.encode(recognizer, part, progress) for part in (train, validation))
    fitted = fit_to_vectors(recognizer, known, train, held, validation)
    if isinstance(config.head, gallery.Config):
        return fitted
    plain = fit_to_vectors(_with_head(recognizer, gallery.Config()), known, train, held, validation)
    own, other = (
        (r.scores(held[EMBEDDING]).argmax(1) == validation.labels).mean() for r in (fitted, plain)
    )
    spare = Spare(plain.heads[EMBEDDING], plain.calibration)
    return dataclasses.replace(fitted, spare=spare if other >= own - SPARE_LOSS else None)


def _with_head(recognizer: Recognizer, head: Any) -> Recognizer:
    return dataclasses.replace(recognizer, config=dataclasses.replace(recognizer.config, head=head))


def fit_quickly(
    recognizer: Recognizer, train: Split, validation: Split
) -> tuple[Recognizer, Vectors]:
    """With a head that costs next to nothing. Also gives the validation images' vectors."""
    config = recognizer.config
    recognizer = _with_head(
        recognizer, softmax.Config() if recognizer.classifier else gallery.Config()
    )
    train = train.take(splits.at_most_per_class(train.labels, QUICK_PER_CLASS, config.seed))
    known, held = (recognizer.encode(part.images) for part in (train, validation))
    return fit_to_vectors(recognizer, known, train, held, validation), held


def _keeps_trained_layer(recognizer: Recognizer) -> bool:
    head = recognizer.config.head
    return isinstance(head, softmax.Config) and not head.refit and bool(recognizer.classifier)


def fit_to_vectors(
    recognizer: Recognizer, known: Vectors, train: Split, held: Vectors, validation: Split
) -> Recognizer:
    config, heads = recognizer.config, dict[str, Any]()
    for name, features in known.items():
        if name == EMBEDDING and _keeps_trained_layer(recognizer):
            heads[name] = recognizer.classifier
            continue
        heads[name] = module_of(config.head).fit(
            config.head,
            jax.random.key(config.seed),
            features,
            train.labels,
            len(recognizer.classes),
            validation=(held[name], validation.labels),
        )
        if not all(np.isfinite(array).all() for array in heads[name]):
            raise TsrError("the head overflowed: try its default settings, in another --workdir")
        if not heads[name].converged:
            logger.warning("the head on the %s did not converge: see its settings", name)
    recognizer = dataclasses.replace(recognizer, heads=heads)
    tuned = _calibrate(recognizer, known[EMBEDDING], train, held[EMBEDDING], validation)
    return dataclasses.replace(recognizer, calibration=tuned)


def _calibrate(
    recognizer: Recognizer, known: np.ndarray, train: Split, held: np.ndarray, validation: Split
) -> calibration.Calibration:
    # Partners are training images: two validation images of a class are often one physical sign.
    rng, equal = np.random.default_rng(0), np.eye(len(recognizer.classes), dtype=bool)
    logits = []
    for allowed in (equal, ~equal):
        first, second = pairs.partners(rng, validation.labels, train.labels, allowed).T
        logits.append(recognizer.pair_logits(held[first], known[second]))
    config, scores = recognizer.config, recognizer.scores(held)
    threshold = calibration.fit_acceptance(scores, config.train.rejected_share)
    if isinstance(config.head, gallery.Config):
        threshold = min(threshold, getattr(module_of(config.objective), "SURE_COSINE", 1.0))
    return calibration.Calibration(
        calibration.fit_temperature(scores, validation.labels),
        threshold,
        *calibration.fit_line(logits[0], logits[1]),
    )
