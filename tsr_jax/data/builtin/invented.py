"""Signs that no country has, made up from a number: random plates, strokes and letters."""

import functools
import string

import numpy as np

from tsr_jax.data.builtin import render
from tsr_jax.data.builtin.designs import BLACK, BLUE, PLATES, RED, WHITE, YELLOW, Design, Stroke

COLOURS = (RED, BLUE, YELLOW, WHITE, BLACK, (10, 120, 70), (240, 120, 20))
LETTERS = list("ACEFHJKLMNPRTUVWXYkmt")  # None could pass for a digit of a real limit.


def _strokes(rng: np.random.Generator) -> list[Stroke]:
    """Bent lines, rings and, where a line doubles back on itself, solid shapes."""
    strokes: list[Stroke] = []
    for _ in range(rng.integers(2, 4)):
        centre, reach = rng.uniform(-0.55, 0.55, 2), rng.uniform(0.15, 0.5, 2)
        angles = np.linspace(0, rng.uniform(3, 9), rng.choice([4, 5, 16])) + rng.uniform(0, 7)
        kinds = (
            rng.choice([-1, -0.5, 0, 0.5, 1], (rng.integers(2, 5), 2)),
            centre + reach * np.stack([np.cos(angles), np.sin(angles)], 1),
            centre + reach * rng.uniform(-1, 1, (10, 2)),
        )
        strokes.append([(x, y) for x, y in kinds[rng.choice(3, p=(0.55, 0.25, 0.2))]])
    return strokes


def _design(rng: np.random.Generator) -> Design:
    plate, slash = rng.choice(list(PLATES)), RED if rng.random() < 0.2 else None
    if rng.random() < 0.25:
        start = rng.choice([*LETTERS, *string.digits * 2], rng.integers(3))
        return Design("", plate, text="".join([*start, rng.choice(LETTERS)]))
    return Design("", plate, _strokes(rng), slash=slash)


@functools.cache
def sign(number: int) -> np.ndarray:
    """As `render.draw` gives it. Half have the colours of a real plate."""
    rng = np.random.default_rng(number)
    design = _design(rng)
    plate = PLATES[design.plate]
    if rng.random() < 0.5:
        rim, face, ink = (COLOURS[index] for index in rng.choice(len(COLOURS), 3, replace=False))
        plate = plate._replace(rim=rim if rng.random() < 0.7 else ink, face=face, ink=ink)
    return render.draw(design, plate)


@functools.cache
def pictogram(number: int) -> np.ndarray:
    """Black or red ink alone, of a size that fits on a plate."""
    rng = np.random.default_rng(number)
    design, scale = _design(rng), rng.uniform(0.27, 0.42)
    return render.draw(design, PLATES["prohibition"]._replace(outline=(), ink_scale=scale))
