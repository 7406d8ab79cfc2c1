"""How labels are spelt, sorted and matched."""

import functools
import re
import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np

from tsr_jax.data.dataset import SignClass


@functools.lru_cache(maxsize=4096)
def canonical(text: str) -> str:
    """Whole numbers lose their padding, and accents are composed, which macOS undoes."""
    text = unicodedata.normalize("NFC", text.strip())
    number = re.fullmatch(r"([0-9]+)(?:\.0+)?", text)
    return (number[1].lstrip("0") or "0") if number else text


def in_counting_order(labels: Iterable[str]) -> list[str]:
    """Puts 2 before 10, and pl5 before pl40."""

    def key(label: str) -> tuple[list[str | int], str]:
        parts = re.split(r"([0-9]{1,18})", label.casefold())
        return [int(part) if i % 2 else part for i, part in enumerate(parts)], label

    return sorted(set(labels), key=key)


def loosely(text: str) -> str:
    return re.sub(r"[\s_-]+", " ", text).casefold()


def match(given: Sequence[SignClass], known: Sequence[SignClass]) -> np.ndarray:
    """Each given class's index among the known ones, by label or else by name, or -1."""
    by_label = {sign.label: index for index, sign in enumerate(known)}
    names = [loosely(sign.name) for sign in known]

    def index_of(label: str) -> int:
        if label in by_label:
            return by_label[label]
        return names.index(loosely(label)) if names.count(loosely(label)) == 1 else -1

    return np.array([index_of(sign.label) for sign in given], np.int32)
