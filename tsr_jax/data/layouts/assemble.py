"""Makes a `Dataset` of what a layout has found."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from tsr_jax.data import catalog, labels
from tsr_jax.data.dataset import CUSTOM, SPLITS, Box, Dataset, Sample, Scene
from tsr_jax.data.tables import number
from tsr_jax.errors import UserError

logger = logging.getLogger(__name__)

CORNERS = ("xmin", "ymin", "xmax", "ymax")


def numbered_label(label_set: str, text: str, where: object) -> str:
    label, count = labels.canonical(text), len(catalog.NUMBERED[label_set])
    if not (label.isascii() and label.isdecimal() and len(label) < 4 and int(label) < count):
        raise UserError(f"{where}: {text!r} is not a {label_set} class, which are 0 to {count - 1}")
    return label


def box(corners: Iterable[Any], where: object, frame: tuple[int, int] | None = None) -> Box:
    left, top, right, bottom = (number(corner, where) for corner in corners)
    if right < left or bottom < top:
        raise UserError(f"{where}: the box {(left, top, right, bottom)} ends before it starts")
    return Box(left, top, right, bottom, frame)


def stated_size(width: Any, height: Any, where: object) -> tuple[int, int] | None:
    """Labelling tools write 0, or nothing, where they did not look."""
    size = round(number(width or 0, where)), round(number(height or 0, where))
    return size if min(size) > 1 else None


def once_each(samples: Iterable[Sample], table: Path) -> list[Sample]:
    """Without repeated rows, and in an order that sorting the table does not change."""
    by_path: dict[str, Sample] = {}
    for sample in samples:
        if by_path.setdefault(sample.path, sample).label != sample.label:
            raise UserError(f"{table} gives {sample.path} two different classes")
    return sorted(by_path.values())


def _in_one_case(splits: dict[str, Sequence[Sample]]) -> dict[str, Sequence[Sample]]:
    """`Stop` in one split is `stop` in another. Within a split, they may be two classes."""
    spelling: dict[str, str] = {}
    for name, part in splits.items():
        own = labels.in_counting_order(sample.label for sample in part)
        if len({label.casefold() for label in own}) < len(own):
            logger.warning("some labels differ only in letter case, and count as different classes")
            return splits
        renamed = {label: spelling.setdefault(label.casefold(), label) for label in own}
        if list(renamed.values()) != own:
            splits = splits | {name: [s._replace(label=renamed[s.label]) for s in part]}
    return splits


def crops(
    root: Path,
    layout: str,
    splits: Mapping[str, Sequence[Sample]],
    label_set: str = CUSTOM,
    **more: Any,
) -> Dataset:
    splits = {name: splits[name] for name in SPLITS if splits.get(name)}
    if label_set == CUSTOM:
        splits = _in_one_case(splits)
    classes = catalog.classes(label_set, (s.label for part in splits.values() for s in part))
    leaked = catalog.LEAKED_GROUPS.get(label_set, frozenset())
    own_name = root.stem if root.is_file() else root.name
    name = more.pop("name", own_name if label_set == CUSTOM else label_set)
    return Dataset(
        name, layout, str(root), label_set, classes, splits, leaked_groups=leaked, **more
    )


def scenes(
    root: Path,
    layout: str,
    splits: Mapping[str, Iterable[Scene]],
    label_set: str = CUSTOM,
    **more: Any,
) -> Dataset:
    """The signs that have a class also serve as crops."""
    kept: dict[str, list[Scene]] = {}
    empty = []
    for name in SPLITS:
        signs: dict[str, dict[Sample, None]] = {}
        for scene in splits.get(name, ()):
            signs.setdefault(scene.path, {}).update(dict.fromkeys(filter(_has_area, scene.signs)))
            empty += [scene.path for sign in scene.signs if not _has_area(sign)]
        if signs:
            kept[name] = [Scene(path, list(signs[path])) for path in sorted(signs)]
    if empty:
        logger.warning("left out %d boxes without area, the first in %s", len(empty), empty[0])
    cut = {
        name: [sign for scene in part for sign in scene.signs if sign.label]
        for name, part in kept.items()
    }
    return crops(root, layout, cut, label_set, scenes=kept, **more)


def _has_area(sign: Sample) -> bool:
    return bool(sign.box and sign.box.right > sign.box.left and sign.box.bottom > sign.box.top)
