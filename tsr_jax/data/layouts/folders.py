"""A folder for each class, within a folder for each split or not."""

import collections
import os
from pathlib import Path

from tsr_jax.data import images, labels
from tsr_jax.data.dataset import Dataset, Sample
from tsr_jax.data.layouts import assemble
from tsr_jax.data.layouts.paths import SPLIT_NAMES, group_of, images_in, split_in, subfolders
from tsr_jax.errors import UserError


def read(root: Path) -> Dataset | None:
    inner = subfolders(root)
    named = {each: split for each in inner if (split := _split_of(each))}
    if not named:
        if not _has_classes(root) or all(_is_split_name(each) for each in inner):
            return None
        return assemble.crops(root, "class folders", {"train": _samples(root, root)})
    splits: dict[str, list[Sample]] = collections.defaultdict(list)
    for folder, split in named.items():
        splits[split] += _samples(root, folder)
    return assemble.crops(root, "class folders in splits", splits)


def _split_of(folder: Path) -> str | None:
    """A `train_set` that holds class folders is a split, but `train crossing` is a class."""
    may_be_class = folder.name.lower() not in SPLIT_NAMES and images_in(folder)
    split = None if may_be_class else split_in(folder.name)
    return split if split and _has_classes(folder) else None


def _is_split_name(folder: Path) -> bool:
    return bool(split_in(folder.name)) or not next(images.walk(folder), None)


def _unwrapped(folder: Path) -> Path:
    """Unzipping `train.zip` often gives `train/train`."""
    inner = subfolders(folder)
    is_wrapper = len(inner) == 1 and inner[0].name.lower() in (folder.name.lower(), "images")
    return inner[0] if is_wrapper else folder


def _has_classes(folder: Path) -> bool:
    return any(map(images_in, subfolders(_unwrapped(folder))))


def _samples(root: Path, folder: Path) -> list[Sample]:
    folder = _unwrapped(folder)
    samples: list[Sample] = []
    homes: dict[str, Path] = {}
    start = len(os.path.join(root, ""))
    for each in subfolders(folder):
        label, paths = labels.canonical(each.name), sorted(images.walk(each))
        if paths and homes.setdefault(label, each) != each:
            raise UserError(
                f"{homes[label]} and {each} are both class {label}: rename or join them"
            )
        if paths and len(subfolders(each)) > 1 and not images_in(each):
            raise UserError(
                f"{each} holds only folders, so it may be a class or a whole set: pass the folder "
                "of the classes, or move this class's images up into it"
            )
        if paths and os.path.isfile(notes := f"{os.path.splitext(paths[0])[0]}.txt"):
            raise UserError(f"{notes} looks like a YOLO label: add classes.txt, or move it away")
        samples += [Sample(path, label, group_of(path[start:], label)) for path in paths]
    return samples
