"""usage: tsr predict [--model=DIR] FILE|FOLDER ...

Names the sign in each image, which should be cropped to it with about a tenth of background on
each side. Folders are searched at any depth.
A file that cannot be read is named, the rest are answered, and the exit status is 2.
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
    targets = options.parse(values, arguments, files=True)
    if not targets:
        raise UserError("predict needs at least one image file or folder")

    from tsr_jax.data import images

    paths = list(images.find(targets))
    console.announce_devices()
    rows = tsr_jax.load(values.model).predictions(paths, console.print_error, use_processes=True)
    shown = console.progress(rows, total=len(paths), desc="predicting", unit="image")
    return 0 if console.print_rows(shown, values.format) == len(paths) else UserError.status
