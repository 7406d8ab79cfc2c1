"""GTSRB (Stallkamp, Schlipsing, Salmen and Igel, IJCNN 2011): official, torchvision's, Kaggle's."""

import os
import re
from pathlib import Path

from tsr_jax.data import images, tables
from tsr_jax.data.dataset import Dataset, Sample
from tsr_jax.data.layouts import assemble
from tsr_jax.data.layouts.paths import Locator, files_in, images_in, subfolders
from tsr_jax.errors import UserError

TEST_LABELS = "GT-final_test.csv"
KAGGLE_COLUMNS = {"Path": ("path",), "ClassId": ("classid",), "Roi.X1": ("roix1",)}

_TRACK = re.compile(r"(?:\d+_)?0*(\d+)_\d+\.\w+")


def official(root: Path) -> Dataset | None:
    """`root` has the `GTSRB` folder's contents, or what "extract to a folder" made of the zips."""
    homes = [root, *root.glob("GTSRB_Final_*_Images/GTSRB")]
    training, test = (
        next((home / name for home in homes if (home / name).is_dir()), None)
        for name in ("Final_Training/Images", "Final_Test/Images")
    )
    layout = "GTSRB"
    if not training and (test or root.name == "GTSRB") and (root / "Training").is_dir():
        training, layout = root / "Training", "GTSRB (torchvision)"
    if not training and not test:
        return None
    splits = {}
    if training:
        splits["train"] = [sample for folder in subfolders(training) for sample in _tracks(folder)]
    if test:
        splits["test"] = _test_samples(root, test)
    return assemble.crops(root, layout, splits, "gtsrb")


def _training_sample(path: str, label: str) -> Sample:
    name = _TRACK.fullmatch(path, path.rfind(os.sep) + 1)
    if not name:
        raise UserError(f"{path}: GTSRB's training images are named TRACK_FRAME")
    return Sample(path, label, f"{label}/{name[1]}")  # Track numbers start again in every class.


def _tracks(folder: Path) -> list[Sample]:
    paths = sorted(images.walk(folder))
    label = assemble.numbered_label("gtsrb", folder.name, folder) if paths else ""
    return [_training_sample(path, label) for path in paths]


def _test_samples(root: Path, folder: Path) -> list[Sample]:
    places = (root.resolve().parent, root, root / "GTSRB_Final_Test_GT", folder.parent, folder)
    table = next((place / TEST_LABELS for place in places if (place / TEST_LABELS).is_file()), None)
    if table is None:
        raise UserError(
            f"the test images have no labels: unzip {TEST_LABELS} "
            f"from GTSRB_Final_Test_GT.zip into {root}"
        )
    locate = Locator(folder)
    rows = tables.read_columns(table, {"Filename": ("filename",), "ClassId": ("classid",)})
    samples = assemble.once_each(
        (
            Sample(locate(name := row["Filename"]), _label(row, table), f"test/{name}")
            for _, row in rows
        ),
        table,
    )
    if unlabelled := set(images_in(folder)) - {sample.path for sample in samples}:
        raise UserError(
            f"{table} lacks {len(unlabelled)} of the test images, such as {min(unlabelled)}"
        )
    return samples


def _label(row: dict[str, str], table: Path) -> str:
    return assemble.numbered_label("gtsrb", row["ClassId"], table)


def kaggle(root: Path) -> Dataset | None:
    splits, locate = {}, Locator(root)
    for table in files_in(root, ".csv"):
        split = table.stem.lower()
        if split in ("train", "test") and tables.has_columns(table, KAGGLE_COLUMNS):
            samples = []
            for _, row in tables.read_columns(table, KAGGLE_COLUMNS):
                sample = Sample(locate(row["Path"]), _label(row, table), row["Path"])
                samples.append(_training_sample(*sample[:2]) if split == "train" else sample)
            splits[split] = assemble.once_each(samples, table)
    if not splits:
        return None
    return assemble.crops(root, "GTSRB (Kaggle)", splits, "gtsrb")
