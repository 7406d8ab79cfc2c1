"""Top-1 on GTSRB's test images when they are cut to the annotated box, with no background left.

python benchmarks/tight_crops.py MODEL PATH/TO/gtsrb
"""

import sys
from pathlib import Path

import common

import tsr_jax
from tsr_jax.data import images, tables


def main(model: str, data: str) -> None:
    crops, labels = [], []
    for _, (name, _, _, *box, label) in tables.read_rows(Path(data, "GT-final_test.csv"), 8):
        left, top, right, bottom = map(int, box)
        image = images.read(Path(data, "GTSRB/Final_Test/Images", name))
        crops.append(image[top : bottom + 1, left : right + 1])
        labels.append(label)
    answers = tsr_jax.load(model).predict(crops)
    correct = sum(answer["label"] == label for answer, label in zip(answers, labels, strict=True))
    row = {"count": len(labels), "top1": correct / len(labels)}
    print(row)
    common.save("tight_crops", [row], ("jax",))


if __name__ == "__main__":
    main(*sys.argv[1:])
