"""usage: tsr export [--model=DIR] --output=FILE.onnx [--detector]

Writes a recogniser as one ONNX file, with its resizing, normalisation and class names inside.
With --detector, it writes the learned detector that goes before it. It needs the onnx extra.
"""

from collections.abc import Sequence

from absl import flags

import tsr_jax
from tsr_jax import files
from tsr_jax.commands import console, options
from tsr_jax.errors import TsrError, UserError


def define_flags() -> flags.FlagValues:
    values = options.define("model", output="A new .onnx file.")
    options.add_switch(values, "detector", "Exports the detector, and not the recogniser.")
    return values


def run(arguments: Sequence[str]) -> int:
    values = define_flags()
    options.parse(values, arguments)
    if not values.output:
        raise UserError("export needs --output=FILE.onnx")
    output = options.new_file("output", values.output, ".onnx")
    model = (tsr_jax.load_detector if values.detector else tsr_jax.load)(values.model)
    try:
        from tsr_jax import export
    except ModuleNotFoundError as error:
        raise TsrError(
            f"export needs {error.name}: run pip install -e '.[onnx]' in the project's folder"
        ) from error

    exported = export.to_onnx(model)
    with files.atomic(output) as partial:
        partial.write_bytes(exported.SerializeToString())
    outputs = ", ".join(each.name for each in exported.graph.output)
    console.print_record(
        {"output": str(output), "bytes": output.stat().st_size, "outputs": outputs}, values.format
    )
    return 0
