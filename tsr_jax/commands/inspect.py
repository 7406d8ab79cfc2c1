"""usage: tsr inspect --data=NAME|PATH [--classes=LABELS] [--sheet=FILE.png]

Reads every image of a data set, and gives its layout, the counts of its splits and classes, its
sizes, duplicates, leaks between splits and unreadable files. --format=json names all such files,
and --format=csv gives the table of classes.
"""

from collections.abc import Sequence
from typing import Any

from absl import flags

from tsr_jax import files
from tsr_jax.commands import console, options
from tsr_jax.errors import UserError

LISTED_AT_MOST = 20


def define_flags() -> flags.FlagValues:
    return options.define(
        "data",
        classes="As config.data.classes: the labels to use, or TT100K's 45 as standard.",
        sheet="A new .png or .jpg file in which to draw examples of each class.",
    )


def _print_report(report: dict[str, Any]) -> None:
    def brief(value: Any) -> Any:
        if isinstance(value, dict):
            return ", ".join(f"{name.replace('_', ' ')} {each}" for name, each in value.items())
        return len(value) if isinstance(value, list) else value

    console.print_record({name: brief(value) for name, value in report.items()}, "table")
    print()
    console.print_rows(report["classes"], "table")
    conflicts = [f"one image with different labels: {', '.join(s)}" for s in report["conflicts"]]
    for problems in (conflicts, report["unreadable"]):
        if problems:
            print()
            console.print_lines(problems[:LISTED_AT_MOST])
        if more := len(problems[LISTED_AT_MOST:]):
            print(f"and {more} more, which --format=json lists")


def run(arguments: Sequence[str]) -> int:
    values = define_flags()
    options.parse(values, arguments)
    if not values.data:
        raise UserError("inspect needs --data=NAME|PATH")
    sheet = values.sheet and options.new_file("sheet", values.sheet, ".png", ".jpg")

    from tsr_jax.data import contact_sheet, inspection, sources

    dataset = sources.open_dataset(values.data, console.progress)
    config = sources.Config(classes=values.classes or "")
    report, parts = inspection.inspect(dataset, config, console.progress)
    if sheet:
        picture = contact_sheet.draw(dataset, (s for part in parts.values() for s in part.samples))
        with files.atomic(sheet) as partial:
            picture.save(partial, "PNG" if sheet.suffix.lower() == ".png" else "JPEG")
    if values.format == "table":
        _print_report(report)
    elif values.format == "csv":
        console.print_rows(report["classes"], "csv")
    else:
        console.print_record(report, "json")
    return 0
