"""Writes the docs' tables from benchmarks/results. A test holds the two equal.

python benchmarks/doc_tables.py

A table follows a line `<!-- table: NAME -->`.
"""

import json
import re
from pathlib import Path

import common
import comparison_tables
from comparison_tables import Table

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
MARKED = re.compile(r"(<!-- table: (\w+) -->\n)(?:\|.*\n)*")


def _rows(name: str) -> list[dict]:
    return json.loads((common.RESULTS / f"{name}.json").read_bytes())["rows"]


def _two_figures(number: float) -> str:
    return f"{number:,.0f}" if number >= 9.95 else f"{number:#.2g}"


def commands() -> Table:
    return [
        {
            "`tsr`": f"`{row['command']}`",
            "Cold (s)": _two_figures(row["cold"]),
            "Warm (s)": _two_figures(row["warm"]),
            "Peak (MB)": f"{row['peak_mb']:,}",
        }
        for row in _rows("sweep_commands")
    ]


def functions() -> Table:
    timings: dict[str, list[dict]] = {}
    for row in _rows("sweep_python"):
        timings.setdefault(row["function"], []).append(row)
    return [
        {
            "Function": name,
            "Items": "; ".join(f"{row['count']:,}" for row in rows),
            "First call (s)": "; ".join(_two_figures(row["first"]) for row in rows),
            "Later calls (ms)": "; ".join(_two_figures(1e3 * row["later"]) for row in rows),
        }
        for name, rows in timings.items()
    ]


TABLES = comparison_tables.TABLES | {"commands": commands, "functions": functions}


def markdown(table: Table) -> str:
    header = list(dict.fromkeys(column for row in table for column in row))
    lines = [header, ["---"] * len(header), *([row.get(c, "") for c in header] for row in table)]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines) if table else ""


def filled(text: str) -> str:
    return MARKED.sub(lambda found: found[1] + markdown(TABLES[found[2]]()), text)


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(filled(page.read_text("utf-8")), "utf-8")
