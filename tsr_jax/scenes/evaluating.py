"""Measures a detector and its recogniser on scenes."""

import logging
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tsr_jax import evaluating
from tsr_jax.data import labels, loading, scenes
from tsr_jax.data.dataset import Dataset, SignClass
from tsr_jax.errors import UserError
from tsr_jax.evaluation import detection
from tsr_jax.evaluation.detection import Boxes
from tsr_jax.progress import Progress, silent
from tsr_jax.scenes.pipeline import Detector, Found

logger = logging.getLogger(__name__)

CATEGORIES = ("prohibitory", "danger", "mandatory")  # Those that GTSDB's results are given for.


def _known_to_recognizer(
    detector: Detector, dataset: Dataset, part: str, progress: Progress
) -> set[str]:
    """The scenes with a sign that the recogniser learned from, or in a group with one."""
    recognizer, settings = detector.recognizer, detector.recognizer.config.preprocess
    signs = loading.read(dataset, part, settings.size, settings.margin, progress)
    new = loading.unseen(signs, recognizer.all_seen)
    return {sample.path for sample in signs.samples} - {sample.path for sample in new.samples}


def _select(
    detector: Detector, dataset: Dataset, split: str, progress: Progress
) -> Iterator[tuple[scenes.Decoded, bool]]:
    """The scenes that a split's name means for this model, and whether it has seen each."""
    own = {name: set(digests.tolist()) for name, digests in detector.seen.items()}
    is_published = split == "test" and "test" in dataset.scenes
    part = "test" if is_published else "train"
    paths, digests = (
        _known_to_recognizer(detector, dataset, part, progress),
        set().union(*own.values()),
    )

    def read(*names: str) -> Iterator[tuple[scenes.Decoded, bool]]:
        listed = [scene for name in names for scene in dataset.scenes.get(name, ())]
        for scene in scenes.read(dataset, listed, progress):
            yield scene, scene.digest in digests or scene.path in paths

    any_chosen = False
    for scene, is_seen in () if is_published else read(*loading.PARTS["train"]):
        if not is_seen if split == "test" else scene.digest in own[split]:
            any_chosen = True
            yield scene, is_seen
    if not any_chosen:
        yield from read(split)


def _unnamed(detector: Detector, found: Found) -> Found:
    """As one class that every sign has."""
    is_listed = found.accepted | (found.signness >= detector.config.unnamed_threshold)
    return found._replace(confidences=found.signness[:, None], accepted=is_listed)


def evaluate(
    detector: Detector, dataset: Dataset, split: str = "test", progress: Progress = silent
) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """The figures of `evaluation.json`, and the rows of `predictions.csv`."""
    classes = detector.recognizer.classes
    evaluating.check_comparable(detector.recognizer, dataset, split)
    index = dict(
        zip((c.label for c in dataset.classes), labels.match(dataset.classes, classes), strict=True)
    )
    # Data whose one class is "sign" asks only where the signs are.
    if is_nameless := list(index.values()) == [-1]:
        classes, index = dataset.classes, dict.fromkeys(index, 0)
    found, truth, seen, lacking = [], [], 0, list[str]()
    rows: list[dict[str, Any]] = []
    for scene, is_seen in _select(detector, dataset, split, progress):
        candidates = detector.candidates(scene.pixels)
        found.append(_unnamed(detector, candidates) if is_nameless else candidates)
        truth.append(
            Boxes(scene.boxes, np.array([index.get(label, -1) for label in scene.labels], int))
        )
        seen += is_seen
        lacking += [label for label in scene.labels if label and index[label] < 0]
        rows += map(dict, detector.rows(scene.path, detector.signs(candidates)))
    count = sum(int((each.keys >= 0).sum()) for each in truth)
    if not count and not lacking:
        cause = "that the model has not seen" if split == "test" else "of its own, nor the model's"
        raise UserError(f"this data has no {split} scenes with signs {cause}")
    evaluating.report_lacking(detector.recognizer, lacking, count)
    if seen and split == "test":
        logger.warning("the model has seen %d of these test scenes in training", seen)
    summary = {"data": dataset.name, "split": split, "synthetic": dataset.synthetic}
    summary |= {"count": len(truth), "signs": count, "skipped": len(lacking), "seen": seen}
    return summary | figures(found, truth, classes, detector.config.unnamed_threshold), rows


def figures(
    found: Sequence[Found], truth: Sequence[Boxes], classes: Sequence[SignClass], threshold: float
) -> dict[str, Any]:
    """The keys of `truth` are indices into `classes`."""

    def matched(found: Sequence[Found], members: np.ndarray) -> detection.Matches:
        """`members` marks the classes of each key. Classes in none are in one more, unwanted."""
        members = np.column_stack([members, ~members.any(1)])
        keys = np.append(members.argmax(1), -1)
        shares = [each.confidences @ members for each in found]
        boxes = [Boxes(f.boxes, s.argmax(1), s.max(1)) for f, s in zip(found, shares, strict=True)]
        wanted = [each._replace(keys=keys[each.keys]) for each in truth]
        return detection.match(boxes, wanted, members.shape[1]).only(range(members.shape[1] - 1))

    def rows(
        names: Sequence[dict[str, str]], keys: Sequence[Any], ranked: Any
    ) -> Iterator[dict[str, Any]]:
        for key, (name, own) in enumerate(zip(names, keys, strict=True)):
            if count := int(named.only(own).wanted.sum()):
                precision = detection.mean_average_precision(ranked.only([key]))
                yield {
                    **name,
                    "count": count,
                    **detection.rates(named.only(own)),
                    "ap50": precision,
                }

    each_class = np.eye(len(classes), dtype=bool)
    members = np.array([[sign.family == name for name in CATEGORIES] for sign in classes])
    named = matched([each.take(each.accepted) for each in found], each_class)
    by_class, by_category = matched(found, each_class), matched(found, members)
    signs = [each.take(each.signness >= threshold) for each in found]
    located = detection.rates(matched(signs, np.ones((len(classes), 1), bool)))
    has_categories = by_category.wanted.any()
    return {
        **detection.rates(named),
        "map50": detection.mean_average_precision(by_class),
        "category_map50": detection.mean_average_precision(by_category) if has_categories else None,
        "category_map50_interval": detection.interval(by_category) if has_categories else [],
        **{f"located_{name}": value for name, value in located.items()},
        "by_category": list(
            rows(
                [{"category": c} for c in CATEGORIES],
                [*map(np.flatnonzero, members.T)],
                by_category,
            )
        ),
        "by_class": list(
            rows(
                [{"label": c.label, "name": c.name} for c in classes],
                [*map(np.flatnonzero, each_class)],
                by_class,
            )
        ),
    }
