"""Puts finished runs side by side. Those that differ only in their seed make one row."""

import json
import logging
import os
import re
import statistics
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from tsr_jax import costs, model_folder, remote
from tsr_jax.config import from_dict
from tsr_jax.errors import UserError, explaining
from tsr_jax.training import run_folder

logger = logging.getLogger(__name__)

FIGURES = ("top1", "macro_f1", "map", "pair_accuracy", "map50", "category_map50", "f1")


class Run(NamedTuple):
    name: str
    folder: Path
    seed: int
    recipe: str  # Equal for runs that differ only in their seed.
    evaluation: dict[str, Any]


def find(targets: Iterable[str]) -> list[Run]:
    """Each target is a run folder, or a folder of them. Unfinished runs are named and left out."""
    runs = {}
    for name, folder in (each for target in targets for each in _folders(target)):
        if (folder / run_folder.EVALUATION).is_file():
            runs[folder.resolve()] = _read(name, folder)
        else:
            logger.warning("left out %s, which has not finished", name)
    if not runs:
        raise UserError("none of these runs has finished")
    return list(runs.values())


def _folders(target: str) -> Iterator[tuple[str, Path]]:
    is_remote = remote.is_url(target)
    root = remote.model_copy(target) if is_remote else Path(target).expanduser()
    if (root / run_folder.RECORD).is_file():
        yield target.rstrip("/") if is_remote else os.path.abspath(root), root
        return
    records = sorted(root.glob(f"*/{run_folder.RECORD}"))
    if not records:
        raise UserError(f"{target} is neither a run folder nor a folder of them")
    yield from ((os.path.abspath(record.parent), record.parent) for record in records)


def _read(name: str, folder: Path) -> Run:
    with explaining(f"cannot read the run {name}"):
        record, evaluation = (
            json.loads((folder / file).read_bytes())
            for file in (run_folder.RECORD, run_folder.EVALUATION)
        )
        settings = run_folder.essentials(from_dict(record["config"]))
        seed, what = settings.pop("seed"), [evaluation[key] for key in ("data", "split", "count")]
        recipe = json.dumps([settings, record["inputs"], what], sort_keys=True)
        return Run(name, folder, seed, recipe, evaluation)


def _names(groups: Sequence[Sequence[Run]]) -> list[str]:
    """The first folder's name without its seed, and with as much of its path as tells it apart."""
    paths = [group[0].name.split("/") for group in groups]
    for depth in range(1, max(map(len, paths)) + 1):
        whole = ["/".join(path[-depth:]) for path in paths]
        short = [re.sub(r"[-_/]?seed[-_=]?\d+$", "", name) for name in whole]
        for names in (short, whole):
            if all(names) and len(set(names)) == len(names) and (all(short) or depth > 1):
                return names
    return whole


def compare(runs: Sequence[Run], timed: bool = True) -> list[dict[str, Any]]:
    """Means and standard deviations over seeds. Every row has the same fields, or None for them."""
    by_recipe: dict[str, dict[int, Run]] = {}
    for run in runs:
        if by_recipe.setdefault(run.recipe, {}).setdefault(run.seed, run) is not run:
            logger.warning("left out %s, which repeats another run and its seed", run.name)
    groups = [list(by_seed.values()) for by_seed in by_recipe.values()]
    rows = [_row(name, group) for name, group in zip(_names(groups), groups, strict=True)]
    models = {
        i: model_folder.load(g[0].folder) for i, g in enumerate(groups) if "top1" in g[0].evaluation
    }
    speeds = costs.speeds(list(models.values())) if timed and models else [{}] * len(models)
    for (index, model), speed in zip(models.items(), speeds, strict=True):
        rows[index] |= costs.size(model) | speed
    fields = dict.fromkeys(name for row in rows for name in row)
    rows.sort(key=lambda row: (row["data"], -row.get("top1", row.get("map50", 0))))
    return [fields | row for row in rows]


def _row(name: str, group: Sequence[Run]) -> dict[str, Any]:
    first = group[0].evaluation
    data = first["data"] + " (synthetic)" * first["synthetic"]
    data += f" ({first['split']})" * (first["split"] != "test")
    row = {"run": name, "data": data, "count": first["count"], "seeds": len(group)}
    for figure in FIGURES:
        values: list[Any] = [run.evaluation.get(figure) for run in group]
        if None not in values:
            row[figure] = statistics.fmean(values)
            row[f"{figure}_std"] = statistics.stdev(values) if len(values) > 1 else None
    return row
