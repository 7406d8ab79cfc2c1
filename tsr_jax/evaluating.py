"""Measures a recogniser on a data set."""

import logging
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from tsr_jax import feature_cache
from tsr_jax.data import labels, loading
from tsr_jax.data.dataset import CUSTOM, SPLITS, Dataset
from tsr_jax.data.split import Split
from tsr_jax.errors import UserError, unknown
from tsr_jax.evaluation import metrics
from tsr_jax.heads import softmax
from tsr_jax.progress import Progress, silent
from tsr_jax.recognizer import EMBEDDING, Recognizer, Vectors

logger = logging.getLogger(__name__)


class Trial(NamedTuple):
    summary: dict[str, Any]
    rows: list[dict[str, Any]]
    data: Split
    vectors: Vectors


def accuracies(recognizer: Recognizer, vectors: Vectors, data: Split) -> dict[str, float]:
    """Top-1 of the model and of each branch alone, and the pair accuracies."""
    results = {}
    for name in sorted(recognizer.heads, key=lambda name: name != EMBEDDING):
        right = recognizer.scores(vectors[name], name).argmax(1) == data.labels
        results["top1" if name == EMBEDDING else f"{name}_top1"] = float(right.mean())
    if recognizer.classifier and not isinstance(recognizer.config.head, softmax.Config):
        features = jnp.asarray(vectors[EMBEDDING])
        logits = softmax.scores(softmax.Config(), recognizer.classifier, features)
        results["softmax_top1"] = float((np.asarray(logits).argmax(1) == data.labels).mean())

    def is_same(rows: np.ndarray) -> np.ndarray:
        first, second = vectors[EMBEDDING][rows.T]
        return recognizer.similarity(first, second) > 0.5

    return results | metrics.pair_accuracies(is_same, data.labels, data.groups, recognizer.classes)


def select(
    recognizer: Recognizer,
    dataset: Dataset,
    split: str,
    view: tuple[int, float],
    progress: Progress,
) -> Split:
    """The images that a split's name means for this model. `view` is their size and margin."""
    size, margin = view
    if split == "test" and "test" in dataset.splits:
        return loading.read(dataset, "test", size, margin, progress)
    pool = loading.read(dataset, "train", size, margin, progress)
    if split == "test":
        # On the model's own data, this is the seeded test split of its run.
        unseen = loading.unseen(pool, recognizer.all_seen)
        if not unseen:
            raise UserError("the data has no test split, and the model has seen all of its images")
        logger.info("no test split: scoring the %d images that are new to the model", len(unseen))
        return unseen
    if len(own := recognizer.seen[split]) and np.isin(own, pool.digests).all():
        return pool.take(np.isin(pool.digests, own))
    if split not in dataset.splits:
        raise UserError(
            f"this data has no {split} split, nor the one that the model was trained with: "
            "pass the data of that run, or use --split=test"
        )
    return pool.take(loading.is_published_validation(dataset, pool) == (split == "validation"))


def check_comparable(recognizer: Recognizer, dataset: Dataset, split: str) -> None:
    if split not in SPLITS:
        raise unknown("split", split, SPLITS)
    if len({dataset.label_set, recognizer.label_set} - {CUSTOM}) > 1:
        raise UserError(
            f"the model is for {recognizer.label_set} and the data is {dataset.label_set}: "
            "their labels do not mean the same"
        )
    if dataset.label_set == CUSTOM != recognizer.label_set and any(
        sign.label.isdecimal() for sign in dataset.classes
    ):
        logger.warning("taking the data's numbered classes for those of %s", recognizer.label_set)


def report_lacking(recognizer: Recognizer, lacking: Sequence[str], known: int) -> None:
    """`lacking` has the label of each sign whose class the model lacks."""
    names = labels.in_counting_order(lacking)
    if not known:
        raise UserError(
            f"the model has none of the data's classes: it has {recognizer.classes[0].label!r} "
            f"({recognizer.classes[0].name}) and so on, not {', '.join(names[:5])}"
        )
    if lacking:
        message = "left out %d images of classes that the model lacks: %s"
        logger.warning(message, len(lacking), ", ".join(names))


def _in_models_classes(recognizer: Recognizer, dataset: Dataset, data: Split) -> Split:
    new_index = labels.match(dataset.classes, recognizer.classes)
    known = data.relabel(new_index)
    lacking = [dataset.classes[i].label for i in data.labels[new_index[data.labels] < 0]]
    report_lacking(recognizer, lacking, len(known))
    return known


def evaluate(
    recognizer: Recognizer, dataset: Dataset, split: str = "test", progress: Progress = silent
) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """The figures of `evaluation.json`, and the rows of `predictions.csv`."""
    return examine(recognizer, dataset, split, progress)[:2]


def examine(recognizer: Recognizer, dataset: Dataset, split: str, progress: Progress) -> Trial:
    check_comparable(recognizer, dataset, split)
    view = (recognizer.config.preprocess.size, recognizer.config.preprocess.margin)
    selected = select(recognizer, dataset, split, view, progress)
    data = _in_models_classes(recognizer, dataset, selected)
    seen = int(np.isin(data.digests, recognizer.all_seen).sum())
    if seen and split == "test":
        logger.warning("the model has seen %d of these test images in training", seen)
    vectors = feature_cache.encode(recognizer, data, progress)
    scores = recognizer.scores(vectors[EMBEDDING])
    predicted, log_probabilities = scores.argmax(1), recognizer.log_probabilities(scores)
    right, groups = predicted == data.labels, data.groups
    summary = {
        "data": dataset.name,
        "split": split,
        "synthetic": dataset.synthetic,
        "seed": recognizer.config.seed,
        "count": len(data),
        "groups": len(np.unique(groups)),
        "skipped": len(selected) - len(data),
        "seen": seen,
        "top1": float(right.mean()),
        "top1_interval": metrics.interval(right, groups),
        **accuracies(recognizer, vectors, data),
        "macro_f1": metrics.macro_f1(predicted, data.labels),
        "map": metrics.mean_average_precision(log_probabilities, data.labels),
        **metrics.calibration(np.exp(log_probabilities.max(1)), right),
        "converged": all(bool(head.converged) for head in recognizer.heads.values()),
        "by_class": metrics.by_class(predicted, data.labels, recognizer.classes),
        "by_group": metrics.by_group(predicted, data.labels, recognizer.classes),
        "confusions": metrics.confusions(predicted, data.labels, recognizer.classes),
    }
    predictions = recognizer.name(vectors[EMBEDDING], [sample.path for sample in data.samples])
    answers = zip(predictions, data.labels, strict=True)
    rows = [{**row, "true_label": recognizer.classes[true].label} for row, true in answers]
    return Trial(summary, rows, data, vectors)
