"""Decoded samples, ready for a model."""

import dataclasses
import hashlib
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from tsr_jax.data.dataset import Sample


@dataclasses.dataclass(frozen=True)
class Rows:
    """Some rows of an array on disk. They are read when indexed, and not before."""

    source: np.ndarray
    rows: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: Any) -> np.ndarray:
        values: np.ndarray = self.source[self.rows[index]]
        return values


@dataclasses.dataclass(frozen=True)
class Split:
    samples: Sequence[Sample]
    images: Rows  # uint8 [n, size, size, 3]
    labels: np.ndarray  # Indices into the classes.
    facts: np.ndarray  # Of `crops.FACTS`.

    def __len__(self) -> int:
        return len(self.samples)

    @property
    def groups(self) -> np.ndarray:
        return np.array([sample.group for sample in self.samples])

    @property
    def digests(self) -> np.ndarray:
        return self.facts["digest"]

    def is_in(self, other: "Split") -> np.ndarray:
        """Marks the samples that `other` has a copy of, or a copy of whose scene it has."""
        crop, scene = (
            np.isin(self.facts[name], other.facts[name]) for name in ("digest", "source")
        )
        return crop | scene

    def take(self, which: np.ndarray) -> "Split":
        """The samples at some indices, or where a mask is true."""
        rows = np.arange(len(self))[which]
        images = Rows(self.images.source, self.images.rows[rows])
        samples = [self.samples[row] for row in rows.tolist()]
        return Split(samples, images, self.labels[rows], self.facts[rows])

    def relabel(self, new_index: np.ndarray) -> "Split":
        """Moves to another list of classes, without the samples whose new index is -1."""
        labels = new_index[self.labels].astype(np.int32)
        return dataclasses.replace(self, labels=labels).take(labels >= 0)


def fingerprint(splits: Iterable[Split]) -> str:
    """Changes with any pixel or label, but not when the files move."""
    digest = hashlib.sha256()
    for split in splits:
        digest.update(repr([sample.label for sample in split.samples]).encode())
        digest.update(split.digests.tobytes())
    return digest.hexdigest()
