"""The prudent-learning search on its own, and whole inventories, on real and rendered video.

python benchmarks/tracking.py PATH/TO/approach.mp4
"""

import json
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import common
import numpy as np

import tsr_jax
from tsr_jax.data import builtin
from tsr_jax.data.builtin import drives
from tsr_jax.ops.boxes import iou
from tsr_jax.scenes import footage, prudent, video

# Drawings of signs that the shipped model knows, and their labels there.
KNOWN = {
    "stop": "14",
    "give way": "13",
    "speed limit 50": "2",
    "no entry": "17",
    "speed limit 70": "4",
}
DRAWN = {design.name: builtin.draw(design) for design in builtin.DESIGNS if design.name in KNOWN}


def overlaps(frames, truth) -> tuple[np.ndarray, np.ndarray]:
    """With the true boxes: of the search, and of the first box left in place."""
    followed, truth = np.array(list(prudent.follow(frames, truth[0]))), np.array(truth)
    return iou(followed, truth).diagonal()[1:], iou(truth[:1], truth)[0, 1:]


def write(path: Path, frames) -> None:
    with video.writing(path, 25) as add:
        for pixels in frames:
            add(pixels)


def inventory_errors(detector, seed: int, path: Path, stride: int) -> np.ndarray:
    """Signs, and those missed, doubled, misnamed and rows that are no sign."""
    names = (
        np.random.default_rng(seed).choice(list(KNOWN), 4).repeat(3)
    )  # Each comes three times running.
    truth = []
    write(
        path,
        (
            truth.append(boxes) or pixels
            for pixels, boxes in drives.drive([DRAWN[n] for n in names], seed)
        ),
    )
    counts, misnamed, strays = np.zeros(len(names), int), 0, 0
    with video.Video(path) as footage_file:
        for row in (
            s.row for step in footage.follow(detector, footage_file, stride) for s in step.signs
        ):
            own = [
                i
                for i, box in truth[row["frame"]].items()
                if iou(box[None], np.array([row["box"]])) > 0.5
            ]
            strays += not own
            for index in own[-1:]:
                counts[index] += 1
                misnamed += row["label"] != KNOWN[names[index]]
    return np.array([len(names), (counts == 0).sum(), (counts - 1).clip(0).sum(), misnamed, strays])


def whole_process(path, *flags) -> tuple[list[dict], float, float]:
    """What `tsr detect` prints, its seconds and its peak memory in MB."""
    start = time.perf_counter()
    command = [
        sys.executable,
        "-m",
        "tsr_jax.main",
        "detect",
        str(path),
        "--inventory",
        "--format=json",
    ]
    with tempfile.TemporaryFile() as output:
        process, peak = subprocess.Popen([*command, *flags], stdout=output), 0.0
        while process.poll() is None:  # `ru_maxrss` would count this process's memory too.
            if high := re.search(
                r"VmHWM:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text()
            ):
                peak = int(high[1]) / 1024
            time.sleep(0.02)
        output.seek(0)
        return json.load(output), time.perf_counter() - start, peak


def main(approach: str) -> None:
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        with video.Video(approach) as source:
            frames = [frame.pixels for frame in source.frames()]
        write(Path(folder, "long.mp4"), frames * 10)
        whole_process(approach)  # Fills the cache of compiled code.
        for name, path in (("approach", approach), ("ten times", Path(folder, "long.mp4"))):
            signs, seconds, peak = whole_process(path, f"--output={folder}/out")
            common.noted(
                rows,
                video=name,
                signs=[s["name"] for s in signs][:4],
                listed=len(signs),
                seconds=seconds,
                peak_mb=peak,
            )
        detector = tsr_jax.load_detector()
        for stride in (1, 3):
            totals = sum(
                inventory_errors(detector, seed, Path(folder, f"{seed}-{stride}.mp4"), stride)
                for seed in range(100, 105)
            )
            common.noted(
                rows,
                video="synthetic drives",
                stride=stride,
                **dict(
                    zip(
                        ("signs", "missed", "doubled", "misnamed", "strays"),
                        totals.tolist(),
                        strict=True,
                    )
                ),
            )

    sixty = [next(row["box"] for row in detector.detect(f) if row["label"] == "3") for f in frames]
    followed, still = overlaps(frames, sixty)
    common.noted(
        rows,
        search="approach, against the detector's boxes",
        mean_iou=followed.mean(),
        least_iou=followed.min(),
        left_in_place=still.mean(),
    )
    results = []
    for seed in range(100, 120):
        shown = [(p, b[0]) for p, b in drives.drive([[*DRAWN.values()][seed % 5]], seed) if 0 in b]
        whole = [(p, b) for p, b in shown[15:] if b.min() > 0 and b[2] < drives.WIDTH]
        results.append([each.mean() for each in overlaps(*zip(*whole, strict=True))])
    (mean, still), worst = np.mean(results, 0), np.min(results, 0)[0]
    common.noted(
        rows, search="20 synthetic drives", mean_iou=mean, worst_drive=worst, left_in_place=still
    )
    common.save("tracking", rows, ("jax", "opencv-python-headless"))


if __name__ == "__main__":
    main(*sys.argv[1:])
