"""Draws boxes and their names."""

from collections.abc import Iterable, Mapping
from typing import Any

import cv2
import numpy as np

from tsr_jax.ops import boxes as box_ops
from tsr_jax.scenes import fonts
from tsr_jax.scenes.footage import UNKNOWN

NAMED, UNNAMED, INK = (60, 230, 90), (255, 190, 40), (0, 0, 0)
WEIGHT = 400  # Regular.


def annotated(pixels: np.ndarray, rows: Iterable[Mapping[str, Any]]) -> np.ndarray:
    """A copy, with each caption where it hides the least of the signs and of other captions."""
    image, rows = pixels.copy(), list(rows)
    scale = max(0.45, max(image.shape) / 2400)
    pad, taken = round(4 * scale), [row["box"] for row in rows]
    for row in rows:
        left, top, right, bottom = row["box"]
        colour = NAMED if row["accepted"] else UNNAMED
        text = f"{row['name']} {row['confidence']:.0%}" if row["accepted"] else UNKNOWN
        text = f"#{row['track']} {text}" if "track" in row else text
        text = "".join(filter(str.isprintable, text))
        style = fonts.for_text(text), round(27 * scale), WEIGHT
        _, rise, *extent = cv2.getTextSize((0, 0), text, (0, 0), *style)
        size = np.array(extent) + 2 * pad
        starts = np.array(
            [(left - pad, top - size[1]), (right, top), (left - size[0], top), (left - pad, bottom)]
        )
        starts = starts.clip(0, np.maximum(image.shape[1::-1] - size, 0))
        places = np.hstack([starts, starts + size])
        x, y, *end = place = places[
            box_ops.share_inside(places, np.array(taken)).sum(1).argmin()
        ].tolist()
        taken.append(place)
        cv2.rectangle(image, (left, top), (right, bottom), colour, pad)
        cv2.rectangle(image, (x, y), end, colour, cv2.FILLED)
        cv2.putText(image, text, (x + pad, y + pad - rise), INK, *style)
    return image
