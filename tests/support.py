"""Small data and a small config that several test files share."""

import zlib
from pathlib import Path

import numpy as np
from PIL import Image

from tsr_jax.data import builtin, loading, sources
from tsr_jax.data.builtin import streets

TINY_CONFIG = Path(__file__).parent / "tiny_config.py"
# GTSRB classes, and the built-in designs that stand in for them.
STAND_INS = {2: "speed limit 50", 5: "speed limit 80", 13: "give way", 14: "stop"}
TRACKS, FRAMES, TESTS = 5, 4, 6
SIGNS = {design.name: builtin.draw(design) for design in builtin.DESIGNS}


def street(names):
    """A rendered scene with these signs, and their boxes."""
    rng = np.random.default_rng(0)
    pixels = streets.backdrop(rng)
    boxes = np.reshape([(50 + 140 * i, 60, 102 + 140 * i, 112) for i in range(len(names))], (-1, 4))
    for name, box in zip(names, boxes.tolist(), strict=True):
        streets.put_up(pixels, SIGNS[name], box)
    return streets.filmed(rng, pixels), boxes


def train_arguments(data, workdir, *more):
    return [f"--config={TINY_CONFIG}", f"--data={data}", f"--workdir={workdir}", *more]


def write_gtsrb(folder):
    """Synthetic signs in the official layout."""
    rng, rows = np.random.default_rng(0), []

    def write(path, name):
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(builtin.photograph(SIGNS[name], rng)).save(path)

    for number, name in STAND_INS.items():
        for index in range(TRACKS * FRAMES):
            file = f"{number:05}/{index // FRAMES:05}_{index % FRAMES:05}.ppm"
            write(folder / "GTSRB/Final_Training/Images" / file, name)
        for _ in range(TESTS):
            write(folder / f"GTSRB/Final_Test/Images/{len(rows):05}.ppm", name)
            rows.append(f"{len(rows):05}.ppm;40;40;5;5;35;35;{number}\n")
    header = "Filename;Width;Height;Roi.X1;Roi.Y1;Roi.X2;Roi.Y2;ClassId\n"
    (folder / "GT-final_test.csv").write_text(header + "".join(rows))
    return folder


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def noise(name, width=12, height=10):
    """Pixels that depend on the name alone."""
    rng = np.random.default_rng(zlib.crc32(str(name).encode()))
    return rng.integers(0, 256, (height, width, 3), np.uint8)


def write(root, *images, size=(12, 10), **texts):
    """Makes lossless images that all differ, whatever their extension, and text files."""
    for name in (*images, *texts):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
    for name in images:
        Image.fromarray(noise(name, *size)).save(root / name, "PNG")
    for name, text in texts.items():
        (root / name).write_text(text, encoding="utf-8", newline="")
    return root


def open_at(path):
    return sources.open_dataset(str(path))


def load(path, **settings):
    return loading.load(open_at(path), sources.Config(**settings), 32, 0.0)


def listing(dataset):
    """Each split's file names and labels."""
    return {
        name: [(Path(sample.path).name, sample.label) for sample in part]
        for name, part in dataset.splits.items()
    }
