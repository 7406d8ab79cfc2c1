"""What a small camera would have made of a sign from further away. It is done on the host."""

import cv2
import numpy as np

NEAR = 45  # The least width of a crop that has detail to lose.
DEMOSAICING = (cv2.COLOR_BayerRGGB2RGB, cv2.COLOR_BayerRGGB2RGB_EA)


def distant(rng: np.random.Generator, image: np.ndarray) -> np.ndarray:
    """Of few pixels, often with a sensor's false colours, and at times smeared or burnt out."""
    side, low, border = len(image), int(rng.integers(18, 32)), int(rng.integers(4))
    seen = cv2.blur(image, (int(rng.integers(2, 7)), 1)) if rng.random() < 0.25 else image
    sampling = cv2.INTER_AREA if rng.random() < 0.7 else cv2.INTER_LINEAR
    seen = cv2.resize(seen, (low, low), interpolation=sampling)
    seen = cv2.copyMakeBorder(seen, border, border, border, border, cv2.BORDER_REPLICATE)
    if rng.random() < 0.2:
        middle = np.sort(image[side // 3 : -side // 3, side // 3 : -side // 3], None)
        face = int(middle[round(0.85 * len(middle))]) + 4
        seen = cv2.convertScaleAbs(seen, alpha=min(6, rng.uniform(230, 400) / face))
    if rng.random() < 0.7:  # Each cell of a Bayer sensor measures one colour.
        cells = seen[..., 1].copy()
        cells[::2, ::2], cells[1::2, 1::2] = seen[::2, ::2, 0], seen[1::2, 1::2, 2]
        seen = cv2.cvtColor(cells, DEMOSAICING[rng.integers(2)])
    return cv2.resize(seen, (side, side), interpolation=cv2.INTER_CUBIC)
