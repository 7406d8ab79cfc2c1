"""The Chinese Traffic Sign Database's recognition set (NLPR): official, and Kaggle's two."""

import re
from pathlib import Path

from tsr_jax.data import tables
from tsr_jax.data.dataset import Dataset, Sample
from tsr_jax.data.layouts import assemble
from tsr_jax.data.layouts.paths import Locator, images_in, split_in, stem, subfolders
from tsr_jax.errors import UserError

ONE_TABLE = {"file_name": ("filename",), "category": ("category",)}

_NAME = re.compile(r"\d{3}_[\d_j]+")


def _sample(split: str, path: str, label: str, where: object) -> Sample:
    # The same name can stand for different images in the two splits.
    return Sample(path, assemble.numbered_label("tsrd", label, where), f"{split}/{stem(path)}")


def kaggle(root: Path) -> Dataset | None:
    home = root / "traffic_Data" if (root / "traffic_Data").is_dir() else root
    if not (home / "DATA").is_dir():
        return None
    train = [(path, each) for each in subfolders(home / "DATA") for path in images_in(each)]
    if not train or not all(_NAME.match(stem(path)) for path, _ in train):
        return None
    test = images_in(home / "TEST") if (home / "TEST").is_dir() else []
    splits = {
        "train": [_sample("train", path, each.name, each) for path, each in train],
        "test": [_sample("test", path, stem(path).partition("_")[0], path) for path in test],
    }
    return assemble.crops(root, "TSRD (Kaggle)", splits, "tsrd")


def official(root: Path) -> Dataset | None:
    pattern = "TsignRecg*Annotation.txt"
    found = [*root.glob(pattern), *root.glob(f"*[Aa]nnotation*/{pattern}")]
    splits = {}
    for table in found:
        split = split_in(table.stem) or "train"
        rows = tables.read_rows(table, 8)
        # By its name, because each split's folder has many of the other's file names.
        named = [each for each in subfolders(root) if split_in(each.name) == split]
        homes = [*named, *(inner for each in named for inner in subfolders(each))]
        if not homes and len(found) > 1:
            raise UserError(f"{root} has {table.name}, but no folder with {split!r} in its name")
        locate = Locator.among(homes or [root, *subfolders(root)], [cells[0] for _, cells in rows])
        samples = (_sample(split, locate(cells[0]), cells[7], where) for where, cells in rows)
        splits[split] = assemble.once_each(samples, table)
    return assemble.crops(root, "TSRD", splits, "tsrd") if splits else None


def one_table(root: Path) -> Dataset | None:
    """Both splits in one folder, and so no test split."""
    table = root / "annotations.csv"
    if not (
        table.is_file() and (root / "images").is_dir() and tables.has_columns(table, ONE_TABLE)
    ):
        return None
    rows = [row for _, row in tables.read_columns(table, ONE_TABLE)]
    if not all(row["file_name"].startswith(f"{row['category']:0>3}_") for row in rows):
        return None
    locate = Locator(root / "images")
    samples = (_sample("train", locate(row["file_name"]), row["category"], table) for row in rows)
    splits = {"train": assemble.once_each(samples, table)}
    return assemble.crops(root, "TSRD (Kaggle, one table)", splits, "tsrd")
