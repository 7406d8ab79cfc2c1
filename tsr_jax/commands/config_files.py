"""Finds a config by file or by name, and applies `--config.a.b=VALUE` to it."""

import dataclasses
import importlib.util
import operator
import os
import runpy
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from absl import flags
from flax.traverse_util import flatten_dict
from ml_collections import config_flags

from tsr_jax import model_folder
from tsr_jax.commands import options
from tsr_jax.config import Config, config_class, to_dict, validate
from tsr_jax.data import sources
from tsr_jax.errors import UserError, unknown
from tsr_jax.recipes import presets


class Named(NamedTuple):
    name: str  # With its preset, if it has one.
    config: Config


def _installed() -> dict[str, Path]:
    package = importlib.util.find_spec("tsr_jax.configs")
    folders = (package and package.submodule_search_locations) or []
    return {file.stem: file for folder in folders for file in Path(folder).glob("[a-z]*.py")}


def load(argument: str) -> Named:
    """Takes NAME or FILE, then optionally a colon and a preset."""
    source, colon, preset = argument.rpartition(":")
    if not colon or argument.endswith(".py"):
        source, preset = argument, ""
    path = Path(os.path.expanduser(source))
    if not path.is_file():
        if path.suffix == ".py":
            raise UserError(
                f"no config file {source}: give its path, or a name such as siamese_vgg"
            )
        installed = _installed()
        if source not in installed:
            raise unknown("config", source, installed)
        path = installed[source]
    try:
        get_config = runpy.run_path(str(path))["get_config"]
        config = get_config(preset) if preset else get_config()
    except UserError:
        raise
    except Exception as error:  # A config is the user's own code.
        raise UserError(f"get_config() of {path} failed: {error!r}") from error
    if not isinstance(config, Config):
        raise UserError(f"get_config() of {path} must return a tsr_jax.config.Config")
    return Named("-".join(filter(None, (path.stem, preset))), config)


def of_model(path: str) -> Named:
    """The settings that fine-tune a model on other data."""
    config = validate(model_folder.load(path).config)
    config.data, config.train.from_shipped = sources.Config(), False
    presets.use_fine_tuning(config)
    return Named("tuned", config)


def overridden(config: Config, arguments: Sequence[str]) -> Config:
    """`--config.head=KIND` comes first, and gives that head's own defaults."""
    swaps = [a for a in arguments if a.partition("=")[0] in ("--config.head", "--config.head.kind")]
    for swap in swaps:
        head = config_class("head", swap.partition("=")[2])
        if not isinstance(config.head, head):
            config = dataclasses.replace(config, head=head())
    arguments = [argument for argument in arguments if argument not in swaps]
    settings = {
        name for name in flatten_dict(to_dict(config), sep=".") if not name.endswith(".kind")
    }
    for argument in arguments:
        name = argument.partition("=")[0].partition(".")[2]
        if name not in settings:
            raise unknown("setting", name, settings)
        if name.endswith("train.epochs"):  # They are meant, whatever steps the config has.
            plan = operator.attrgetter(name.removesuffix(".epochs"))(config)
            plan.steps = plan.min_steps = 0
    values = flags.FlagValues()
    config_flags.DEFINE_config_dataclass("config", config, flag_values=values, sys_argv=arguments)
    options.parse(values, arguments)
    changed: Config = values.config
    return changed
