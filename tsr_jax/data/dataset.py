"""A data set as it lies on disk: which files there are, and what they show."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tsr_jax.data import images

SPLITS = ("train", "validation", "test")
# The label set of a user's own classes.
CUSTOM = "custom"
# The frame of a box that is given in shares of the image's sides.
RELATIVE = (1, 1)
# What a crop takes in on each side of a box, as GTSRB's crops do.
CONTEXT = 0.1


class Box(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float
    frame: tuple[int, int] | None = None  # The image's width and height, as the annotation has it.

    def in_pixels(self, width: int, height: int) -> "Box":
        if self.frame == RELATIVE:
            return Box(
                self.left * width, self.top * height, self.right * width, self.bottom * height
            )
        if self.frame not in (None, (width, height)):
            raise ValueError(
                f"it is {width}x{height} when upright, but its boxes are for "
                f"{self.frame[0]}x{self.frame[1]}: it was resized or rotated after labelling"
            )
        return self


class Sample(NamedTuple):
    path: str
    label: str
    group: str  # A track, a pole or a scene, which no split may part.
    box: Box | None = None  # Where the sign is, if the file is a scene.


class Scene(NamedTuple):
    path: str
    signs: Sequence[Sample]  # The label of one that is of none of the set's classes is empty.


class SignClass(NamedTuple):
    label: str
    name: str
    family: str = ""  # Classes of one family share shape and colours, and so look alike.
    mirror: str = ""  # The label that a flipped image has, if it is a sign of the set.

    @property
    def group(self) -> str:
        """As in GTSRB's published results, which keep speed limits apart from their family."""
        return "speed limits" if self.name.startswith("speed limit") else self.family or "unique"


@dataclasses.dataclass(frozen=True)
class Dataset:
    name: str
    layout: str
    origin: str  # Tells this copy from any other, in the cache.
    label_set: str  # Says what labels mean: those of two known sets do not match.
    classes: Sequence[SignClass]
    splits: Mapping[str, Sequence[Sample]]  # Only those of `SPLITS` that were published.
    scenes: Mapping[str, Sequence[Scene]] = dataclasses.field(default_factory=dict)
    context: float = CONTEXT
    leaked_groups: frozenset[str] = frozenset()  # Training groups known to be in the test split.
    synthetic: bool = False
    read: Callable[[str], np.ndarray] = images.read
    files: Sequence[str] | None = None  # What `read` depends on, if not on the samples' paths.
