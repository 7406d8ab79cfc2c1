"""An image of any size as halved copies, and those as tiles of one size."""

from typing import Any

import cv2
import numpy as np

TILE, HALO = 256, 16  # Tiles overlap by twice the halo, so that each sign is whole in one.
STEP = TILE - 2 * HALO
SMALLEST = 16  # The shorter side of the last copy is under twice this.


def levels(pixels: np.ndarray) -> list[np.ndarray]:
    """Each has exactly half the scale of the one before."""
    copies = [pixels]
    while min(copies[-1].shape[:2]) >= 2 * SMALLEST:
        height, width = (side // 2 for side in copies[-1].shape[:2])
        even = copies[-1][: 2 * height, : 2 * width]
        copies.append(cv2.resize(even, (width, height), interpolation=cv2.INTER_AREA))
    return copies


def is_own(cells: Any, starts: Any, sides: Any) -> Any:
    """Marks the points (x, y) of tiles that no other tile of an image of `sides` answers for."""
    is_past_start = (cells >= HALO) | (starts == 0)
    is_before_end = (cells < TILE - HALO) | (starts + TILE >= sides)
    is_inside = is_past_start & is_before_end & (starts + cells < sides)
    return is_inside[:, 0] & is_inside[:, 1]


class Tiles:
    """They are cut when indexed by a slice, and not before."""

    def __init__(self, pixels: np.ndarray) -> None:
        self._levels = levels(pixels)
        self._places = np.array(
            [
                (level, x, y, *image.shape[1::-1])
                for level, image in enumerate(self._levels)
                for y in range(0, max(image.shape[0] - 2 * HALO, 1), STEP)
                for x in range(0, max(image.shape[1] - 2 * HALO, 1), STEP)
            ]
        )

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, rows: slice) -> np.ndarray:
        places = self._places[rows, :3]
        tiles = np.empty((len(places), TILE, TILE, 3), np.uint8)
        for tile, (level, x, y) in zip(tiles, places, strict=True):
            part = self._levels[level][y : y + TILE, x : x + TILE]
            below, beside = (TILE - side for side in part.shape[:2])
            cv2.copyMakeBorder(part, 0, below, 0, beside, cv2.BORDER_REPLICATE, tile)
        return tiles

    def in_image(
        self, rows: np.ndarray, cells: np.ndarray, boxes: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Moves boxes to the image, and marks those whose cell (x, y) is its tile's own."""
        level, starts, sides = np.split(self._places[rows], (1, 3), axis=1)
        return (boxes + np.tile(starts, 2)) * 2**level, is_own(cells, starts, sides)
