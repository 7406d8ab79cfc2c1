"""What the shipped recogniser names, rejects and learns, and the top-1 of other seeds.

python benchmarks/compact_accuracy.py FOLDER/OF/SETS [RUN ...]

The folder holds gtsrb, gtsdb, belgiumtsc and tt100k_crops. Only test splits are measured.
"""

import dataclasses
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import common
import jax
import numpy as np

import tsr_jax
from tsr_jax import allocator, evaluating
from tsr_jax.data import crops, loading, scenes, sources
from tsr_jax.ops.boxes import iou
from tsr_jax.scenes import color_regions

NEVER_TAUGHT = ("pn", "p5", "p11", "p23", "ip", "w57")
ALSO_GERMAN = {f"pl{limit}": f"speed limit {limit}" for limit in (30, 50, 60, 70, 80, 100, 120)}


def tsr(*arguments) -> tuple[object, float]:
    start = time.perf_counter()
    command = [sys.executable, "-m", "tsr_jax.main", *map(str, arguments), "--format=json"]
    return json.loads(subprocess.check_output(command)), time.perf_counter() - start


def column(answers, name: str) -> np.ndarray:
    return np.array([answer[name] for answer in answers])


def on_gtsrb(model, folder: str) -> dict:
    summary, answers = evaluating.evaluate(model, sources.open_dataset(f"{folder}/gtsrb"))
    right, accepted = (
        column(answers, "label") == column(answers, "true_label"),
        column(answers, "accepted"),
    )
    return {
        "seed": model.config.seed,
        "top1": summary["top1"],
        "mistakes": int((~right).sum()),
        "accepted": accepted.mean(),
        "mistakes_rejected": int((~accepted & ~right).sum()),
        "calibration_error": summary["calibration_error"],
    }


def main(folder: str, *runs: str) -> None:
    allocator.keep_freed_memory()
    model, rows = tsr_jax.load(), []
    parameters = sum(
        array.size
        for array in jax.tree.leaves((model.variables["params"], model.heads["embedding"].sums))
    )
    common.noted(rows, model="shipped", parameters=parameters, **on_gtsrb(model, folder))
    for run in runs:
        common.noted(rows, model="another seed", **on_gtsrb(tsr_jax.load(run), folder))

    gtsdb = sources.open_dataset(f"{folder}/gtsdb")
    for context in (0.0, 0.1, 0.5):
        summary, _ = evaluating.evaluate(model, dataclasses.replace(gtsdb, context=context))
        common.noted(
            rows, data="gtsdb crops", context=context, count=summary["count"], top1=summary["top1"]
        )
    verdicts = []
    for scene in scenes.read(gtsdb, gtsdb.scenes["test"]):
        boxes = color_regions.propose(color_regions.Config(), scene.pixels)
        false = boxes[iou(boxes, scene.boxes).max(1, initial=0) == 0]
        verdicts += [row["accepted"] for row in model.predict(crops.around(scene.pixels, false))]
    common.noted(
        rows, data="false colour candidates", count=len(verdicts), rejected=1 - np.mean(verdicts)
    )

    settings = model.config.preprocess
    chinese = loading.read(
        sources.open_dataset(f"{folder}/tt100k_crops"), "test", settings.size, settings.margin
    )
    answers = model.name(model.encode(chinese.images)["embedding"], [None] * len(chinese))
    labels, accepted = (
        np.array([sample.label for sample in chinese.samples]),
        column(answers, "accepted"),
    )
    for own in (NEVER_TAUGHT, *zip(NEVER_TAUGHT, strict=True), ("pl40",)):
        chosen = np.isin(labels, own)
        common.noted(
            rows,
            data=f"tt100k {' '.join(own)}",
            count=int(chosen.sum()),
            rejected=1 - accepted[chosen].mean(),
        )
    right = [
        answer["name"] == ALSO_GERMAN[label]
        for answer, label in zip(answers, labels, strict=True)
        if label in ALSO_GERMAN
    ]
    common.noted(rows, data="tt100k speed limits", count=len(right), top1=np.mean(right))

    with tempfile.TemporaryDirectory() as scratch:
        for count in (1, 5, 20):
            data, output = f"--data={folder}/belgiumtsc", Path(scratch, str(count))
            _, seconds = tsr(
                "enroll", data, f"--output={output}", "--replace", f"--per_class={count}"
            )
            summary, answers = evaluating.evaluate(
                tsr_jax.load(output), sources.open_dataset(f"{folder}/belgiumtsc")
            )
            common.noted(
                rows,
                enrolled="belgiumtsc",
                per_class=count,
                seconds=seconds,
                top1=summary["top1"],
                accepted=column(answers, "accepted").mean(),
            )
    common.save("compact_accuracy", rows, ("jax",))


if __name__ == "__main__":
    main(*sys.argv[1:])
