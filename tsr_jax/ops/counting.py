"""Counting on the host."""

import numpy as np


def ranks(values: np.ndarray) -> np.ndarray:
    """For each value, how many equal ones come before it.

    >>> ranks(np.array([7, 3, 7, 7])).tolist()
    [0, 0, 1, 2]
    """
    order = np.argsort(values, kind="stable")
    result = np.empty(len(values), int)
    result[order] = np.arange(len(values)) - np.searchsorted(values[order], values[order])
    return result
