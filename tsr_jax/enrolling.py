"""Teaches a recogniser new classes from a few images each, without gradient training."""

import dataclasses
import logging

import jax
import jax.numpy as jnp
import numpy as np

from tsr_jax.data import labels, loading, splits
from tsr_jax.data.dataset import Dataset, SignClass
from tsr_jax.data.split import Split, fingerprint
from tsr_jax.errors import UserError
from tsr_jax.evaluation import calibration
from tsr_jax.heads import gallery
from tsr_jax.ops.vectors import unit
from tsr_jax.progress import Progress, silent
from tsr_jax.recognizer import EMBEDDING, Recognizer, Spare

logger = logging.getLogger(__name__)

REJECTED_SHARE = 0.05  # Of the examples, each scored against the others of its class.
ENOUGH_TO_CALIBRATE = 30


def enroll(
    recognizer: Recognizer,
    dataset: Dataset,
    replace: bool = False,
    per_class: int = 0,
    progress: Progress = silent,
) -> Recognizer:
    """A new recogniser, whose head is a gallery. It never looks at a test split.

    If `per_class` is not 0, only so many images of each class are used.
    """
    config, old = recognizer.config, _as_gallery(recognizer)
    examples = loading.read(
        dataset, "train", config.preprocess.size, config.preprocess.margin, progress
    )
    if per_class:
        examples = examples.take(
            splits.at_most_per_class(examples.labels, per_class, 0, examples.groups)
        )
    present, indices = np.unique(examples.labels, return_inverse=True)
    classes = [dataset.classes[index] for index in present]
    if not classes:
        raise UserError("the data has no images outside its test split")
    if not replace:
        _check_names(classes, recognizer)
        if old is None:
            raise UserError(
                "this model's head cannot take more classes: use --replace, or first give it one "
                "that can, with tsr train --init=MODEL --data=ITS_DATA --config.head=gallery"
            )
    vectors = recognizer.encode(examples.images, progress)[EMBEDDING]
    new = gallery.fit(
        gallery.Config(), jax.random.key(0), jnp.array(vectors), jnp.array(indices), len(classes)
    )
    tuned = (
        old.calibration
        if old
        else recognizer.calibration._replace(temperature=0.05, accept_above=0.5)
    )
    scores, rows = _held_out_scores(new, vectors, indices, examples)
    needed = tuned.accept_above
    if len(rows):
        own = scores[np.arange(len(rows)), indices[rows]]
        needed = min(needed, float(np.quantile(own, REJECTED_SHARE)))
    logger.info("enrolled %d classes from %d images", len(classes), len(examples))

    seen = {
        "train": np.unique(examples.digests),
        "validation": examples.digests[:0],
        "earlier": np.unique(recognizer.all_seen),
    }
    if replace or old is None:
        label_set, tuned = dataset.label_set, tuned._replace(enrolled_above=())
        if len(rows) >= ENOUGH_TO_CALIBRATE and len(classes) > 1:
            tuned = tuned._replace(temperature=calibration.fit_temperature(scores, indices[rows]))
    else:
        label_set, new, classes = (
            recognizer.label_set,
            gallery.extend(old.params, new),
            [*recognizer.classes, *classes],
        )
    tuned = tuned._replace(enrolled_above=[*tuned.enrolled_above, *[needed] * len(present)])
    config = dataclasses.replace(config, head=gallery.Config())
    return Recognizer(
        config,
        label_set,
        classes,
        recognizer.variables,
        seen,
        fingerprint([examples]),
        {EMBEDDING: new},
        tuned,
    )


def _as_gallery(recognizer: Recognizer) -> Spare | None:
    if isinstance(recognizer.config.head, gallery.Config):
        return Spare(recognizer.heads[EMBEDDING], recognizer.calibration)
    return recognizer.spare


def _check_names(classes: list[SignClass], recognizer: Recognizer) -> None:
    taken = {
        labels.loosely(text): sign
        for sign in recognizer.classes
        for text in (sign.label, sign.name)
    }
    for sign in classes:
        if rival := taken.get(labels.loosely(sign.label)) or taken.get(labels.loosely(sign.name)):
            raise UserError(
                f"the new class {sign.label!r} clashes with {rival.label!r} ({rival.name}): "
                "rename it, or pass --replace to keep only the new classes"
            )


def _held_out_scores(
    params: gallery.Params, vectors: np.ndarray, indices: np.ndarray, examples: Split
) -> tuple[np.ndarray, np.ndarray]:
    """The scores that examples would get had their physical sign not been enrolled, and their rows.

    An example has none if its class has no other sign.
    """
    units = np.asarray(unit(jnp.array(vectors)))
    _, signs = np.unique(
        np.column_stack([indices.astype(str), examples.groups]), axis=0, return_inverse=True
    )
    own = np.zeros((signs.max() + 1, units.shape[1]), np.float32)
    np.add.at(own, signs, units)
    rows = np.flatnonzero(np.bincount(signs)[signs] < np.bincount(indices)[indices])
    scores = np.array(gallery.scores(gallery.Config(), params, jnp.array(vectors[rows])))
    others = np.asarray(unit(np.asarray(params.sums)[indices[rows]] - own[signs[rows]]))
    scores[np.arange(len(rows)), indices[rows]] = (units[rows] * others).sum(1)
    return scores, rows
