"""The flags that verbs share, and how a command line is read against them."""

import os
from collections.abc import Sequence
from pathlib import Path

from absl import flags

from tsr_jax.errors import UserError, unknown

HEADING = "flags"  # Of absl's help.
_HELP = {
    "model": "A run folder, or its model/ folder moved anywhere. By default, the shipped model.",
    "data": (
        "A data set's folder or annotation file; gtsrb or belgiumtsc, which download once; "
        "tfds:NAME; or builtin[:CLASSES] or streets[:CLASSES] for synthetic signs or scenes."
    ),
}


def define(*shared: str, forms: Sequence[str] = (), **own: str) -> flags.FlagValues:
    """`--format`, the shared flags named, and string flags with the help given."""
    values = flags.FlagValues()
    for name, text in ({name: _HELP[name] for name in shared} | own).items():
        flags.DEFINE_string(name, None, text, flag_values=values, module_name=HEADING)
    forms = ["table", "json", "csv", *forms]
    flags.DEFINE_enum("format", "table", forms, "How to print.", values, module_name=HEADING)
    return values


def parse(values: flags.FlagValues, arguments: Sequence[str], files: bool = False) -> list[str]:
    """Sets the flags, absl's logging flags among them, and returns the other arguments."""
    for name in ("verbosity", "logtostderr", "alsologtostderr"):
        if name in flags.FLAGS:
            values[name] = flags.FLAGS[name]
    try:
        others: list[str] = values(["tsr", *arguments])[1:]
    except flags.UnrecognizedFlagError as error:
        raise unknown("flag", f"--{error.flagname}", (f"--{name}" for name in values)) from error
    except flags.Error as error:
        raise UserError(str(error).partition("\n")[0]) from error
    if others and not files:
        raise UserError(f"unexpected argument {others[0]!r}: write flags as --name=VALUE")
    return others


def new_file(flag: str, value: str, *suffixes: str, coming: Path | None = None) -> Path:
    """A file that may be written without loss, in a folder that exists or is `coming`."""
    path = Path(value).expanduser()
    if path.suffix.lower() not in suffixes or not (path.parent.is_dir() or path.parent == coming):
        raise UserError(f"--{flag} must be a {' or '.join(suffixes)} file in a folder that exists")
    if path.exists():
        raise UserError(f"{path} exists: delete it, or give --{flag} another name")
    return path


def folder(flag: str, value: str) -> Path:
    """A folder that exists or can be made, and can be written in."""
    path = Path(value).expanduser()
    nearest = next(each for each in (path, *path.parents) if os.path.lexists(each))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise UserError(f"--{flag} cannot be used: {nearest} is no folder that you may write in")
    return path


def add_switch(values: flags.FlagValues, name: str, text: str) -> None:
    flags.DEFINE_bool(name, False, text, values, module_name=HEADING)


def add_count(values: flags.FlagValues, name: str, least: int, text: str) -> None:
    """Its default is the least that it may be."""
    flags.DEFINE_integer(name, least, text, least, flag_values=values, module_name=HEADING)
