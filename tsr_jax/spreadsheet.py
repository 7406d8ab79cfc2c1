"""CSV in which text stays text."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TextIO

EDGES = ("left", "top", "right", "bottom")


def _cell(value: Any) -> Any:
    is_formula = isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{value}" if is_formula else value


def columns(row: Mapping[str, Any]) -> dict[str, Any]:
    """A box takes four."""
    flat: dict[str, Any] = {}
    for name, value in row.items():
        flat |= dict(zip(EDGES, value, strict=True)) if name == "box" else {name: value}
    return flat


class Table:
    """Text that a spreadsheet would run as a formula gets an apostrophe before it."""

    def __init__(self, stream: TextIO, header: Sequence[str] = ()) -> None:
        """Without a header, the first row's names are taken."""
        self._writer, self._header = csv.writer(stream), header
        self._writer.writerows([header] * bool(header))

    def add(self, rows: Iterable[Mapping[str, Any]]) -> None:
        for row in map(columns, rows):
            if not self._header:
                self._header = list(row)
                self._writer.writerow(row)
            self._writer.writerow(_cell(row[name]) for name in self._header)


def to_csv(rows: Iterable[Mapping[str, Any]]) -> str:
    text = io.StringIO()
    Table(text).add(rows)
    return text.getvalue()
