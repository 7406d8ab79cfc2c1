"""The plots of the reports."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter, StrMethodFormatter

from tsr_jax.data.labels import in_counting_order

CURVES = {
    "Loss": ("loss",),
    "Accuracy": ("accuracy", "top1", "ap50", "recall"),
    "Weights": ("mean_weight",),
}
NOT_IN_XML = re.compile("[\x00-\x1f\ud800-\udfff\ufffe\uffff]")


def _label(name: str) -> str:
    return NOT_IN_XML.sub("\N{REPLACEMENT CHARACTER}", name)


def curves(history: Sequence[dict[str, float]]) -> Figure:
    figure = Figure(figsize=(10.4, 3.6), layout="constrained")
    names = sorted({name for row in history for name in row if "lookalike" not in name})
    panels = [item for item in CURVES.items() if any(name.endswith(item[1]) for name in names)]
    row = figure.subplots(1, len(panels), squeeze=False)[0]
    for axes, (title, endings) in zip(row, panels, strict=True):
        for name in (name for name in names if name.endswith(endings) and "negative" not in name):
            steps, values = zip(*((r["step"], r[name]) for r in history if name in r), strict=True)
            axes.plot(steps, values, "o--" if name.startswith("validation") else "-", label=name)
            axes.legend(fontsize="small")
        axes.set(title=title, xlabel="step")
    return figure


def confusion_matrix(evaluation: dict[str, Any]) -> Figure:
    """Each row sums to 1. The colours follow the square root, so that rare mistakes show."""
    cells = [(r["label"], r["label"], r["count"] * r["top1"]) for r in evaluation["by_class"]]
    cells += [(r["label"], r["predicted"], r["count"]) for r in evaluation["confusions"]]
    labels = in_counting_order(label for cell in cells for label in cell[:2])
    index = {label: position for position, label in enumerate(labels)}
    matrix = np.zeros((len(labels), len(labels)))
    for true, predicted, count in cells:
        matrix[index[true], index[predicted]] = count
    figure = Figure(figsize=(7.4, 6.8), layout="constrained")
    axes = figure.subplots()
    shares = matrix / np.maximum(matrix.sum(1, keepdims=True), 1)
    figure.colorbar(axes.imshow(shares, cmap="Blues", norm=PowerNorm(0.5, 0, 1)), shrink=0.6)
    shown = range(0, len(labels), len(labels) // 70 + 1)
    texts = [_label(labels[position][:20]) for position in shown]
    axes.set_xticks(shown, texts, rotation=90, fontsize=7)
    axes.set_yticks(shown, texts, fontsize=7)
    axes.set(xlabel="predicted", ylabel="true")
    return figure


def reliability(bins: Sequence[Mapping[str, float]]) -> Figure:
    figure = Figure(figsize=(5, 3.8), layout="constrained")
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], ":", color="grey")
    axes.plot(*([row[name] for row in bins] for name in ("confidence", "top1")), "o-")
    for row in bins:
        point = (row["confidence"], row["top1"])
        axes.annotate(
            f"{row['count']:,}", point, (-3, 6), textcoords="offset points", ha="right", size=8
        )
    axes.set(xlabel="confidence", ylabel="share that is right", ylim=(-0.05, 1.1))
    return figure


def features(names: Sequence[str], vectors: Mapping[str, np.ndarray]) -> Figure:
    """`names` has each row's class, and those of a class are together. Rows are unit vectors."""
    figure = Figure(figsize=(10.4, 6.2), layout="constrained")
    above, below = figure.subplots(2, len(vectors), sharey=True)
    for top, bottom, (title, rows) in zip(above, below, vectors.items(), strict=True):
        reach = np.quantile(np.abs(rows), 0.99)
        top.imshow(rows, "RdBu_r", vmin=-reach, vmax=reach, aspect="auto", interpolation="nearest")
        cosines = bottom.imshow(rows @ rows.T, "RdBu_r", vmin=-1, vmax=1, aspect="auto")
        top.set(title=title, xlabel="feature")
        bottom.set(xticks=[], xlabel="image")
    figure.colorbar(cosines, ax=below, label="cosine")
    classes = dict.fromkeys(names)
    middles = [np.flatnonzero(np.array(names) == name).mean() for name in classes]
    for axes in (above[0], below[0]):
        axes.set_yticks(middles, [_label(name[:28]) for name in classes], fontsize=8)
    return figure


def accuracy_against_speed(title: str, rows: Sequence[Mapping[str, Any]]) -> Figure:
    figure = Figure(figsize=(9, max(4, 0.25 * len(rows))), layout="constrained")
    axes = figure.subplots()
    for index, row in enumerate(rows):
        point, marker = (row["images_a_second"], row["top1"]), "osD^v"[index // 10 % 5]
        label = _label(f" {row['run'][-45:]}")
        axes.errorbar(*point, row["top1_std"], fmt=marker, capsize=3, label=label)
    speeds = [row["images_a_second"] for row in rows]
    decades = 10 ** np.floor(np.log10(min(speeds))), 10 ** np.ceil(np.log10(max(speeds) * 1.01))
    axes.set(xscale="log", xlim=decades, xlabel="images a second", ylabel="top-1")
    axes.set_title(_label(title))
    lowest, highest = axes.get_ylim()
    axes.set_ylim(lowest, min(highest, 1 + 0.05 * (1 - lowest)))  # No tick is above 100%.
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,g}"))
    axes.tick_params(which="minor", labelbottom=False)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(alpha=0.3)
    figure.legend(loc="outside right upper", fontsize="small")
    return figure
