"""usage: tsr compare [--model=DIR] FILE FILE

Gives the probability that two images show the same class of sign.
"""

from collections.abc import Sequence

from absl import flags

import tsr_jax
from tsr_jax.commands import console, options
from tsr_jax.errors import UserError


def define_flags() -> flags.FlagValues:
    return options.define("model")


def run(arguments: Sequence[str]) -> int:
    values = define_flags()
    paths = options.parse(values, arguments, files=True)
    if len(paths) != 2:
        raise UserError(f"compare needs two image files, not {len(paths)}")
    first, second = paths
    console.announce_devices()
    comparison = tsr_jax.load(values.model).compare(first, second)
    console.print_record({"first": first, "second": second, **comparison}, values.format)
    return 0
