"""Turns scores into probabilities that match held-out data.

Targets are softened as in Platt scaling, so that data without a mistake still has a finite answer.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Calibration(NamedTuple):
    temperature: float = 1.0
    accept_above: float = 0.0  # On the best class's score.
    pair_scale: float = 1.0
    pair_bias: float = 0.0
    enrolled_above: Sequence[float] = ()  # In place of `accept_above`, for the last classes.

    def needed(self, num_classes: int) -> np.ndarray:
        """The score from which each class is accepted."""
        trained = [self.accept_above] * (num_classes - len(self.enrolled_above))
        return np.array([*trained, *self.enrolled_above])


# SciPy is imported only to fit, as it would add a fifth to the time of a single prediction.


def log_softmax(logits: np.ndarray) -> np.ndarray:
    logs: np.ndarray = logits - np.logaddexp.reduce(logits, -1, keepdims=True)
    return logs


def sigmoid(logits: np.ndarray) -> np.ndarray:
    probabilities: np.ndarray = np.exp(-np.logaddexp(0, -logits))
    return probabilities


def fit_temperature(scores: np.ndarray, labels: np.ndarray) -> float:
    """The divisor of the scores with the least softmax cross-entropy."""
    from scipy import optimize

    doubt = 1 / (len(labels) + 2)
    scores = scores.astype(np.float64)

    def cross_entropy(log_temperature: float) -> float:
        logs = log_softmax(scores / np.exp(log_temperature))
        return float(
            -(1 - doubt) * logs[np.arange(len(labels)), labels].mean() - doubt * logs.mean()
        )

    return float(np.exp(optimize.minimize_scalar(cross_entropy, bounds=(-12, 12)).x))


def fit_acceptance(scores: np.ndarray, rejected_share: float) -> float:
    return float(np.quantile(scores.max(1), rejected_share))


def fit_line(yes: np.ndarray, no: np.ndarray, balanced: bool = True) -> tuple[float, float]:
    """The scale and bias that make logits of scores. If `balanced`, yes is as likely as no."""

    from scipy import optimize

    def cross_entropy(line: np.ndarray) -> float:
        total = 0.0
        for sign, logits in ((1, yes), (-1, no)):
            margin, doubt = sign * (line[0] * logits.astype(float) + line[1]), 1 / (len(logits) + 2)
            weight = 1.0 if balanced else len(logits) / (len(yes) + len(no))
            total += weight * (np.logaddexp(0, -margin) + doubt * margin).mean()
        return total

    scale, bias = optimize.minimize(cross_entropy, [1.0, 0.0]).x
    return float(scale), float(bias)
