"""Seeded pairs of images. Each function gives rows of two indices."""

import numpy as np


def partners(
    rng: np.random.Generator, labels: np.ndarray, others: np.ndarray, allowed: np.ndarray
) -> np.ndarray:
    """Pairs each of `labels` with a random one of `others`, if `allowed[label, other]` has any."""
    found = [np.empty((0, 2), int)]
    for label in np.unique(labels):
        anchors, pool = np.flatnonzero(labels == label), np.flatnonzero(allowed[label, others])
        if len(pool):
            found.append(np.stack([anchors, rng.choice(pool, len(anchors))], axis=1))
    return np.concatenate(found)


def same_class(rng: np.random.Generator, labels: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Pairs each image with a random one of its class from another group, if there is any."""
    found = [np.empty((0, 2), int)]
    for label in np.unique(labels):
        members = np.flatnonzero(labels == label)
        members = members[np.argsort(groups[members], kind="stable")]
        own = groups[members]
        start, end = np.searchsorted(own, own, "left"), np.searchsorted(own, own, "right")
        if end[0] < len(members):
            others = (end + rng.integers(len(members) - (end - start))) % len(members)
            found.append(np.stack([members, members[others]], axis=1))
    return np.concatenate(found)


def balanced(
    rng: np.random.Generator, labels: np.ndarray, groups: np.ndarray, allowed: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A same-class pair and a pair of two `allowed` classes, for each image that can have both."""
    same = same_class(rng, labels, groups)
    different = partners(rng, labels, labels, allowed & ~np.eye(len(allowed), dtype=bool))
    both = np.intersect1d(same[:, 0], different[:, 0])
    return same[np.isin(same[:, 0], both)], different[np.isin(different[:, 0], both)]
