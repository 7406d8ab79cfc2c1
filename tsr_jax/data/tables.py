"""Reads annotation files, as spreadsheets and editors save them."""

import csv
import io
import itertools
import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from tsr_jax.data.images import is_image
from tsr_jax.errors import UserError

SEPARATORS = ";,\t|"
# Room for a title above the header.
HEADER_WITHIN = 20

# For each column, the headings that it may have, in lower case and with only letters and digits.
Columns = Mapping[str, Sequence[str]]


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text: save it as UTF-8") from error
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from error


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path))
    except (json.JSONDecodeError, RecursionError) as error:
        raise UserError(f"{path} is not valid JSON: {error}") from error


def number(text: Any, where: object) -> float:
    try:
        if math.isfinite(value := float(text)):
            return value
    except (TypeError, ValueError):
        pass
    raise UserError(f"{where}: {text!r} is not a number")


def _rows(path: Path, text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    """The rows that are not blank, with their line numbers."""
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            if any(cells):
                yield reader.line_num, cells
    except csv.Error as error:
        raise UserError(f"{path}, line {reader.line_num}: {error}") from error


def _first_cells(path: Path) -> list[list[str]]:
    """Roughly the first rows of a file, which may be of any kind."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        lines = file.read(8192).replace("\0", "").splitlines()
    return [re.split(f"[{SEPARATORS}]", line) for line in lines[:HEADER_WITHIN]]


def lists_images(path: Path) -> bool:
    return any(is_image(cells[0].strip('\ufffd" ')) for cells in _first_cells(path))


def read_rows(path: Path, width: int) -> list[tuple[str, list[str]]]:
    """The rows from the first that starts with an image, each after its place for messages."""
    text = read_text(path)
    every = _rows(path, text, max(SEPARATORS, key=text.count))
    listed = itertools.dropwhile(lambda row: not is_image(row[1][0]), every)
    rows = [(f"{path}, line {line}", cells) for line, cells in listed]
    for where, cells in rows:
        if len(cells) < width or not all(cells[:width]) or not is_image(cells[0]):
            raise UserError(f"{where}: expected an image's name and {width - 1} values")
    if not rows:
        raise UserError(f"{path} lists no image")
    return rows


def _heading(cell: str) -> str:
    return re.sub(r"[\W_]", "", cell).lower()


def _positions(cells: Sequence[str], columns: Columns) -> dict[str, int]:
    header = list(map(_heading, cells))
    found = {name: [h for h in headings if h in header] for name, headings in columns.items()}
    return {name: header.index(headings[0]) for name, headings in found.items() if headings}


def has_columns(path: Path, columns: Columns) -> bool:
    return any(len(_positions(row, columns)) == len(columns) for row in _first_cells(path))


def read_columns(
    path: Path, required: Columns, optional: Columns | None = None
) -> list[tuple[int, dict[str, str]]]:
    """Each row's line number, and its cells by column. No required cell is empty."""
    text = read_text(path)
    for separator in SEPARATORS:
        rows = _rows(path, text, separator)
        for _, header in itertools.islice(rows, HEADER_WITHIN):
            positions = _positions(header, {**required, **(optional or {})})
            if required.keys() <= positions.keys():
                for position in positions.values():
                    if list(map(_heading, header)).count(_heading(header[position])) > 1:
                        raise UserError(f"{path} has two columns named {header[position]!r}")
                return [
                    (line, _record(path, line, cells, len(header), positions, required))
                    for line, cells in rows
                    if cells != header
                ]
    raise UserError(f"{path} needs a header with the columns {' and '.join(required)}")


def _record(
    path: Path,
    line: int,
    cells: list[str],
    width: int,
    positions: dict[str, int],
    required: Columns,
) -> dict[str, str]:
    if any(cells[width:]):
        raise UserError(
            f"{path}, line {line}: more cells than headings; quote text with separators"
        )
    cells += [""] * (width - len(cells))
    record = {name: cells[position] for name, position in positions.items()}
    for name in required:
        if not record[name]:
            raise UserError(f"{path}, line {line}: the {name} is missing")
    return record
