"""The recogniser that a run begins with, and the ways to an encoder that need no training."""

import dataclasses
import logging

import jax.numpy as jnp
import numpy as np

from tsr_jax.config import Config, module_of
from tsr_jax.data import loading, preprocess, splits
from tsr_jax.data.dataset import Dataset
from tsr_jax.data.split import Split, fingerprint
from tsr_jax.errors import UserError
from tsr_jax.recognizer import Recognizer

logger = logging.getLogger(__name__)

FITTED_ON = 10_000  # Images, at most, for an encoder that is fitted and not trained.


def untrained(
    config: Config, dataset: Dataset, data: loading.Splits, earlier: Recognizer | None
) -> tuple[Recognizer, Split, Split]:
    """A recogniser of the classes that have training images, and two splits in its terms."""
    present = np.unique(data.train.labels)
    if len(present) < (1 if config.detector and earlier else 2):
        raise UserError("training needs training images of at least two classes")
    classes = [dataset.classes[index] for index in present]
    new_index = np.full(len(dataset.classes), -1)
    new_index[present] = np.arange(len(present))
    train, validation = data.train.relabel(new_index), data.validation.relabel(new_index)
    if config.data.train_per_class:
        limit, seed = config.data.train_per_class, config.data.split_seed
        train = train.take(splits.at_most_per_class(train.labels, limit, seed, train.groups))
    if not validation:
        raise UserError(
            "too few images: no class has a physical sign to spare for validation. "
            "Each class should have three or more"
        )
    seen = {
        "train": np.unique(data.train.digests),
        "validation": np.unique(data.validation.digests),
        "earlier": np.unique(earlier.all_seen if earlier else data.train.digests[:0]),
    }
    blank = Recognizer(config, dataset.label_set, classes, {}, seen, fingerprint([train]), {})
    return blank, train, validation


def without_training(blank: Recognizer, train: Split) -> Recognizer:
    config = blank.config
    module = module_of(config.encoder)
    if not hasattr(module, "fit"):
        raise UserError("this encoder has weights to learn: give it an objective, or pass --init")
    rows = np.arange(len(train))[:: len(train) // FITTED_ON + 1]
    images = preprocess.normalize(config.preprocess, jnp.asarray(train.images[rows]))
    return dataclasses.replace(blank, variables=module.fit(config.encoder, images))


def suffices(earlier: Recognizer, blank: Recognizer) -> bool:
    """Whether a detector's run takes the model that it starts from as its recogniser."""
    config = blank.config
    knows_all = {sign.label for sign in earlier.classes} >= {sign.label for sign in blank.classes}
    fits = knows_all and earlier.label_set == blank.label_set and config.train.fine_tune != "yes"
    return bool(config.detector) and (fits or len(blank.classes) == 1)


def reuses_encoder(blank: Recognizer, earlier: Recognizer) -> bool:
    """Whether the encoder of `--init` is taken as it is, and only a head is fitted."""
    config, old = blank.config, earlier.config
    is_alike = (config.encoder, config.preprocess) == (old.encoder, old.preprocess)
    if config.train.fine_tune == "no" and not is_alike:
        raise UserError("fine_tune=no needs the encoder and preprocess settings of --init")
    only_head_differs = (
        is_alike and blank.training_id == earlier.training_id and config.head != old.head
    )
    return config.train.fine_tune == "no" or (
        config.train.fine_tune == "auto" and only_head_differs
    )


def with_encoder_of(blank: Recognizer, earlier: Recognizer) -> Recognizer:
    logger.info("keeping the encoder of --init; --config.train.fine_tune=yes would train it")
    same_task = (blank.training_id, blank.classes) == (earlier.training_id, earlier.classes)
    classifier = earlier.classifier if same_task else None
    return dataclasses.replace(blank, variables=earlier.variables, classifier=classifier)
