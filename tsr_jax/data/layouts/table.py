"""A CSV of paths and labels, with optional split, group and box columns."""

import collections
from pathlib import Path

from tsr_jax.data import labels, tables
from tsr_jax.data.dataset import Dataset, Sample, Scene
from tsr_jax.data.layouts import assemble
from tsr_jax.data.layouts.paths import (
    SPLIT_NAMES,
    Locator,
    files_in,
    group_of,
    split_in,
    subfolders,
)
from tsr_jax.errors import UserError

SUFFIXES = (".csv", ".tsv")
REQUIRED = {
    "path": (
        *("path", "filepath", "imagepath", "filename", "file", "image", "imagename", "img"),
        "imageid",
    ),
    "label": ("label", "class", "classid", "category", "classname", "labels"),
}
CORNERS = {
    "xmin": ("xmin", "x1", "left"),
    "ymin": ("ymin", "y1", "top"),
    "xmax": ("xmax", "x2", "right"),
    "ymax": ("ymax", "y2", "bottom"),
}
NO_VALUE = ("", "na", "n/a", "nan", "null", "none")
PREDICTION = {name: (name,) for name in ("confidence", "accepted")}
OPTIONAL = {"split": ("split", "subset", "set"), "group": ("group", "groupid", "track", "trackid")}


def _is_annotation(file: Path) -> bool:
    """What `predict` has saved is a model's answers, not the truth."""
    return tables.has_columns(file, REQUIRED) and not tables.has_columns(file, PREDICTION)


def _tables(path: Path) -> dict[Path, str]:
    """Each table, with the split of its rows that name none."""
    if path.is_file():
        return {path: "train"} if path.suffix.lower() in SUFFIXES else {}
    found = [file for file in files_in(path, *SUFFIXES) if _is_annotation(file)]
    if not found:
        homes = {each: split for each in subfolders(path) if (split := split_in(each.name))}
        inner = {file: homes[each] for each in homes for file in files_in(each, *SUFFIXES)}
        return {file: split for file, split in inner.items() if _is_annotation(file)}
    if len(found) > 1 and not all(split_in(file.stem) for file in found):
        raise UserError(f"{path} holds several tables: pass one of {', '.join(map(str, found))}")
    return {file: split_in(file.stem) or "train" for file in found}


def read(path: Path) -> Dataset | None:
    found = _tables(path)
    if not found:
        return None
    splits, root = collections.defaultdict(list), str(path.parent if path.is_file() else path)
    for file, default in found.items():
        rows = tables.read_columns(file, REQUIRED, OPTIONAL | CORNERS)
        own = default if len(found) > 1 else split_in(file.stem)
        locate = Locator.near(file.parent, [row["path"] for _, row in rows], own)
        for line, row in rows:
            where, image = f"{file}, line {line}", locate(row["path"])
            split = SPLIT_NAMES.get(row.get("split", default).lower())
            if split is None:
                raise UserError(
                    f"{where}: the split {row['split']!r} is not train, validation or test"
                )
            label, has_box = labels.canonical(row["label"]), CORNERS.keys() <= row.keys()
            group = labels.canonical(row.get("group", ""))
            if group.lower() in NO_VALUE:
                group = group_of(image.removeprefix(root), "" if has_box else label)
            box = assemble.box((row[name] for name in CORNERS), where) if has_box else None
            splits[split].append(Sample(image, label, group, box))
    if any(sample.box for part in splits.values() for sample in part):
        scenes = {name: [Scene(s.path, [s]) for s in part] for name, part in splits.items()}
        return assemble.scenes(path, "CSV of boxes", scenes)
    return assemble.crops(
        path, "CSV", {n: assemble.once_each(part, path) for n, part in splits.items()}
    )
