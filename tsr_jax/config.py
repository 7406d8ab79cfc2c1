"""An experiment's settings, and their form as plain JSON data."""

import dataclasses
import importlib
import pkgutil
import sys
from types import ModuleType
from typing import Any

import pydantic

from tsr_jax.data import augment as augmentation
from tsr_jax.data import preprocess as preprocessing
from tsr_jax.data import sources
from tsr_jax.errors import UserError, unknown
from tsr_jax.settings import bounded, settings
from tsr_jax.training import plan

# Each of these parts is the `Config` of one module of its package, which is saved as its "kind".
PARTS = {
    "encoder": "tsr_jax.encoders",
    "objective": "tsr_jax.training.objectives",
    "head": "tsr_jax.heads",
    "detector": "tsr_jax.scenes.detectors",
}
# What tells such a module from a helper beside it.
_MARKS = {"encoder": "Encoder", "objective": "Config", "head": "scores", "detector": "find"}


@settings
class Config:
    encoder: Any
    objective: Any
    head: Any
    seed: int = bounded(0, 0, 2**31 - 1)
    data: sources.Config = dataclasses.field(default_factory=sources.Config)
    preprocess: preprocessing.Config = dataclasses.field(default_factory=preprocessing.Config)
    augment: augmentation.Config = dataclasses.field(default_factory=augmentation.Config)
    train: plan.Config = dataclasses.field(default_factory=plan.Config)
    detector: Any = None  # If given, the run also learns to find the signs in its data's scenes.


def module_of(part: Any) -> ModuleType:
    """The module that a part's config belongs to."""
    return sys.modules[type(part).__module__]


def part_to_dict(part: str, config: Any) -> dict[str, Any]:
    if not dataclasses.is_dataclass(config) or isinstance(config, type):
        raise UserError(f"config.{part} must be the Config of a module in {PARTS[part]}")
    return {"kind": module_of(config).__name__.rpartition(".")[2], **dataclasses.asdict(config)}


def part_from_dict(part: str, values: dict[str, Any]) -> Any:
    """A kind can only name a module of this package."""
    fields = dict(values)
    return _build(config_class(part, fields.pop("kind")), fields, ("config", part))


def _parts(detector: object) -> list[str]:
    return [part for part in PARTS if part != "detector" or detector is not None]


def to_dict(config: Config) -> dict[str, Any]:
    parts = {part: part_to_dict(part, getattr(config, part)) for part in _parts(config.detector)}
    return {name: v for name, v in dataclasses.asdict(config).items() if v is not None} | parts


def from_dict(values: dict[str, Any]) -> Config:
    """Checks and builds a config."""
    parts = {part: part_from_dict(part, values[part]) for part in _parts(values.get("detector"))}
    return _build(Config, {**values, **parts}, ("config",))


def validate(config: Config) -> Config:
    """Returns a checked copy, or raises a `UserError` that names the setting at fault."""
    return from_dict(to_dict(config))


def config_class(part: str, kind: str) -> type:
    package = importlib.import_module(PARTS[part])
    kinds = [each.name for each in pkgutil.iter_modules(package.__path__)]
    if kind not in kinds:
        raise unknown(f"kind of {part}", kind, kinds)
    module = importlib.import_module(f"{package.__name__}.{kind}")
    if not hasattr(module, _MARKS[part]):
        raise UserError(f"{module.__name__} is no {part}")
    found: type = module.Config
    return found


def _build(cls: type, values: dict[str, Any], path: tuple[str, ...]) -> Any:
    try:
        return pydantic.TypeAdapter(cls).validate_python(values)
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        name = ".".join(map(str, (*path, *first["loc"])))
        given = "" if isinstance(first["input"], dict) else f", not {first['input']!r}"
        raise UserError(f"{name}: {first['msg'].removeprefix('Value error, ')}{given}") from error
