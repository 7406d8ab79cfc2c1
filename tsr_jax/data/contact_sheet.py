"""One picture of a data set: a few examples of each class."""

import collections
import math
from collections.abc import Iterable

import numpy as np
from PIL import Image, ImageDraw

from tsr_jax.data import crops, images
from tsr_jax.data.dataset import Dataset, Sample

TILE, CAPTION, GAP = 56, 16, 12
PER_CLASS = 6


def draw(dataset: Dataset, samples: Iterable[Sample]) -> Image.Image:
    """The examples of a class come from different groups."""
    by_class: dict[str, dict[str, Sample]] = collections.defaultdict(dict)
    for sample in samples:
        by_class[sample.label].setdefault(sample.group, sample)
    classes = [sign for sign in dataset.classes if sign.label in by_class]
    width, height = PER_CLASS * TILE + GAP, TILE + CAPTION + GAP
    columns = max(1, round(math.sqrt(len(classes) * height / width)))
    size = (columns * width + GAP, math.ceil(len(classes) / columns) * height + GAP)
    sheet, rng = Image.new("RGB", size, "white"), np.random.default_rng(0)
    for position, sign in enumerate(classes):
        panel = Image.new("RGB", (width - GAP, height - GAP), "white")
        caption = sign.label if sign.name == sign.label else f"{sign.label}  {sign.name}"
        ImageDraw.Draw(panel).text((0, 0), caption, "black", font_size=12)
        choices = list(by_class[sign.label].values())
        for column, index in enumerate(rng.permutation(len(choices))[:PER_CLASS]):
            path, _, _, box = choices[index]
            crop = crops.cut(path, dataset.read(path), box, dataset.context)
            panel.paste(images.resize(crop, TILE - 2), (column * TILE, CAPTION))
        sheet.paste(panel, (GAP + position % columns * width, GAP + position // columns * height))
    return sheet
