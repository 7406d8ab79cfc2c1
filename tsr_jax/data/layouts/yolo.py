"""YOLO's text file for each image, with Ultralytics' YAML or Darknet's list of names."""

import collections
import functools
import logging
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import Any

import yaml

from tsr_jax.data import images, labels, tables
from tsr_jax.data.dataset import RELATIVE, Dataset, Sample, Scene
from tsr_jax.data.layouts import assemble
from tsr_jax.data.layouts.paths import (
    SPLIT_NAMES,
    files_in,
    group_of,
    split_below,
    split_in,
    subfolders,
)
from tsr_jax.errors import UserError, explaining

logger = logging.getLogger(__name__)

NAME_LISTS = ("classes.txt", "obj.names", "classes.names", "_darknet.labels")
# Labelling tools let a box stick out of the image a little.
LARGEST_SHARE = 1.5


def _descriptions(path: Path) -> Iterator[tuple[Path, dict[str, Any]]]:
    for file in files_in(path, ".yaml", ".yml") if path.is_dir() else [path]:
        if file.suffix.lower() in (".yaml", ".yml") and b"names" in file.read_bytes():
            try:
                # This loader leaves text alone: a class "no" does not become False.
                content = yaml.load(tables.read_text(file), yaml.BaseLoader)
            except yaml.YAMLError as error:
                raise UserError(
                    f"{file} is not valid YAML: {' '.join(str(error).split())}"
                ) from error
            if isinstance(content, dict) and isinstance(content.get("names"), list | dict):
                yield file, content


def _names(content: dict[str, Any]) -> dict[str, str]:
    given = content["names"]
    pairs = given.items() if isinstance(given, dict) else enumerate(given)
    return {str(number): str(name) for number, name in pairs}


def read(path: Path) -> Dataset | None:
    root = path.parent if path.is_file() else path
    described = list(_descriptions(path))
    if len(described) > 1:
        files = ", ".join(str(file) for file, _ in described)
        raise UserError(f"{path} holds several YOLO descriptions: pass one of {files}")
    listed: dict[str, list[str]] = collections.defaultdict(list)
    for file, content in described:
        with explaining(f"{file} is not in YOLO's format"):
            for key, split in SPLIT_NAMES.items():
                entries = content.get(key) or []
                for entry in [entries] if isinstance(entries, str) else entries:
                    listed[split] += _images(file, content.get("path", ""), entry, split)
    if not described:
        if path.is_file() or not _is_yolo(root):
            return None
        for file in files_in(root, ".txt"):  # Darknet's lists.
            if named := SPLIT_NAMES.get(file.stem.lower()):
                listed[named] += _images(file, "", file.name, named)
        if split_in(root.name):  # One split of a larger set.
            described = list(_descriptions(root.parent))
    if not listed:
        for image in images.walk(root):
            listed[split_below(root, Path(image)) or "train"].append(image)

    @functools.cache
    def names_for(folder: Path) -> dict[str, str]:
        """Folders that were labelled apart may each number the classes in their own way."""
        if described:
            return _names(described[0][1])
        if lists := _name_lists(folder):
            return _names({"names": tables.read_text(lists[0]).strip().splitlines()})
        return names_for(folder.parent) if root in folder.parents else {}

    splits = {name: _scenes(root, part, names_for) for name, part in listed.items() if part}
    _report_orphans(image for part in listed.values() for image in part)
    return assemble.scenes(path, "YOLO", splits)


def _name_lists(folder: Path) -> list[Path]:
    return [folder / name for name in NAME_LISTS if (folder / name).is_file()]


def _is_yolo(root: Path) -> bool:
    inner = [d for d in subfolders(root) if split_in(d.name) or d.name in ("images", "labels")]
    if any(map(_name_lists, (root, *inner))):
        return any(os.path.isfile(_label_file(image)) for image in images.walk(root))
    return any(
        (home / "images").is_dir() and _has_labels(home / "labels") for home in (root, *inner)
    )


def _has_labels(folder: Path) -> bool:
    return folder.is_dir() and any(folder.rglob("*.txt"))


def _report_orphans(found: Iterable[str]) -> None:
    used = set(map(_label_file, found))
    homes = {Path(file).parent for file in used if f"{os.sep}labels{os.sep}" in file}
    files = (
        file for home in homes for file in files_in(home, ".txt") if file.name not in NAME_LISTS
    )
    if orphans := [file for file in files if str(file) not in used]:
        logger.warning("%d label files have no image, such as %s", len(orphans), min(orphans))


def _scenes(
    root: Path, paths: list[str], names_for: Callable[[Path], dict[str, str]]
) -> list[Scene]:
    if not any(os.path.isfile(_label_file(image)) for image in paths):
        # As for a competition's test images.
        logger.warning("left out the split of %s, which has no label files", paths[0])
        return []
    return [_scene(root, image, names_for(Path(_label_file(image)).parent)) for image in paths]


def _nearest(bases: list[Path], entry: str) -> Path | None:
    """Paths are often those of the machine that exported the set, so their ends are tried too."""
    parts = PurePosixPath(entry.replace("\\", "/")).parts
    ends = (Path(*parts[start:]) for start in range(len(parts) or 1))
    near = [
        base / end for end in ends if ".." not in end.parts and not end.anchor for base in bases
    ]
    candidates = [*near, *(base.joinpath(*parts) for base in bases)]
    return next((Path(os.path.normpath(each)) for each in candidates if each.exists()), None)


def _images(file: Path, base: str, entry: str, split: str) -> list[str]:
    bases = [file.parent, file.parent / base, file.parent / Path(base).name]
    target = _nearest(bases, entry)
    if target is None:
        if split == "train":
            raise UserError(f"{file} names {entry}, which is not there")
        # Exports name all three splits, whether or not they have them.
        logger.warning("%s names %s, which is not there", file, entry)
        return []
    if target.is_dir():
        return list(images.walk(target))
    lines = filter(None, map(str.strip, tables.read_text(target).splitlines()))
    return [str(_nearest([target.parent, *bases], line) or target.parent / line) for line in lines]


def _label_file(image: str) -> str:
    beside = f"{os.path.splitext(image)[0]}.txt"
    head, found, tail = beside.rpartition(f"{os.sep}images{os.sep}")
    apart = os.path.join(head, "labels", tail)
    return apart if found and os.path.isfile(apart) else beside


def _scene(root: Path, image: str, names: dict[str, str]) -> Scene:
    file, group = Path(_label_file(image)), group_of(image.removeprefix(str(root)))
    signs = []
    for line, text in enumerate(tables.read_text(file).splitlines() if file.is_file() else [], 1):
        if not text.strip():
            continue
        where, (number, *cells) = f"{file}, line {line}", text.split()
        number, values = labels.canonical(number), [tables.number(cell, where) for cell in cells]
        if names and number not in names:
            raise UserError(f"{where}: class {number} has no name")
        if len(values) in (4, 5):  # The fifth is a confidence.
            x, y, width, height = values[:4]
            corners = (x - width / 2, y - height / 2, x + width / 2, y + height / 2)
        elif len(values) >= 6 and len(values) % 2 == 0:  # A polygon.
            corners = (min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2]))
        else:
            raise UserError(f"{where}: expected a class, then x, y, width and height")
        if max(corners) > LARGEST_SHARE:
            raise UserError(f"{where}: YOLO's numbers are shares of the image, not pixels")
        label = labels.canonical(names.get(number, number))
        signs.append(Sample(image, label, group, assemble.box(corners, where, RELATIVE)))
    return Scene(image, signs)
