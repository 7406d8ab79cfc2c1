"""What a data set holds, and what is wrong with it."""

import collections
import itertools
from typing import Any

import numpy as np

from tsr_jax.data import loading, sources
from tsr_jax.data.dataset import Dataset
from tsr_jax.data.split import Split
from tsr_jax.errors import UserError
from tsr_jax.progress import Progress, silent

# The crops are decoded at the smallest input size: only their digests and own sizes matter here.
SIZE = 32


def inspect(
    dataset: Dataset, config: sources.Config, progress: Progress = silent
) -> tuple[dict[str, Any], dict[str, Split]]:
    """The report that `tsr inspect` prints, and the readable samples of each published split."""
    (pool, problems), (test, test_problems) = (
        loading.decode(dataset, part, SIZE, 0.0, progress) for part in loading.PARTS
    )
    is_validation = loading.is_published_validation(dataset, pool)
    parts = {"train": pool.take(~is_validation), "validation": pool.take(is_validation)}
    parts = {
        name: part for name, part in (parts | {"test": test}).items() if name in dataset.splits
    }
    counts = {name: len(part) for name, part in dataset.splits.items()}
    used = loading.arrange(dataset, config, pool, test)
    report = {
        "data": dataset.name,
        "layout": dataset.layout,
        "label_set": dataset.label_set,
        "synthetic": dataset.synthetic,
        "splits": {name: len(part) for name, part in dataset.scenes.items()} or counts,
        **({"signs": counts} if dataset.scenes else {}),
        "used": {name: len(part) for name, part in used._asdict().items()},
        "groups": {name: len(set(part.groups)) for name, part in parts.items()},
        "distinct": {name: len(set(part.digests)) for name, part in parts.items()},
        "duplicates": {name: len(part) - len(set(part.digests)) for name, part in parts.items()},
        "sizes": _sizes(np.concatenate([pool.facts, test.facts])),
        "leaks": {
            "test_images": int(test.is_in(pool).sum()),
            "training_images": int(loading.leaks(dataset, pool, test).sum()),
            "validation_images": _shared_images(parts.get("validation"), parts.get("train")),
            "test_groups": len(set(test.groups) & set(pool.groups)),
        },
        "classes": _classes(dataset, sources.chosen_classes(dataset, config)),
        "leaked_files": _paths(test.take(test.is_in(pool))),
        "conflicts": _conflicts(pool, test),
        "unreadable": problems + test_problems + _unreadable_scenes(dataset, progress),
    }
    return report, parts


def _paths(split: Split) -> list[str]:
    return [sample.path for sample in split.samples]


def _shared_images(split: Split | None, other: Split | None) -> int:
    return int(split.is_in(other).sum()) if split and other else 0


def _sizes(facts: np.ndarray) -> dict[str, str]:
    if not len(facts):
        return {}
    ordered = facts[np.argsort(facts["width"].astype(int) * facts["height"], kind="stable")]
    picks = {"smallest": ordered[0], "median": ordered[len(facts) // 2], "largest": ordered[-1]}
    return {name: f"{pick['width']}x{pick['height']}" for name, pick in picks.items()}


def _classes(dataset: Dataset, chosen: np.ndarray) -> list[dict[str, Any]]:
    counts = {
        name: collections.Counter(sample.label for sample in part)
        for name, part in dataset.splits.items()
    }
    return [
        {"label": sign.label, "name": sign.name, **{n: c[sign.label] for n, c in counts.items()}}
        for sign in itertools.compress(dataset.classes, chosen)
        if any(count[sign.label] for count in counts.values())
    ]


def _conflicts(*parts: Split) -> list[list[str]]:
    """Sets of identical images that do not all have the same label."""
    copies = collections.defaultdict(list)
    for part in parts:
        for sample, digest in zip(part.samples, part.digests.tolist(), strict=True):
            copies[digest].append(sample)
    mixed = (same for same in copies.values() if len({sample.label for sample in same}) > 1)
    return [[sample.path for sample in same] for same in mixed]


def _unreadable_scenes(dataset: Dataset, progress: Progress) -> list[str]:
    """Scenes that give no crop, and so have not been opened yet."""
    scenes = (scene for part in dataset.scenes.values() for scene in part)
    paths = [scene.path for scene in scenes if not any(sign.label for sign in scene.signs)]
    problems = []
    for path in progress(paths, desc="reading scenes", unit="scene"):
        try:
            dataset.read(path)
        except UserError as error:
            problems.append(str(error))
    return problems
