"""Fetches and decodes what a run needs, so that it can then do without a network."""

from typing import Any

from tsr_jax import cache
from tsr_jax.config import Config, validate
from tsr_jax.data import loading, scenes, sources
from tsr_jax.pretrained import imagenet
from tsr_jax.progress import Progress, silent
from tsr_jax.scenes import detectors
from tsr_jax.training.task import Task


def prepare(config: Config, progress: Progress = silent, weights: bool = True) -> dict[str, Any]:
    """`weights` are ImageNet's, which a run that starts from another model does not need."""
    config = validate(config)
    dataset = sources.open_dataset(config.data.source, progress)
    if config.detector:
        scenes.require(dataset)
        detectors.prepare(config.detector, progress)
    size, margin = config.preprocess.size, config.preprocess.margin
    data = loading.load(dataset, config.data, size, margin, progress)
    wanted = weights and Task(config, len(dataset.classes)).uses_imagenet
    return {
        "data": dataset.name,
        **{name: len(split) for name, split in data._asdict().items()},
        "cache": str(cache.root()),
        "weights": imagenet.fetch(config.encoder.backbone) if wanted else None,
    }
