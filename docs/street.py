"""Renders the README's scene, and draws what the shipped models find in it.

python docs/street.py
"""

from pathlib import Path

import numpy as np
from PIL import Image

import tsr_jax
from tsr_jax.data import builtin
from tsr_jax.data.builtin import streets
from tsr_jax.scenes import drawing

PLACES = {
    "give way": (70, 90, 150, 162),
    "parking": (270, 150, 306, 186),
    "mandatory: keep right": (560, 178, 586, 204),
    "stop": (690, 140, 740, 190),
    "speed limit 50": (830, 60, 920, 150),
}

rng = np.random.default_rng(3)
scene, designs = streets.backdrop(rng, 1000, 400), {each.name: each for each in builtin.DESIGNS}
for name, box in PLACES.items():
    streets.put_up(scene, builtin.draw(designs[name]), box)
picture = drawing.annotated(scene, tsr_jax.load_detector().detect(scene))
Image.fromarray(picture).save(Path(__file__).with_suffix(".png"), optimize=True)
