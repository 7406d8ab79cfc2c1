"""Turns `--data=NAME|PATH` into a data set."""

import logging
import os
import re
from pathlib import Path

import numpy as np

from tsr_jax.data import catalog, downloads, labels, layouts
from tsr_jax.data.dataset import Dataset
from tsr_jax.errors import UserError
from tsr_jax.progress import Progress, silent
from tsr_jax.settings import bounded, non_negative, settings

logger = logging.getLogger(__name__)

TFDS = "tfds:"
STANDARD = "standard"


@settings
class Config:
    source: str = "gtsrb"
    classes: str = ""  # Only these labels, with commas between them, or TT100K's "standard" 45.
    train_per_class: int = non_negative(0)  # If not 0, only so many images of a class train.
    keep_leaks: bool = False  # Also trains on images that the test split has, as most papers do.
    # Shares of each class's tracks, poles or scenes, for a set that lacks such a split.
    validation_fraction: float = bounded(0.05, 0.001, 0.5)
    test_fraction: float = bounded(0.2, 0.001, 0.9)
    split_seed: int = non_negative(0)  # Apart from the run's seed, so that seeds share one split.


def short_name(source: str) -> str:
    """How a source appears in the name of a run folder."""
    if named := _builtin(source):
        return named[1]
    if source.startswith(TFDS):
        return re.sub(r"[^\w.-]+", "-", source)
    path = Path(os.path.abspath(os.path.expanduser(source)))
    return path.stem if path.is_file() else path.name


def _builtin(source: str) -> re.Match[str] | None:
    """A user's own folder may well be called streets."""
    names = "builtin" if os.path.exists(source) else "builtin|streets"
    return re.fullmatch(rf"({names})(?::(\d+))?", source)


def open_dataset(source: str, progress: Progress = silent) -> Dataset:
    """Lists a data set as it was published, without decoding any image."""
    if named := _builtin(source):
        from tsr_jax.data import builtin

        make = builtin.dataset if named[1] == "builtin" else builtin.street_dataset
        return make(int(named[2] or len(builtin.DESIGNS)))
    if source.startswith(TFDS):
        from tsr_jax.data import prepared

        return prepared.read(source.removeprefix(TFDS))
    path = os.path.expanduser(source)
    if os.path.exists(path):
        return layouts.read(Path(os.path.abspath(path)))
    return layouts.read(downloads.fetch(source, progress))


def chosen_classes(dataset: Dataset, config: Config) -> np.ndarray:
    """Marks the classes that `config.classes` keeps."""
    present = [sign.label for sign in dataset.classes]
    given = catalog.TT100K_STANDARD if config.classes == STANDARD else config.classes.split(",")
    wanted = set(map(labels.canonical, given)) - {""} or set(present)
    if absent := labels.in_counting_order(wanted.difference(present)):
        if len(absent) == len(wanted):
            raise UserError(f"the data has none of the classes {config.classes!r}")
        logger.warning("the data lacks the classes %s", ", ".join(absent))
    return np.array([label in wanted for label in present], bool)
