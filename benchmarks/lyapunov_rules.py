"""Lyapunov's rule beside LMS, RLS and least squares: by the paper's protocol, and on all of GTSRB.

python benchmarks/lyapunov_rules.py PATH/TO/gtsrb [PATH/TO/OTHER/SET ...]

It also draws docs/lyapunov_curves.png.
"""

import dataclasses
import sys
from pathlib import Path

import common
import jax
import numpy as np
from matplotlib.figure import Figure
from tsr_jax.configs import lyapunov_rbf

from tsr_jax.data import loading, preprocess, sources, splits
from tsr_jax.encoders import plain
from tsr_jax.heads import lyapunov_mlp, rbf
from tsr_jax.ops import learning_curves

SEEDS, TRAIN, TEST = range(3), 5, 2
PAPER, DEFAULT = lyapunov_rbf.get_config("paper"), lyapunov_rbf.get_config()
AS_PRINTED = dataclasses.replace(PAPER.head, epochs=300)
RULES = {
    "Lyapunov": AS_PRINTED,
    "LMS": dataclasses.replace(AS_PRINTED, rule="lms"),
    "RLS": dataclasses.replace(AS_PRINTED, rule="rls", epochs=30),
    "RLS, forgetting 0.1": dataclasses.replace(AS_PRINTED, rule="rls", forgetting=0.1, epochs=2),
    "Lyapunov, once an epoch": dataclasses.replace(PAPER.head, update="epoch"),
    "LMS, once an epoch": dataclasses.replace(PAPER.head, update="epoch", rule="lms"),
    "Lyapunov, default cures": dataclasses.replace(
        AS_PRINTED, centred=True, final_gain=DEFAULT.head.final_gain
    ),
    "Lyapunov, 100 units": dataclasses.replace(AS_PRINTED, centres=100),
    "multilayer, 100 units": lyapunov_mlp.Config(epochs=30),
}
ON_ALL_OF_GTSRB = {
    "default": {},
    "least squares": {"rule": "least_squares"},
    "as printed": {"centred": False, "final_gain": 1.0},
    "LMS, default cures": {"rule": "lms"},
}


def encoded(config, source: str) -> list[tuple]:
    """Features, labels and groups of the training and the test split."""
    settings = config.preprocess
    data = loading.load(sources.open_dataset(source), config.data, settings.size, settings.margin)
    train, test = (
        preprocess.normalize(settings, part.images[:]) for part in (data.train, data.test)
    )
    variables = plain.fit(config.encoder, train[:: len(train) // 10_000 + 1])
    return [
        (
            np.asarray(plain.Encoder(config.encoder).apply(variables, x)["embedding"]),
            part.labels,
            part.groups,
        )
        for x, part in ((train, data.train), (test, data.test))
    ]


def curves_of(config, seed: int, train: tuple, test: tuple) -> np.ndarray:
    """The test images only draw the curve: nothing is chosen by them."""
    head = rbf if isinstance(config, rbf.Config) else lyapunov_mlp
    classes = int(max(train[1].max(), test[1].max())) + 1
    return np.asarray(head.fit(config, jax.random.key(seed), *train[:2], classes, test[:2]).curves)


def few(part: tuple, count: int, seed: int, classes: np.ndarray) -> tuple:
    rows = splits.at_most_per_class(part[1], count, seed, part[2])
    return tuple(array[rows[np.isin(part[1][rows], classes)]] for array in part)


def papers_protocol(source: str) -> tuple[list[dict], dict[str, np.ndarray]]:
    train, test = encoded(PAPER, source)
    sizes = (np.bincount(part[1], minlength=1000) for part in (train, test))
    classes = np.flatnonzero((next(sizes) >= TRAIN) & (next(sizes) >= TEST))
    rows, means = [], {}
    for name, config in RULES.items():
        parts = ((few(train, TRAIN, s, classes), few(test, TEST, s, classes)) for s in SEEDS)
        curves = np.stack(
            [curves_of(config, s, *pair) for s, pair in zip(SEEDS, parts, strict=True)]
        )
        means[name], final = curves.mean(0), curves[:, -1, 3]
        row = {
            "data": Path(source).name,
            "classes": len(classes),
            "rule": name,
            "epochs": config.epochs,
        }
        if np.isfinite(curves).all():
            reached = np.flatnonzero(
                means[name][:, 1] <= 0.4
            )  # The error at which the paper stops.
            row |= {
                "top1": round(float(final.mean()), 4),
                "deviation": round(float(final.std(ddof=1)), 4),
            }
            row["epochs_to_error_0.4"] = int(reached[0]) + 1 if len(reached) else None
        else:
            row["overflowed"] = True
        rows.append(row)
        print(row, flush=True)
    return rows, means


def draw(panels: dict[str, dict[str, np.ndarray]]) -> None:
    figure = Figure(figsize=(13, 6.5), layout="constrained")
    titles = ("Mean weight", "Squared error", "Training accuracy", "Test accuracy")
    assert len(titles) == len(learning_curves.NAMES)
    for part, (heading, rules) in zip(figure.subfigures(len(panels)), panels.items(), strict=True):
        part.suptitle(heading)
        for column, axes in enumerate(part.subplots(1, len(titles))):
            for name, curves in rules.items():
                if np.isfinite(curves).all():
                    style = "-" if len(curves) > 1 else "o"
                    axes.semilogx(np.arange(len(curves)) + 1, curves[:, column], style, label=name)
            axes.set(title=titles[column], xlabel="epoch")
        part.legend(*axes.get_legend_handles_labels(), loc="outside right center", fontsize="small")
    figure.savefig(Path(__file__).parents[1] / "docs/lyapunov_curves.png", dpi=80)


def main(gtsrb: str, *others: str) -> None:
    rows, synthetic = papers_protocol("builtin")
    for source in (gtsrb, *others):
        rows += papers_protocol(source)[0]
    train, test = encoded(DEFAULT, gtsrb)
    whole = {}
    for name, changes in ON_ALL_OF_GTSRB.items():
        whole[name] = curves_of(dataclasses.replace(DEFAULT.head, **changes), 0, train, test)
        _, error, _, top1 = whole[name][-1].round(4).tolist()
        rows.append(
            {"data": "all of gtsrb", "rule": name, "error": round(error, 4), "top1": round(top1, 4)}
        )
        print(rows[-1], flush=True)
    draw({"100 synthetic classes, 5 images each, pixels": synthetic, "All of GTSRB, HOG": whole})
    common.save("lyapunov_rules", rows, ("jax",))


if __name__ == "__main__":
    main(*sys.argv[1:])
