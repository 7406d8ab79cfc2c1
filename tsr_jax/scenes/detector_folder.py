"""The saved form of a detector: two more files in the folder of its recogniser."""

import os
from pathlib import Path

import jax

from tsr_jax import files, model_folder
from tsr_jax.config import part_from_dict, part_to_dict
from tsr_jax.data import sources
from tsr_jax.errors import UserError
from tsr_jax.recognizer import Recognizer
from tsr_jax.scenes.pipeline import Detector

PathLike = str | os.PathLike[str]

FILES = model_folder.Files("detector.json", "detector.safetensors")


def save(detector: Detector, folder: Path) -> None:
    """Writes a new folder, which appears whole or not at all."""
    with files.atomic(folder) as partial:
        model_folder.write(detector.recognizer, partial)
        arrays = {"params": detector.params, "seen": detector.seen}
        config = part_to_dict("detector", detector.config)
        if config.get("paste_from"):  # A path would tell of the trainer's machine.
            config["paste_from"] = sources.short_name(config["paste_from"])
        FILES.write(partial, {"config": config}, arrays)


def is_detector(path: PathLike | None) -> bool:
    return (model_folder.find(path) / FILES.description).is_file()


def load(path: PathLike | None, recognizer: Recognizer | PathLike | None = None) -> Detector:
    folder = model_folder.find(path)
    if not is_detector(folder):
        raise UserError(
            f"{path} names cropped signs, and cannot find them: pass it as --recognizer, "
            "or train a detector with --config=detector or color_detector"
        )
    if not isinstance(recognizer, Recognizer):
        recognizer = model_folder.load(folder if recognizer is None else recognizer)
    with FILES.reading(folder) as (description, arrays):
        config = part_from_dict("detector", description["config"])
        return Detector(config, jax.device_put(arrays["params"]), arrays["seen"], recognizer)
