"""From a data set as it was published to training, validation and test splits without leaks."""

import logging
from typing import NamedTuple

import numpy as np

from tsr_jax.allocator import without_collection
from tsr_jax.data import sources, splits, store
from tsr_jax.data.dataset import CUSTOM, Dataset
from tsr_jax.data.split import Rows, Split
from tsr_jax.errors import UserError
from tsr_jax.progress import Progress, silent

logger = logging.getLogger(__name__)

# Published training and validation images are decoded together, as some may change sides.
PARTS = {"train": ("train", "validation"), "test": ("test",)}
NAMED_AT_MOST = 5


class Splits(NamedTuple):
    train: Split
    validation: Split
    test: Split


def decode(
    dataset: Dataset, part: str, size: int, margin: float, progress: Progress = silent
) -> tuple[Split, list[str]]:
    """The readable samples of one of `PARTS`, and what is wrong with the others."""
    samples = [sample for name in PARTS[part] for sample in dataset.splits.get(name, ())]
    pixels, facts, problems = store.open_store(dataset, part, samples, size, margin, progress)
    index = {sign.label: position for position, sign in enumerate(dataset.classes)}
    labels = np.array([index[sample.label] for sample in samples], np.int32)
    rows = np.flatnonzero(facts["width"])
    readable = [samples[row] for row in rows] if problems else samples
    merged = splits.merge_copies(readable, facts["digest"][rows])
    if dataset.scenes:
        merged = splits.merge_copies(merged, facts["source"][rows])
    return Split(merged, Rows(pixels, rows), labels[rows], facts[rows]), problems


def read(
    dataset: Dataset, part: str, size: int, margin: float, progress: Progress = silent
) -> Split:
    """All the samples of one of `PARTS`, or an error that names those at fault."""
    split, problems = decode(dataset, part, size, margin, progress)
    if more := len(problems[NAMED_AT_MOST:]):
        problems[NAMED_AT_MOST:] = [f"and {more} more, which `tsr inspect` lists"]
    if problems:
        raise UserError("; ".join(problems))
    return split


@without_collection()
def load(
    dataset: Dataset, config: sources.Config, size: int, margin: float, progress: Progress = silent
) -> Splits:
    pool, test = (read(dataset, part, size, margin, progress) for part in PARTS)
    return arrange(dataset, config, pool, test)


def is_published_validation(dataset: Dataset, pool: Split) -> np.ndarray:
    return pool.images.rows >= len(dataset.splits.get("train", ()))


def leaks(dataset: Dataset, pool: Split, test: Split) -> np.ndarray:
    """Marks the images outside the test split that equal one in it, or are known to show one."""
    known = splits.in_groups(pool.samples, dataset.leaked_groups) & bool(test)
    return pool.is_in(test) | known


def arrange(dataset: Dataset, config: sources.Config, pool: Split, test: Split) -> Splits:
    """Divides the two `PARTS` into three splits."""
    if config.classes:
        chosen = sources.chosen_classes(dataset, config)
        pool, test = (part.take(chosen[part.labels]) for part in (pool, test))
    leaked = leaks(dataset, pool, test)
    if leaked.any() and config.keep_leaks:
        logger.warning("kept %d training images that the test split also shows", leaked.sum())
    elif leaked.any():
        logger.info("left out %d training images that the test split also shows", leaked.sum())
        pool = pool.take(~leaked)
    if dataset.label_set == CUSTOM and (shared := set(pool.groups) & set(test.groups)):
        message = "%d groups, such as %r, are in the test split and outside it: figures may flatter"
        logger.warning(message, len(shared), str(min(shared)))

    held = published = is_published_validation(dataset, pool)
    if published.any():
        trained_on = {sample.group for sample in pool.take(~published).samples}
        held = ~splits.in_groups(pool.samples, trained_on)
        if moved := (published & ~held).sum():
            logger.info("moved %d validation images to training, which has their like", moved)
    train, validation = pool.take(~held), pool.take(held)

    if "test" not in dataset.splits:
        held = splits.hold_out(train.samples, config.test_fraction, config.split_seed)
        train, test = train.take(~held), train.take(held)
    if not validation:
        held = splits.hold_out(train.samples, config.validation_fraction, config.split_seed)
        train, validation = train.take(~held), train.take(held)
    return Splits(train, validation, test)


def unseen(pool: Split, seen: np.ndarray) -> Split:
    """Without the groups in which any image has one of the digests `seen`."""
    groups = {sample.group for sample in pool.take(np.isin(pool.digests, seen)).samples}
    return pool.take(~splits.in_groups(pool.samples, groups))
