"""Tsinghua-Tencent 100K (Zhu et al., CVPR 2016): its scenes, or crops in class folders."""

import collections
import logging
import re
from pathlib import Path

from tsr_jax.data import catalog, tables
from tsr_jax.data.dataset import Dataset, Sample, Scene
from tsr_jax.data.layouts import assemble
from tsr_jax.data.layouts.paths import Locator, stem
from tsr_jax.errors import UserError, explaining

logger = logging.getLogger(__name__)


def scenes(root: Path) -> Dataset | None:
    names = ("annotations.json", "annotations_all.json")
    file = next((root / name for name in names if (root / name).is_file()), None)
    if file is None or b'"imgs"' not in file.read_bytes():
        return None
    splits, locate = collections.defaultdict(list), Locator(root)
    with explaining(f"{file} is not in TT100K's format"):
        for record in tables.read_json(file)["imgs"].values():
            name = record["path"]
            path, where = locate(name), f"{file}, {name}"
            signs = [
                Sample(path, str(sign["category"]), stem(path), assemble.box(corners, where))
                for sign in record["objects"]
                for corners in [[sign["bbox"][corner] for corner in assemble.CORNERS]]
            ]
            splits[name.partition("/")[0]].append(Scene(path, signs))
    if not splits.keys() & {"train", "test"}:
        raise UserError(f"{file} has no scene under train/ or test/")
    if other := sum(len(part) for name, part in splits.items() if name not in ("train", "test")):
        logger.info("left out %d scenes that are in neither of TT100K's splits", other)
    # Its crops are usually cut tightly, and a model should serve on both.
    return assemble.scenes(root, "TT100K", splits, "tt100k", context=catalog.context("tt100k"))


def crops(folders: Dataset) -> Dataset | None:
    """Knows a set of class folders for TT100K by its labels and its file names, SCENE_N."""
    found = {sign.label for sign in folders.classes}
    names = (stem(sample.path) for part in folders.splits.values() for sample in part)
    if not (
        found & set(catalog.TT100K_STANDARD)
        and all(re.fullmatch(r"[ipw][a-z]{0,3}[\d.]*[a-z]?", label) for label in found)
        and all(re.fullmatch(r"\d+_\d+", name) for name in names)
    ):
        return None
    splits = {
        name: [sample._replace(group=stem(sample.path).partition("_")[0]) for sample in part]
        for name, part in folders.splits.items()
    }
    return assemble.crops(Path(folders.origin), "TT100K (crops)", splits, "tt100k")
