"""The shipped pipeline, from pixels to named boxes, beside the forward pass of YOLO11n.

python benchmarks/detector_speed.py PATH/TO/gtsdb

The peer is built from its YAML, with random weights, and is spared suppression. It is AGPL, and
belongs in the peers' own environment.
"""

import os
import sys
from unittest import mock

os.environ["YOLO_OFFLINE"] = "true"
os.environ["YOLO_AUTOINSTALL"] = "false"

import common
import cv2
import numpy as np
import torch

common.import_timm()  # For its stand-in for torchvision.
with mock.patch("importlib.metadata.version", return_value="0.29.0"):  # It asks for torchvision's.
    from ultralytics.nn.tasks import DetectionModel

import tsr_jax
from tsr_jax import allocator
from tsr_jax.data import scenes, sources

SIZES = ((1360, 800), (640, 360), (1920, 1080), (4032, 3024))


def main(gtsdb: str) -> None:
    allocator.keep_freed_memory()
    dataset, detector, rows = sources.open_dataset(gtsdb), tsr_jax.load_detector(), []
    originals = [scene.pixels for scene in scenes.read(dataset, dataset.scenes["test"][:20])]
    peer = DetectionModel("yolo11n.yaml", nc=43, verbose=False).fuse(verbose=False).eval()
    peer = peer.to(memory_format=torch.channels_last)

    @torch.inference_mode()
    def forward(pixels):
        padded = np.pad(pixels, [(0, -side % 32) for side in pixels.shape[:2]] + [(0, 0)])
        return peer(torch.from_numpy(padded)[None].permute(0, 3, 1, 2) / 255)

    for size in SIZES:
        frames = [
            cv2.resize(pixels, size)
            for pixels in originals[: 20 if size == SIZES[0] else 4000 // size[0] + 1]
        ]
        forms = {"ours": detector.detect, "yolo11n": forward}
        seconds = common.median_seconds(
            {n: lambda f=f, x=frames: [*map(f, x)] for n, f in forms.items()}, 3
        )
        milliseconds = {name: 1000 * own / len(frames) for name, own in seconds.items()}
        common.noted(
            rows, size=list(size), **milliseconds, ratio=seconds["yolo11n"] / seconds["ours"]
        )
    common.save("detector_speed", rows, ("jax", "torch", "ultralytics"))


if __name__ == "__main__":
    main(*sys.argv[1:])
