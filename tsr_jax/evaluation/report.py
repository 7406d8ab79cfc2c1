"""Self-contained HTML pages: one for a run, and one that compares runs."""

import base64
import io
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from tsr_jax.evaluation import charts, tables

COMPARISON = "Runs compared"


def _address(picture: Figure | np.ndarray) -> str:
    file = io.BytesIO()
    if isinstance(picture, Figure):
        kind = "svg+xml"
        picture.savefig(file, format="svg", dpi=110, metadata={"Date": None, "Creator": None})
    else:
        kind = "png"
        Image.fromarray(picture).save(file, "PNG")
    return f"data:image/{kind};base64," + base64.b64encode(file.getvalue()).decode()


def _page(template: str, **values: Any) -> str:
    templates = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)
    templates.filters["address"] = _address
    # Users' names stay text, which the browser draws: it has the letters that our font lacks.
    with (
        matplotlib.rc_context({"text.parse_math": False, "svg.fonttype": "none"}),
        warnings.catch_warnings(action="ignore"),
    ):
        return templates.get_template(template).render(charts=charts, tables=tables, **values)


def render(
    title: str, evaluation: dict[str, Any], history: Sequence[dict[str, float]], **exhibits: Any
) -> str:
    return _page("report.html", title=title, evaluation=evaluation, history=history, **exhibits)


def render_comparison(rows: Sequence[Mapping[str, Any]], device: str) -> str:
    return _page("comparison.html", title=COMPARISON, rows=rows, device=device)


def is_comparison(page: Path) -> bool:
    with page.open("rb") as file:
        return f"<title>{COMPARISON}</title>".encode() in file.read(500)
