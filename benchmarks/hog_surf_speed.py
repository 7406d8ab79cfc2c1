"""HOG beside OpenCV 4 and SURF beside mahotas, on real signs: agreement, speed and repeatability.

python benchmarks/hog_surf_speed.py PATH/TO/gtsrb
"""

import sys

import common
import cv2
import jax
import numpy as np
from mahotas.features import surf as mahotas

from tsr_jax.data import images, sources
from tsr_jax.features import hog, surf

POINTS = 32
SIGN, CANVAS = 128, 256
NEAR = 3.0  # Pixels, within which a point counts as found again.
CHANGES = {
    "turned 15": (15, 1),
    "turned 45": (45, 1),
    "scaled 0.7": (0, 0.7),
    "scaled 1.4": (0, 1.4),
    "both": (30, 1.2),
}


def resized(signs: list[np.ndarray], size: int) -> np.ndarray:
    return np.stack([np.asarray(images.resize(sign, size).convert("L")) for sign in signs])


def rates(name: str, grey: np.ndarray, ours, peer) -> dict:
    jobs = {"ours": lambda: jax.device_get(ours(grey)), "peer": lambda: peer(grey)}
    seconds = common.median_seconds(jobs, rounds=7)
    per_second = {who: round(len(grey) / value) for who, value in seconds.items()}
    ratio = round(seconds["peer"] / seconds["ours"], 1)
    return {
        "feature": name,
        "shape": list(grey.shape),
        "images_per_second": per_second,
        "ratio": ratio,
    }


def opencv_hog(grey: np.ndarray) -> np.ndarray:
    descriptor = cv2.HOGDescriptor((32, 32), (8, 8), (4, 4), (4, 4), 9)
    return np.stack([descriptor.compute(image) for image in grey])


def their_surf(grey: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    found = (mahotas.surf(image, max_points=POINTS) for image in grey)
    return [(rows[:, 1::-1], rows[:, 6:]) for rows in found]


def our_surf(grey: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    points = jax.device_get(surf.extract(grey, POINTS))
    rows = zip(np.stack([points.x, points.y], 2), points.descriptors, points.valid, strict=True)
    return [(places[valid], descriptors[valid]) for places, descriptors, valid in rows]


def repeatability(grey: np.ndarray, turn: float, zoom: float) -> dict:
    """The shares of points that are found again, and whose nearest descriptor is the right one."""
    matrix = cv2.getRotationMatrix2D(((CANVAS - 1) / 2,) * 2, turn, zoom)
    changed = np.stack(
        [
            cv2.warpAffine(image, matrix, image.shape, borderMode=cv2.BORDER_REPLICATE)
            for image in grey
        ]
    )
    results = {}
    for name, extract in (("ours", our_surf), ("mahotas", their_surf)):
        found, matched = [], []
        for (places, before), (later, after) in zip(extract(grey), extract(changed), strict=True):
            apart = np.linalg.norm(
                (places @ matrix[:, :2].T + matrix[:, 2])[:, None] - later, axis=2
            )
            nearest = np.linalg.norm(before[:, None] - after, axis=2).argmin(1)
            found += list(apart.min(1) < NEAR)
            matched += list(apart[np.arange(len(apart)), nearest] < NEAR)
        results[name] = {
            "points": len(found),
            "found": round(np.mean(found), 3),
            "matched": round(np.mean(matched), 3),
        }
    return results


def main(gtsrb: str) -> None:
    signs = [images.read(sample.path) for sample in sources.open_dataset(gtsrb).splits["test"]]
    small = resized(signs, 32)
    rows = [
        rates("hog", small[:count], hog.describe, opencv_hog) for count in (len(small), 1000, 100)
    ]
    rows[0]["largest_difference"] = float(np.abs(hog.describe(small) - opencv_hog(small)).max())
    large = [sign for sign in signs if min(sign.shape[:2]) >= 90][:200]
    for size in (64, 128, 256):
        grey = resized(large, size)
        rows.append(rates("surf", grey, lambda batch: surf.extract(batch, POINTS), their_surf))
        rows[-1]["median_points"] = {
            name: float(np.median([len(places) for places, _ in extract(grey)]))
            for name, extract in (("ours", our_surf), ("peer", their_surf))
        }
    # mahotas finds nothing near a border, so each sign fades into a wide grey one.
    fade = np.clip(np.minimum(np.arange(SIGN), np.arange(SIGN)[::-1]) / 8, 0, 1)
    grey = resized(large, SIGN).astype(float)
    mean, margin = grey.mean((1, 2), keepdims=True), (CANVAS - SIGN) // 2
    framed = (
        np.pad((grey - mean) * np.outer(fade, fade), ((0, 0), (margin, margin), (margin, margin)))
        + mean
    )
    for name, change in CHANGES.items():
        rows.append({"change": name, **repeatability(framed.round().astype(np.uint8), *change)})
    print(*rows, sep="\n")
    common.save("hog_surf_speed", rows, ("jax", "opencv-python-headless", "mahotas"))


if __name__ == "__main__":
    main(*sys.argv[1:])
