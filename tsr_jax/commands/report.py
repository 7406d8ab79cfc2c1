"""usage: tsr report RUN|FOLDER ... [--output=FILE.html] [--format=latex] [--nospeed]

Compares finished runs, or all those in a folder. Runs that differ only in their seed make one
row, with means and standard deviations. One model of each row is timed here and now.
The page of --output also plots accuracy against speed. Each run has its own report.html.
"""

from collections.abc import Sequence
from pathlib import Path

from absl import flags

from tsr_jax import files
from tsr_jax.commands import console, options
from tsr_jax.errors import UserError


def define_flags() -> flags.FlagValues:
    values = options.define(
        forms=("latex",), output="A page to write. It may replace an earlier one."
    )
    flags.DEFINE_bool("speed", True, "Times the models.", values, module_name=options.HEADING)
    return values


def run(arguments: Sequence[str]) -> int:
    values = define_flags()
    targets = options.parse(values, arguments, files=True)
    if not targets:
        raise UserError("report needs at least one run folder, or a folder of them")

    from tsr_jax import comparing, hardware
    from tsr_jax.evaluation import report, tables

    page = values.output and Path(values.output).expanduser()
    if page and not (page.is_file() and report.is_comparison(page)):
        options.new_file("output", values.output, ".html")
    runs = comparing.find(targets)
    console.announce_devices()
    rows = comparing.compare(runs, values.speed)
    if page:
        files.write_text(page, report.render_comparison(rows, hardware.describe()))
    if values.format == "latex":
        console.print_lines(tables.latex(rows))
    elif values.format == "table":
        console.print_table(tables.cells(rows))
    else:
        console.print_rows(rows, values.format)
    return 0
