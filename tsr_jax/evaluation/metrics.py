"""Accuracy of names and of pair decisions."""

import collections
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import special

from tsr_jax.data.dataset import SignClass
from tsr_jax.evaluation import pairs

# Every model meets the same pairs, whatever seed trained it.
PAIR_SEED = 0
BINS = 15


def interval(right: np.ndarray, groups: np.ndarray) -> list[float]:
    """Of an accuracy, at 95%, when the images of a group tend to be right or wrong together.

    It is Clopper and Pearson's, for as many independent images as would vary as much (Korn and
    Graubard). If nothing varies, each group counts as one image.
    """
    index = np.unique(groups, return_inverse=True)[1]
    sizes, share = np.bincount(index), right.mean()
    spread = np.square(np.bincount(index, right - share)).sum()
    if spread < 1e-9:
        count = len(right) ** 2 / np.square(sizes).sum()
    else:
        variance = spread / len(right) ** 2 * len(sizes) / (len(sizes) - 1)
        student = special.stdtrit(np.array([len(right), len(sizes)]) - 1, 0.975)
        count = min(len(right), share * (1 - share) / variance * (student[0] / student[1]) ** 2)
        count = len(right) if len(sizes) == len(right) else count
    hits, misses = share * count, (1 - share) * count
    low = special.betaincinv(hits, misses + 1, 0.025) if hits else 0
    return [float(low), float(special.betaincinv(hits + 1, misses, 0.975) if misses else 1)]


def macro_f1(predicted: np.ndarray, labels: np.ndarray) -> float:
    """Over the classes that occur."""
    classes = max(predicted.max(), labels.max()) + 1
    right, given, true = (
        np.bincount(each, minlength=classes)
        for each in (labels[predicted == labels], predicted, labels)
    )
    return float(np.mean(2 * right[true > 0] / (given + true)[true > 0]))


def calibration(confidences: np.ndarray, right: np.ndarray) -> dict[str, Any]:
    """The expected calibration error, and the bins of equal width that it is the mean over."""
    index = np.minimum(confidences * BINS, BINS - 1).astype(int)
    bins = [
        {
            "count": int(own.sum()),
            "confidence": float(confidences[own].mean()),
            "top1": float(right[own].mean()),
        }
        for own in (index == each for each in np.unique(index))
    ]
    gaps = np.abs(np.bincount(index, confidences - right))
    return {"calibration_error": float(gaps.sum() / len(right)), "reliability": bins}


def by_class(
    predicted: np.ndarray, labels: np.ndarray, classes: Sequence[SignClass]
) -> list[dict[str, Any]]:
    counts = np.bincount(labels, minlength=len(classes)).tolist()
    right = np.bincount(labels[predicted == labels], minlength=len(classes)).tolist()
    return [
        {"label": sign.label, "name": sign.name, "count": count, "top1": correct / count}
        for sign, count, correct in zip(classes, counts, right, strict=True)
        if count
    ]


def by_group(
    predicted: np.ndarray, labels: np.ndarray, classes: Sequence[SignClass]
) -> list[dict[str, Any]]:
    """Top-1 within each group of signs. It is empty for a set that has no groups."""
    if not any(sign.family for sign in classes):
        return []
    groups = np.array([sign.group for sign in classes])[labels]
    return [
        {"group": group, "count": len(right), "top1": float(right.mean())}
        for group in sorted(set(groups.tolist()))
        for right in [(predicted == labels)[groups == group]]
    ]


def confusions(
    predicted: np.ndarray, labels: np.ndarray, classes: Sequence[SignClass]
) -> list[dict[str, Any]]:
    """The confusion matrix off its diagonal, without the zeros and largest first."""
    counts = collections.Counter(sorted(zip(labels.tolist(), predicted.tolist(), strict=True)))
    return [
        {"label": classes[true].label, "predicted": classes[given].label, "count": count}
        for (true, given), count in counts.most_common()
        if true != given
    ]


def mean_average_precision(scores: np.ndarray, labels: np.ndarray) -> float:
    """Over the classes that occur. Precision is the best at any higher recall, as in Pascal VOC."""

    def average_precision(label: int) -> float:
        ranked, own = np.sort(scores[:, label]), np.sort(scores[labels == label, label])
        # Counted from each score's first occurrence, so that ties are taken together.
        found, taken = (len(each) - np.searchsorted(each, own) for each in (own, ranked))
        return float(np.maximum.accumulate(found / taken).mean())

    return float(np.mean([average_precision(label) for label in np.unique(labels)]))


def scored_pairs(
    labels: np.ndarray, groups: np.ndarray, classes: Sequence[SignClass]
) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Rows of two indices: same-class pairs, and as many of any two classes or of one family."""
    families = np.array([sign.family for sign in classes])
    alike = (families[:, None] == families[None]) & (families != "")
    found = {
        prefix: pairs.balanced(np.random.default_rng(PAIR_SEED), labels, groups, allowed)
        for prefix, allowed in (("", np.ones_like(alike)), ("lookalike_", alike))
    }
    return {prefix: both for prefix, both in found.items() if len(both[0])}


def pair_accuracies(
    is_same: Callable[[np.ndarray], np.ndarray],
    labels: np.ndarray,
    groups: np.ndarray,
    classes: Sequence[SignClass],
) -> dict[str, float]:
    """Scores `is_same`, which decides rows of two indices, on the `scored_pairs`."""
    results: dict[str, float] = {}
    for prefix, (same, different) in scored_pairs(labels, groups, classes).items():
        matched, told_apart = float(is_same(same).mean()), float((~is_same(different)).mean())
        results[f"{prefix}pair_count"] = 2 * len(same)
        results[f"{prefix}pair_accuracy"] = (matched + told_apart) / 2
        results[f"{prefix}negative_pair_accuracy"] = told_apart
    return results
