"""Figures as people read them: percentages with their spread, in text and in LaTeX."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

SPREAD = "_std"
COUNTED = {"weights_mb": 2, "working_mb": 1, "latency_ms": 1, "images_a_second": 0}  # Decimals.
TITLES = {
    "top1": "Top-1",
    "top1_interval": "Top-1, 95% interval",
    "macro_f1": "Macro F1",
    "f1": "F1",
    "map": "mAP",
    "map50": "mAP50",
    "ap50": "AP50",
    "category_map50": "Category mAP50",
    "cnn_top1": "Top-1 of the CNN branch",
    "mamba_top1": "Top-1 of the Mamba branch",
    "softmax_top1": "Top-1 of the softmax layer",
    "weights_mb": "Weights (MB)",
    "working_mb": "Working memory (MB)",
    "latency_ms": "One image (ms)",
}
_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "±": r"$\pm$"}
_LATEX |= {"[": "{[}", "*": "{*}"}  # After a row's end they would be taken for its options.


def title(field: str) -> str:
    return TITLES.get(field, field.replace("_", " ").capitalize())


def shown(field: str, value: Any) -> str:
    """Fractions are percentages."""
    if isinstance(value, list):
        return " to ".join(shown(field, each) for each in value)
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:,.{COUNTED[field]}f}" if field in COUNTED else f"{100 * value:.2f}%"
    if isinstance(value, int) and field != "seed":
        return f"{value:,}"
    return "" if value is None else str(value)


def cells(rows: Sequence[Mapping[str, Any]]) -> list[list[str]]:
    """A header, and then the rows, with each spread beside its mean."""
    fields = [field for field in rows[0] if not field.endswith(SPREAD)]

    def cell(row: Mapping[str, Any], field: str) -> str:
        spread = row.get(field + SPREAD)
        return shown(field, row[field]) + ("" if spread is None else f" ± {100 * spread:.2f}")

    return [[*map(title, fields)], *([cell(row, field) for field in fields] for row in rows)]


def latex(rows: Sequence[Mapping[str, Any]]) -> list[str]:
    """The lines of a `tabular`, for the booktabs package."""

    def escaped(text: str) -> str:
        return re.sub(r"[\\~^<>|±[*&%$#_{}]", lambda m: _LATEX.get(m[0], f"\\{m[0]}"), text)

    header, *body = (
        " & ".join(escaped(" ".join(c.split())) for c in row) + r" \\" for row in cells(rows)
    )
    sides = "".join(
        "l" if isinstance(v, str) else "r" for k, v in rows[0].items() if not k.endswith(SPREAD)
    )
    top = [rf"\begin{{tabular}}{{{sides}}}", r"\toprule", header, r"\midrule"]
    return [*top, *body, r"\bottomrule", r"\end{tabular}"]
