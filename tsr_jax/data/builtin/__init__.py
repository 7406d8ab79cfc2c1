"""Synthetic signs drawn from a seed, for demos and tests."""

import dataclasses
from pathlib import Path

import numpy as np

from tsr_jax.data.builtin import streets
from tsr_jax.data.builtin.designs import DESIGNS
from tsr_jax.data.builtin.render import draw, photograph
from tsr_jax.data.dataset import Box, Dataset, Sample, Scene, SignClass
from tsr_jax.errors import UserError

PER_CLASS = {"train": 200, "test": 50}
SCENES_PER_CLASS = {"train": 20, "test": 5}


def dataset(num_classes: int = len(DESIGNS), seed: int = 0) -> Dataset:
    """The first `num_classes` designs. An image depends only on the seed and on its own path."""
    if not 2 <= num_classes <= len(DESIGNS):
        raise UserError(f"the built-in set has from 2 to {len(DESIGNS)} classes")
    designs = DESIGNS[:num_classes]
    labels = {design.name: str(number) for number, design in enumerate(designs)}
    classes = [
        SignClass(labels[d.name], d.name, d.plate, labels.get(d.mirror, "")) for d in designs
    ]
    signs = [draw(design) for design in designs]

    def sample(split: str, label: str, index: int) -> Sample:
        path = f"builtin/{split}/{label}/{index}"
        return Sample(path, label, group=path)

    def read(path: str) -> np.ndarray:
        _, split, label, index = path.split("/")
        rng = np.random.default_rng([seed, list(PER_CLASS).index(split), int(label), int(index)])
        return photograph(signs[int(label)], rng)

    splits = {
        split: [sample(split, label, index) for label in labels.values() for index in range(count)]
        for split, count in PER_CLASS.items()
    }
    sources = sorted(map(str, Path(__file__).parent.glob("*.py")))
    return Dataset(
        *("builtin", "built-in", f"builtin:{num_classes}:{seed}", "builtin", classes, splits),
        synthetic=True,
        read=read,
        files=sources,
    )


def street_dataset(num_classes: int = len(DESIGNS), seed: int = 0) -> Dataset:
    """The same designs, in street scenes."""
    plain = dataset(num_classes, seed)
    signs = [draw(design) for design in DESIGNS[:num_classes]]

    def planned(path: str) -> tuple[list[tuple[int, Box]], np.random.Generator]:
        _, split, index = path.split("/")
        rng = np.random.default_rng([seed, list(SCENES_PER_CLASS).index(split), int(index)])
        boxes = [Box(*box) for box in streets.places(rng).tolist()]
        return list(
            zip(rng.integers(num_classes, size=len(boxes)).tolist(), boxes, strict=True)
        ), rng

    def read(path: str) -> np.ndarray:
        placed, rng = planned(path)
        image = streets.backdrop(rng)
        for number, box in placed:
            streets.put_up(image, signs[number], box[:4])
        return streets.filmed(rng, image)

    def scene(path: str) -> Scene:
        return Scene(path, [Sample(path, str(n), path, box) for n, box in planned(path)[0]])

    scenes = {
        split: [scene(f"streets/{split}/{index}") for index in range(count * num_classes)]
        for split, count in SCENES_PER_CLASS.items()
    }
    splits = {name: [sign for s in part for sign in s.signs] for name, part in scenes.items()}
    origin = f"streets:{num_classes}:{seed}"
    return dataclasses.replace(
        plain, name="streets", origin=origin, splits=splits, scenes=scenes, read=read
    )
