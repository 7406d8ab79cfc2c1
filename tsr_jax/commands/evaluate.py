"""usage: tsr evaluate [--model=DIR] --data=NAME|PATH [--split=test]

Measures top-1, mAP and pair accuracy. --format=json adds classes, groups and confusions.
For a detector on scenes, it measures precision, recall, F1 and mAP at IoU 0.5.
If the data has no test split, every image that the model has not seen is scored.
"""

from collections.abc import Sequence

from absl import flags

import tsr_jax
from tsr_jax.commands import console, options
from tsr_jax.errors import UserError


def define_flags() -> flags.FlagValues:
    values = options.define(
        "model",
        "data",
        split="test (the default), validation or train.",
        recognizer="A model that names the signs, in place of a detector's own.",
    )
    text = "Also measures top-1 under blur, low light, occlusion, low resolution, noise and fog."
    options.add_switch(values, "robustness", text)
    return values


def run(arguments: Sequence[str]) -> int:
    values = define_flags()
    options.parse(values, arguments)
    if not values.data:
        raise UserError("evaluate needs --data=NAME|PATH")

    from tsr_jax import evaluating, model_folder, robustness
    from tsr_jax.data import sources
    from tsr_jax.scenes import detector_folder
    from tsr_jax.scenes import evaluating as scene_evaluating

    console.announce_devices()
    model = model_folder.find(values.model)
    can_detect = detector_folder.is_detector(model)
    if values.recognizer and not can_detect:
        raise UserError("--recognizer is for a detector: pass a recogniser alone as --model")
    recognizer = tsr_jax.load(values.recognizer or model)
    dataset = sources.open_dataset(values.data, console.progress)
    job = (dataset, values.split or "test", console.progress)
    if can_detect and dataset.scenes:
        summary, _ = scene_evaluating.evaluate(detector_folder.load(model, recognizer), *job)
    else:
        summary, _ = evaluating.evaluate(recognizer, *job)
    if values.robustness:
        summary |= robustness.measure(recognizer, *job)
        if values.format != "json":
            summary |= {
                f"{r['corruption']}_{r['strength']}": r["top1"] for r in summary["robustness"]
            }
    console.print_record(summary, values.format)
    return 0
