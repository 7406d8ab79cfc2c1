"""Keeps a run folder to one process, one config and one set of data."""

import contextlib
import json
import os
import platform
import tempfile
from collections.abc import Callable, Iterator
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

import filelock
from flax.traverse_util import flatten_dict

from tsr_jax import __version__, files, remote
from tsr_jax.config import Config, from_dict, to_dict
from tsr_jax.errors import UserError

FORMAT_VERSION = 2
RECORD = "config.json"
EVALUATION = "evaluation.json"
LIBRARIES = ("jax", "jaxlib", "flax", "optax", "numpy")
LOCK = ".lock"
# None of these affects the weights. Data may move, as it is known by its fingerprint.
MAY_CHANGE = (
    "data.source",
    "train.workers",
    "train.log_every",
    "train.validate_every",
    "train.checkpoint_every",
    "train.checkpoint_seconds",
    "train.keep_checkpoints",
)
ELSEWHERE = "pass another --workdir"


class Held(NamedTuple):
    path: Path
    publish: Callable[[], object] = tuple  # Sends what has changed, if the folder is a remote one.


@contextlib.contextmanager
def hold(workdir: str | os.PathLike[str], config: Config) -> Iterator[Held]:
    """Takes a folder that is new, empty or of a run with this config."""
    if not remote.is_url(workdir):
        with _locked(folder := Path(os.path.expanduser(workdir)), config):
            yield Held(folder)
        return
    with tempfile.TemporaryDirectory(prefix="tsr-") as scratch:
        (folder := Path(scratch, files.shortened(Path(workdir).name))).mkdir()
        mirror = remote.Mirror(str(workdir), folder)
        if mirror.names and RECORD not in mirror.names:
            raise UserError(f"{workdir} is neither empty nor a run folder: {ELSEWHERE}")
        mirror.fetch(mirror.names)
        try:
            _check_config(folder, config)
            yield Held(folder, mirror.send)
        except UserError as error:
            raise UserError(str(error).replace(str(folder), str(workdir))) from error


@contextlib.contextmanager
def _locked(folder: Path, config: Config) -> Iterator[None]:
    """The lock dies with us."""
    _check_config(folder, config)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(folder / LOCK).acquire(blocking=False)
    except filelock.Timeout as error:
        raise UserError(f"{folder} is in use by another process: wait, or {ELSEWHERE}") from error
    except OSError as error:
        raise UserError(f"cannot write in {folder} ({error.strerror}): {ELSEWHERE}") from error
    with lock:
        _check_config(folder, config)  # Another run may have come and gone since the first look.
        yield


def provenance(folder: Path) -> dict[str, Any]:
    """A run's seed, and the versions that it began under."""
    record = json.loads((folder / RECORD).read_bytes())
    return {"seed": record["config"]["seed"], **record.get("versions", {})}


def claim(folder: Path, config: Config, inputs: dict[str, str | None]) -> None:
    """Records the config and the fingerprints of the inputs, or checks them against the record."""
    record = _read_record(folder)
    if record is None:
        libraries = {name: metadata.version(name) for name in LIBRARIES}
        record = {
            "format_version": FORMAT_VERSION,
            "config": to_dict(config),
            "inputs": inputs,
            "versions": {"tsr_jax": __version__, "python": platform.python_version(), **libraries},
        }
        files.write_json(folder / RECORD, record)
    for name, fingerprint in inputs.items():
        if record["inputs"].get(name) != fingerprint:
            raise UserError(f"{folder} holds a run with other {name}: {ELSEWHERE}")


def essentials(config: Config) -> dict[str, Any]:
    """The settings that affect the weights, by their dotted names."""
    settings = flatten_dict(to_dict(config), sep=".")
    return {name: value for name, value in settings.items() if not name.endswith(MAY_CHANGE)}


def _read_record(folder: Path) -> dict[str, Any] | None:
    if not folder.exists():
        return None
    if folder.is_dir() and all(
        entry.name in (LOCK, ".DS_Store") or entry.suffix == files.PARTIAL
        for entry in folder.iterdir()
    ):
        return None
    try:
        record: dict[str, Any] = json.loads((folder / RECORD).read_bytes())
        if record["format_version"] <= FORMAT_VERSION:
            return {**record, "config": from_dict(record["config"]), "inputs": record["inputs"]}
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise UserError(f"{folder} is neither empty nor a run folder: {ELSEWHERE}") from error
    raise UserError(f"{folder} was written by a newer tsr_jax: upgrade, or {ELSEWHERE}")


def _check_config(folder: Path, config: Config) -> None:
    record = _read_record(folder)
    if record is None:
        return
    old, new = essentials(record["config"]), essentials(config)
    for name in sorted(old.keys() | new.keys()):
        if old.get(name) != new.get(name):
            raise UserError(
                f"{folder} holds a run with another config "
                f"({name} is {old.get(name)!r} there, not {new.get(name)!r}): {ELSEWHERE}"
            )
