"""usage: tsr enroll [--model=DIR] --data=PATH --output=DIR [--replace]

Teaches a model new classes from a few images of each, in seconds, and writes it as a new model.
The data is any that train takes, such as a folder for each class. Its test split is left alone.
The old classes are kept, and a name that clashes with one of them is an error.
"""

from collections.abc import Sequence

from absl import flags

import tsr_jax
from tsr_jax.commands import console, options
from tsr_jax.errors import UserError


def define_flags() -> flags.FlagValues:
    values = options.define("model", "data", output="A new folder for the new model.")
    options.add_switch(values, "replace", "Keeps only the new classes.")
    options.add_count(values, "per_class", 0, "If not 0, uses only so many images of a class.")
    return values


def run(arguments: Sequence[str]) -> int:
    values = define_flags()
    options.parse(values, arguments)
    if not values.data or not values.output:
        raise UserError("enroll needs --data=PATH and --output=DIR")
    output = options.folder("output", values.output).resolve()
    if output.exists() and any(output.iterdir()):
        raise UserError(f"{values.output} exists: delete it, or give --output another name")

    from tsr_jax import enrolling, model_folder
    from tsr_jax.data import sources

    console.announce_devices()
    old = tsr_jax.load(values.model)
    dataset = sources.open_dataset(values.data, console.progress)
    new = enrolling.enroll(old, dataset, values.replace, values.per_class, console.progress)
    model_folder.save(new, output)
    classes = list(zip(new.classes, new.heads["embedding"].counts.tolist(), strict=True))
    added = classes if values.replace else classes[len(old.classes) :]
    console.print_rows(
        [{"label": s.label, "name": s.name, "images": n} for s, n in added], values.format
    )
    return 0
