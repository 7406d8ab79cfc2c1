"""Synthetic drives past signs, whose boxes are known in every frame."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from tsr_jax.data.builtin import streets

WIDTH, HEIGHT = 640, 360
FIRST_SIDE = 14  # Of a sign when it comes into view, in pixels.
FRAMES_TO_PASS = 75


def drive(
    signs: Sequence[np.ndarray], seed: int = 0
) -> Iterator[tuple[np.ndarray, dict[int, np.ndarray]]]:
    """Each frame, and the box of each sign in view, by its place in `signs`.

    The camera shakes, and a trunk sweeps past every other sign and hides it for a few frames.
    """
    rng = np.random.default_rng(seed)
    backdrop = streets.backdrop(rng, WIDTH, HEIGHT)
    starts = np.cumsum(rng.integers(8, 35, len(signs)))
    # From the point that the car heads for, in sides of the sign.
    offsets = rng.uniform((3, -2.6), (6, -1), (len(signs), 2))
    offsets[:, 0] *= rng.choice([-1, 1], len(signs), p=(0.3, 0.7))
    hidden_at = rng.integers(25, 45, len(signs))
    for frame in range(starts[-1] + FRAMES_TO_PASS):
        shake = np.array([2, 3]) * np.sin(frame / np.array([9, 4]))
        image, boxes = np.roll(backdrop, shake.round().astype(int), (1, 0)), {}
        for index in np.flatnonzero((starts <= frame) & (frame < starts + FRAMES_TO_PASS - 5))[
            ::-1
        ]:
            age = frame - starts[index]
            side = FIRST_SIDE / (1 - age / FRAMES_TO_PASS)
            centre = (WIDTH / 2, HEIGHT / 2) + shake + offsets[index] * side
            box = np.concatenate([centre - side / 2, centre + side / 2]).round()
            if box[2] > 0 and box[0] < WIDTH and box[3] > 0:
                streets.put_up(image, signs[index], box.tolist())
                boxes[int(index)] = box
            if index % 2 and abs(age - hidden_at[index]) < 9:
                x = round(centre[0] + (age - hidden_at[index]) * side / 5)
                cv2.line(image, (x, 0), (x, HEIGHT), (70, 55, 40), round(1.5 * side))
        yield streets.filmed(np.random.default_rng(seed), image), boxes
