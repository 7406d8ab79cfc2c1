"""Speed limits in other typefaces. A network that has seen only Germany's 6 takes others for 8."""

import functools
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from tsr_jax.data.builtin import render
from tsr_jax.data.builtin.designs import BLACK, PLATES, WHITE, YELLOW, Design

VARIANTS = 120
# These come with Matplotlib. The empty name stands for Pillow's own.
TYPEFACES = ("", "DejaVuSans", "DejaVuSans-Bold", "cmss10")
SIZE = 80


def _digits(rng: np.random.Generator, number: str) -> np.ndarray:
    import matplotlib

    name = rng.choice(TYPEFACES)
    path = Path(matplotlib.get_data_path(), "fonts", "ttf", f"{name}.ttf")
    font = ImageFont.truetype(path, SIZE) if name else ImageFont.load_default(SIZE)
    stroke, gap, glyphs = rng.integers(1 if "Bold" in name else 4), rng.integers(3, 14), []
    for digit in number:
        sheet = Image.new("L", (2 * SIZE, 2 * SIZE))
        ImageDraw.Draw(sheet).text((10, 10), digit, 255, font, stroke_width=int(stroke))
        glyph = sheet.crop(sheet.getbbox())
        glyphs += [np.asarray(glyph.resize((glyph.width, SIZE))), np.zeros((SIZE, gap), np.uint8)]
    return np.hstack(glyphs[:-1])


@functools.cache
def speed_limit(number: str, variant: int) -> np.ndarray:
    """As `render.draw` gives a sign."""
    rng = np.random.default_rng([int(number), variant])
    face = YELLOW if rng.random() < 0.1 else WHITE
    plate = PLATES["prohibition"]._replace(face=face, face_scale=rng.uniform(0.7, 0.84))
    image = render.draw(Design("", ""), plate)
    height = rng.uniform(0.44, 0.62)
    width = min(rng.uniform(0.27, 0.42) * len(number), (0.9 - height**2) ** 0.5)
    halves = [round(side * plate.face_scale * 0.47 * render.SIDE) for side in (width, height)]
    render.ink(image, _digits(rng, number), BLACK, *halves)
    return image
