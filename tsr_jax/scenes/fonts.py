"""Picks a font that can write a caption. OpenCV's own lacks Greek, Chinese and much else."""

import functools
import os
from typing import Any

import cv2

_face = functools.cache(cv2.FontFace)


def for_text(text: str) -> cv2.FontFace:
    letters = frozenset(ord(letter) for letter in text if not letter.isascii())
    return _face(_file_with_most(letters) if letters else "sans")


@functools.cache
def _file_with_most(letters: frozenset[int]) -> str:
    from matplotlib import font_manager, ft2font  # Slow to import, and plain names need neither.

    def plainness(font: Any) -> tuple[Any, ...]:
        return font.style != "normal", font.weight != 400, "Sans" not in font.name, font.name

    # A last-resort font has a box for every letter.
    fonts = (f for f in font_manager.fontManager.ttflist if "Resort" not in f.name)
    files = dict.fromkeys(font.fname for font in sorted(fonts, key=plainness))

    def coverage(file: str) -> int:
        glyph = ft2font.FT2Font(file).get_char_index
        return sum(glyph(letter) > 0 for letter in letters)

    # Matplotlib's list is a cache, which may name fonts that have since been removed.
    return max(filter(os.path.exists, files), key=coverage)
