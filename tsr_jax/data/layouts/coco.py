"""COCO's JSON, as its own archives, Roboflow, CVAT and FiftyOne lay it out."""

import collections
from pathlib import Path
from typing import Any

from tsr_jax.data import labels, tables
from tsr_jax.data.dataset import Dataset, Sample, Scene
from tsr_jax.data.layouts import assemble
from tsr_jax.data.layouts.paths import (
    Locator,
    files_in,
    group_of,
    split_below,
    split_in,
    subfolders,
)
from tsr_jax.errors import UserError, explaining


def _is_coco(file: Path) -> bool:
    if file.name.startswith(("captions_", "person_keypoints_", "image_info_")):
        return False
    content = file.read_bytes().replace(b"\0", b"")
    return b'"images"' in content and b'"annotations"' in content


def read(path: Path) -> Dataset | None:
    root, candidates = path.parent, [path] if path.suffix.lower() == ".json" else []
    if path.is_dir():
        homes = [path, *(each for each in subfolders(path) if split_in(each.name))]
        homes += [d for home in homes for d in subfolders(home) if d.name.lower() == "annotations"]
        root, candidates = path, [file for home in homes for file in files_in(home, ".json")]
    found = list(filter(_is_coco, candidates))
    if not found:
        return None
    splits: dict[str, list[Scene]] = {}
    for file in found:
        split = split_below(root, file) or split_in(file.stem) or "train"
        if split in splits:
            names = ", ".join(map(str, found))
            raise UserError(f"{path} holds several COCO files for one split: pass one of {names}")
        with explaining(f"{file} is not in COCO's format"):
            splits[split] = _scenes(file, tables.read_json(file), split)
    return assemble.scenes(path, "COCO", splits)


def _scenes(file: Path, content: dict[str, Any], split: str) -> list[Scene]:
    names = {each["id"]: labels.canonical(str(each["name"])) for each in content["categories"]}
    records = {each["id"]: each for each in content["images"]}
    if len(records) < len(content["images"]):
        raise UserError(f"{file} gives two images the same id")
    locate = Locator.near(file.parent, [each["file_name"] for each in records.values()], split)
    signs = collections.defaultdict(list)
    for each in content["annotations"]:
        where = f"{file}, annotation {each.get('id')}"
        if each["image_id"] not in records or each["category_id"] not in names:
            raise UserError(f"{where}: its image_id or category_id is not listed")
        record = records[each["image_id"]]
        left, top, width, height = (tables.number(value, where) for value in each["bbox"])
        frame = assemble.stated_size(record.get("width"), record.get("height"), where)
        box = assemble.box((left, top, left + width, top + height), where, frame)
        label = "" if each.get("iscrowd") else names[each["category_id"]]
        group = group_of(f"{split}/{record['file_name']}")
        signs[each["image_id"]].append(Sample(locate(record["file_name"]), label, group, box))
    return [Scene(locate(record["file_name"]), signs[key]) for key, record in records.items()]
