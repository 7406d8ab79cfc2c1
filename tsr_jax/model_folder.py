"""The saved form of a recogniser: JSON and arrays, from which no code is run."""

import contextlib
import hashlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import safetensors.numpy
from flax.traverse_util import flatten_dict, unflatten_dict

from tsr_jax import __version__, files, remote
from tsr_jax.config import from_dict, module_of, to_dict
from tsr_jax.data.dataset import SignClass
from tsr_jax.errors import UserError
from tsr_jax.evaluation.calibration import Calibration
from tsr_jax.heads import gallery, softmax
from tsr_jax.recognizer import Recognizer, Spare

FORMAT_VERSION = 2
SHIPPED = Path(__file__).parent / "pretrained" / "model"


class Files(NamedTuple):
    """The names of a description, and of the arrays that it vouches for."""

    description: str
    weights: str

    def write(self, folder: Path, description: dict[str, Any], arrays: dict[str, Any]) -> None:
        flat = {name: np.array(v, order="C") for name, v in flatten_dict(arrays, sep="/").items()}
        weights = safetensors.numpy.save(flat)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / self.weights).write_bytes(weights)
        header = {"format_version": FORMAT_VERSION, "written_by": __version__}
        checksum = {"weights_sha256": hashlib.sha256(weights).hexdigest()}
        files.write_json(folder / self.description, header | description | checksum)

    @contextlib.contextmanager
    def reading(self, folder: Path) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
        """Gives the description and the arrays, and explains what the caller finds amiss."""
        try:
            description = json.loads((folder / self.description).read_bytes())
            if (version := description["format_version"]) > FORMAT_VERSION:
                raise ValueError(f"its format, {version}, needs a newer tsr_jax")
            weights = (folder / self.weights).read_bytes()
            if hashlib.sha256(weights).hexdigest() != description["weights_sha256"]:
                raise ValueError(f"{self.weights} is damaged, or belongs to another model")
            yield description, unflatten_dict(safetensors.numpy.load(weights), "/")
        except (OSError, ValueError, KeyError, TypeError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise UserError(f"cannot load the model in {folder}: {cause}") from error


FILES = Files("model.json", "weights.safetensors")


def save(recognizer: Recognizer, folder: Path) -> None:
    """Writes a new folder, which appears whole or not at all."""
    with files.atomic(folder) as partial:
        write(recognizer, partial)


def write(recognizer: Recognizer, folder: Path) -> None:
    heads = {name: params._asdict() for name, params in recognizer.heads.items()}
    arrays = {"encoder": recognizer.variables, "heads": heads, "seen": recognizer.seen}
    if recognizer.classifier:
        arrays["classifier"] = recognizer.classifier._asdict()
    config = to_dict(recognizer.config)
    config["data"]["source"] = recognizer.label_set  # A path would tell of the trainer's machine.
    config.pop("detector", None)
    description: dict[str, Any] = {
        "config": config,
        "label_set": recognizer.label_set,
        "training_id": recognizer.training_id,
        "classes": [sign._asdict() for sign in recognizer.classes],
        "calibration": recognizer.calibration._asdict(),
    }
    if recognizer.spare:
        arrays["spare"] = recognizer.spare.params._asdict()
        description["spare_calibration"] = recognizer.spare.calibration._asdict()
    FILES.write(folder, description, arrays)


def load(path: str | os.PathLike[str] | None) -> Recognizer:
    with FILES.reading(find(path)) as (description, arrays):
        config = from_dict(description["config"])
        variables, heads = jax.device_put((arrays.get("encoder", {}), arrays["heads"]))
        spare = None
        if "spare" in arrays:
            spare = Spare(
                gallery.Params(**arrays["spare"]), Calibration(**description["spare_calibration"])
            )
        return Recognizer(
            config,
            description["label_set"],
            [SignClass(**sign) for sign in description["classes"]],
            variables,
            arrays["seen"],
            description["training_id"],
            {name: module_of(config.head).Params(**p) for name, p in heads.items()},
            Calibration(**description["calibration"]),
            softmax.Params(**arrays["classifier"]) if "classifier" in arrays else None,
            spare,
        )


def find(path: str | os.PathLike[str] | None) -> Path:
    """The folder that holds the model of `path`, which if None or "shipped" is ours."""
    if path is None or (path == "shipped" and not os.path.exists(path)):
        return SHIPPED
    root = remote.model_copy(str(path)) if remote.is_url(path) else Path(os.path.expanduser(path))
    for folder in (root, root / "model"):
        if (folder / FILES.description).is_file():
            return folder
    if (root / "checkpoints").is_dir() or (root / "detector").is_dir():
        raise UserError(f"{path} has not finished training: run its train command again to resume")
    raise UserError(
        f"no model in {path}: expected a run folder, or a folder with {FILES.description}"
    )
