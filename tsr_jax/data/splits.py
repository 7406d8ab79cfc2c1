"""Seeded subsets that never part the images of one physical sign."""

import collections
from collections.abc import Iterable, Sequence

import numpy as np

from tsr_jax.data.dataset import Sample
from tsr_jax.ops.counting import ranks


def joined_groups(links: Iterable[tuple[str, str]]) -> dict[str, str]:
    """For each linked group, the first in order of all that it is joined with."""
    parents: dict[str, str] = {}

    def root(group: str) -> str:
        while (parent := parents.setdefault(group, group)) != group:
            parents[group] = parents[parent]  # Halves the path for later searches.
            group = parents[group]
        return group

    for link in links:
        first, second = sorted(map(root, link))
        parents[second] = first
    return {group: root(group) for group in parents}


def merge_copies(samples: Sequence[Sample], digests: np.ndarray) -> list[Sample]:
    """Makes one group of those that share an identical image."""
    order = np.argsort(digests)
    equal = np.flatnonzero(digests[order[1:]] == digests[order[:-1]])
    names = joined_groups((samples[order[i]].group, samples[order[i + 1]].group) for i in equal)
    return [s._replace(group=names[s.group]) if s.group in names else s for s in samples]


def hold_out(samples: Sequence[Sample], fraction: float, seed: int) -> np.ndarray:
    """Marks about `fraction` of each class's groups: at least one, but never the last.

    A group, such as a scene or a pole, may hold several classes.
    """
    groups_of, labels_of = collections.defaultdict(set), collections.defaultdict(set)
    for label, group in {(sample.label, sample.group) for sample in samples}:
        groups_of[label].add(group)
        labels_of[group].add(label)
    left = {label: len(groups) for label, groups in groups_of.items()}
    rng = np.random.default_rng(seed)
    held: set[str] = set()
    for label, groups in sorted(groups_of.items()):
        keep, ordered = len(groups) - max(1, round(fraction * len(groups))), sorted(groups)
        for group in map(ordered.__getitem__, rng.permutation(len(ordered))):
            if left[label] <= keep:
                break
            if group not in held and all(left[other] > 1 for other in labels_of[group]):
                held.add(group)
                for other in labels_of[group]:
                    left[other] -= 1
    return in_groups(samples, held)


def in_groups(samples: Sequence[Sample], groups: set[str] | frozenset[str]) -> np.ndarray:
    return np.array([sample.group in groups for sample in samples], bool)


def at_most_per_class(
    labels: np.ndarray, limit: int, seed: int, groups: np.ndarray | None = None
) -> np.ndarray:
    """The indices of a random choice of up to `limit` samples of each class.

    Given `groups`, it takes no second sample of one while another has given none.
    """
    order = np.random.default_rng(seed).permutation(len(labels))
    if groups is not None:
        own = np.unique(groups, return_inverse=True)[1] * (labels.max(initial=0) + 1) + labels
        order = order[np.argsort(ranks(own[order]), kind="stable")]
    return np.sort(order[ranks(labels[order]) < limit])
