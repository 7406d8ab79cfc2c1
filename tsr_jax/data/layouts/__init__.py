"""Recognises a data set from its path.

A layout is a function from a folder, or an annotation file, to a `Dataset`, or to None if what is
there is something else.
"""

import collections
import dataclasses
import logging
import os
from collections.abc import Iterator
from pathlib import Path

from tsr_jax.allocator import without_collection
from tsr_jax.data import images
from tsr_jax.data.dataset import Dataset
from tsr_jax.data.layouts import (
    belgium,
    coco,
    folders,
    gtsdb,
    gtsrb,
    table,
    tsrd,
    tt100k,
    voc,
    yolo,
)
from tsr_jax.data.layouts.paths import split_in, subfolders
from tsr_jax.errors import UserError

logger = logging.getLogger(__name__)

PUBLIC = (
    gtsrb.official,
    gtsrb.kaggle,
    belgium.crops,
    belgium.scenes,
    tsrd.kaggle,
    tsrd.official,
    tsrd.one_table,
    tt100k.scenes,
    gtsdb.read,
)
GENERAL = (coco.read, yolo.read, voc.read, table.read)
# How far below the path a public set is looked for.
SEARCH_DEPTH = 3
ACCEPTED = (
    "GTSRB, BelgiumTSC, TSRD, TT100K, GTSDB, the Belgian detection set, COCO, YOLO, VOC, "
    "a folder for each class (in train/ and test/ or not), or a CSV with the columns path and label"
)


@without_collection()
def read(path: Path) -> Dataset:
    dataset = _annotation_file(path) if path.is_file() else _folder(path)
    if dataset is None:
        raise UserError(f"{path} is not in a known layout: {_describe(path)}. Accepted: {ACCEPTED}")
    if not dataset.splits and not dataset.scenes:
        raise UserError(f"{path} is laid out as {dataset.layout}, but has no labelled image")
    return dataset


def _annotation_file(path: Path) -> Dataset | None:
    if path.suffix.lower() in (".csv", ".txt", ".json"):
        public = _public(path.parent) or (
            _public(path.parent / "GTSRB") if "GT-" in path.name else None
        )
        if public and path.name.lower() in ("gt.txt", "annotations.json", "annotations_all.json"):
            return public
        if public and (split := split_in(path.stem)) in public.splits:
            return _only(public, path, {str(split): public.splits[str(split)]})
    return next(filter(None, (layout(path) for layout in GENERAL)), None)


def _folder(path: Path) -> Dataset | None:
    if dataset := _public_below(path) or _part_of_public(path.resolve()):
        return dataset
    dataset = _own(path)
    if dataset:
        _report_unused(path, dataset)
    return dataset


def _own(path: Path) -> Dataset | None:
    chain = list(_wrappers(path))
    for folder in chain:
        if dataset := next(filter(None, (layout(folder) for layout in GENERAL)), None):
            return dataset
    dataset = next(filter(None, map(folders.read, reversed(chain))), None)
    return dataset and (tt100k.crops(dataset) or dataset)


def _report_unused(path: Path, dataset: Dataset) -> None:
    used = {item.path for part in (dataset.scenes or dataset.splits).values() for item in part}
    if unused := [image for image in images.walk(path) if image not in used]:
        message = "left out %d images that have no place in this %s set, such as %s"
        logger.warning(message, len(unused), dataset.layout, min(unused))


def _public(folder: Path) -> Dataset | None:
    return next(filter(None, (layout(folder) for layout in PUBLIC)), None)


def _public_below(path: Path) -> Dataset | None:
    level, found = [path], dict[Path, Dataset]()
    for depth in range(SEARCH_DEPTH + 1):
        found |= {folder: dataset for folder in level if (dataset := _public(folder))}
        if depth < SEARCH_DEPTH:
            below = (sub for folder in level if folder not in found for sub in subfolders(folder))
            level = [sub for sub in below if os.access(sub, os.R_OK | os.X_OK)]
    if len(found) > 1:
        names = ", ".join(map(str, found))
        raise UserError(f"{path} holds several data sets: pass one of {names}")
    if found and path not in found and (others := _other_images(path, next(iter(found))))[1:]:
        raise UserError(
            f"{path} holds a public set and, in {others[0].name}, other images: pass "
            f"{next(iter(found))}, or move it out to read your own"
        )
    return next(iter(found.values()), None)


def _other_images(path: Path, public: Path) -> list[Path]:
    beside = (each for each in subfolders(path) if not public.is_relative_to(each))
    return [each for each in beside if next(images.walk(each), None)]


def _part_of_public(path: Path) -> Dataset | None:
    """One split's folder of a public set, which must not pass for a user's own classes."""
    if not split_in(path.name) and path.name.lower() not in ("images", "data"):
        return None
    for dataset in filter(None, map(_public, path.parents[:2])):
        inside = {
            name: samples
            for name, samples in dataset.splits.items()
            if samples and Path(samples[0].path).is_relative_to(path)
        }
        if inside:
            return _only(dataset, path, inside)
    return None


def _only(dataset: Dataset, path: Path, splits: dict) -> Dataset:
    scenes = {name: part for name, part in dataset.scenes.items() if name in splits}
    return dataclasses.replace(dataset, origin=str(path), splits=splits, scenes=scenes)


def _wrappers(path: Path) -> Iterator[Path]:
    """The path, and each folder below it that is the only one with images, as unzipping leaves."""
    for _ in range(SEARCH_DEPTH + 2):
        yield path
        inner = [sub for sub in subfolders(path) if next(images.walk(sub), None)]
        if len(inner) != 1:
            return
        path = inner[0]


def _describe(path: Path) -> str:
    if path.is_file():
        is_archive = path.suffix.lower() in (".zip", ".tar", ".gz", ".tgz", ".xz", ".7z", ".rar")
        return "it is an archive, to be unpacked first" if is_archive else "it is some other file"
    kinds = collections.defaultdict(list)
    for entry in images.entries(path):
        kind = (
            "folder" if entry.is_dir() else "image" if images.is_image(entry.name) else "other file"
        )
        kinds[kind].append(entry.name)
    found = [
        f"{len(names)} {kind}{'s' * (len(names) > 1)} ({', '.join(sorted(names)[:3])}"
        f"{', ...' * (len(names) > 3)})"
        for kind, names in sorted(kinds.items())
    ]
    return f"it holds {' and '.join(found)}" if found else "it is empty"
