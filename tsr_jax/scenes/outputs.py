"""What `tsr detect` writes: annotated copies, a video's tables and crops, and COCO JSON."""

import contextlib
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from tsr_jax import files, spreadsheet
from tsr_jax.data.dataset import SignClass
from tsr_jax.errors import UserError
from tsr_jax.recognizer import Prediction
from tsr_jax.scenes import drawing, video
from tsr_jax.scenes.footage import UNKNOWN, Sign, Step

JPEG_SUFFIXES = (".jpg", ".jpeg")
BOXES = (*Prediction.__annotations__, *spreadsheet.EDGES, "frame", "track")
INVENTORY = (*BOXES, "first_time", "last_time", "detections", "crop")


def plan(paths: Sequence[str], folder: Path) -> list[Path]:
    """Where each file's copy goes. Folders below the inputs' common one are kept."""
    sources = [Path(os.path.abspath(path)) for path in paths]
    common, taken, targets = os.path.commonpath([s.parent for s in sources]), set(), []
    for source in sources:
        suffix = source.suffix if source.suffix.lower() in JPEG_SUFFIXES else ".png"
        suffix = ".mp4" if video.is_video(source.name) else suffix
        target = first = (folder / source.relative_to(common)).with_suffix(suffix)
        number = 1
        while str(target).casefold() in taken:  # As a.png and a.ppm would be.
            target = first.with_stem(f"{first.stem}-{(number := number + 1)}")
        taken.add(str(target).casefold())
        for own in [target, *[_folder_of(target)] * video.is_video(source.name)]:
            if os.path.lexists(own):
                raise UserError(f"{own} exists: delete it, or give --output another folder")
        targets.append(target)
    return targets


def _folder_of(target: Path) -> Path:
    return target.with_name(f"{files.shortened(target.stem)}-signs")


def save_image(pixels: np.ndarray, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    with files.atomic(target) as partial:
        form = "JPEG" if target.suffix.lower() in JPEG_SUFFIXES else "PNG"
        Image.fromarray(pixels).save(partial, form, quality=92, compress_level=1)


def _folder_name(label: str) -> str:
    """What a file system forbids is written as in an address, so that two labels stay two."""
    name = re.sub(
        r'[<>:"/\\|?*%\x00-\x1f]|^[. ]|[. ]$', lambda found: f"%{ord(found[0]):02X}", label
    )
    return files.shortened(name)


def _save_crops(sign: Sign, folder: Path) -> str:
    """In class folders, as `enroll` takes them. Each unknown sign is a class, for you to name."""
    track = sign.row["track"]
    name = _folder_name(sign.row["label"]) or f"{UNKNOWN}-{track}"
    # Files that are named as GTSRB's are known to be frames of one sign.
    paths = [Path("crops", name, f"{track:05}_{rank:05}.png") for rank in range(len(sign.crops))]
    for path, pixels in zip(paths, sign.crops, strict=True):
        save_image(pixels, folder / path)
    return paths[0].as_posix()


@contextlib.contextmanager
def recording(target: Path, rate: float) -> Iterator[Callable[[Step], None]]:
    """Gives a function that adds a step to the annotated video, its tables and its crops."""
    folder = _folder_of(target)
    folder.mkdir(parents=True)
    with contextlib.ExitStack() as stack:
        add_frame = stack.enter_context(video.writing(target, rate))
        boxes, inventory = (
            spreadsheet.Table(stack.enter_context(files.open_text(folder / name)), header)
            for name, header in (("boxes.csv", BOXES), ("inventory.csv", INVENTORY))
        )

        def record(step: Step) -> None:
            if step.frame:
                add_frame(drawing.annotated(step.frame.pixels, step.boxes))
            boxes.add(step.boxes)
            inventory.add([{**sign.row, "crop": _save_crops(sign, folder)} for sign in step.signs])

        yield record


class Coco:
    """Gathers detections as a COCO data set. A sign without a name has the category "unknown"."""

    def __init__(self, classes: Sequence[SignClass], target: Path) -> None:
        self._target = target
        self._ids = {sign.label: number for number, sign in enumerate(classes, 1)}
        categories = [
            {"id": self._ids[c.label], "name": c.label, "description": c.name} for c in classes
        ]
        self._unknown = self._ids.get(UNKNOWN, len(classes) + 1)
        categories += [{"id": self._unknown, "name": UNKNOWN}] * (UNKNOWN not in self._ids)
        self._set: dict[str, list[Any]] = {
            "images": [],
            "annotations": [],
            "categories": categories,
        }

    def add(
        self, path: str, pixels: np.ndarray, rows: Sequence[Mapping[str, Any]], **more: int
    ) -> None:
        images, annotations = self._set["images"], self._set["annotations"]
        name = Path(os.path.relpath(path, self._target.parent)).as_posix()
        size = {"width": pixels.shape[1], "height": pixels.shape[0]}
        images.append({"id": len(images) + 1, "file_name": name, **size, **more})
        for row in rows:
            left, top, right, bottom = row["box"]
            annotation = {
                "id": len(annotations) + 1,
                "image_id": len(images),
                "category_id": self._ids[row["label"]] if row["accepted"] else self._unknown,
                "bbox": [left, top, right - left, bottom - top],
                "area": (right - left) * (bottom - top),
                "iscrowd": 0,
                "score": row["confidence"],
            }
            annotations.append(annotation | ({"track_id": row["track"]} if "track" in row else {}))

    def save(self) -> None:
        self._target.parent.mkdir(parents=True, exist_ok=True)
        files.write_json(self._target, self._set)
