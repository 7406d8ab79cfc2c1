"""Finding things in a data set's folders, however they were named and copied."""

import os
import re
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path

from tsr_jax.data import images

SPLIT_NAMES = {
    **dict.fromkeys(("train", "training", "trainval"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}


def split_in(name: str) -> str | None:
    """The split that a name such as `Training`, `instances_val2017` or `TSRD-Test` stands for."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)
    found = {SPLIT_NAMES[word.lower()] for word in words if word.lower() in SPLIT_NAMES}
    return found.pop() if len(found) == 1 else None


def split_below(root: Path, path: Path) -> str | None:
    """The split that the folders between a root and a file name.

    The outermost counts, because tools call whatever they export "train".
    """
    return next(filter(None, map(split_in, Path(os.path.relpath(path, root)).parts[:-1])), None)


def subfolders(folder: Path) -> list[Path]:
    return sorted(Path(entry.path) for entry in images.entries(folder) if entry.is_dir())


def files_in(folder: Path, *suffixes: str) -> list[Path]:
    found = (entry for entry in images.entries(folder) if entry.name.lower().endswith(suffixes))
    return sorted(Path(entry.path) for entry in found if not entry.is_dir())


def images_in(folder: Path) -> list[str]:
    """The images in the folder itself."""
    found = (entry for entry in images.entries(folder) if images.is_image(entry.name))
    return sorted(entry.path for entry in found if not entry.is_dir())


def stem(path: str) -> str:
    name = path.rpartition(os.sep)[2]
    return name.rpartition(".")[0] or name


def group_of(name: str, label: str = "") -> str:
    """An image is a group of its own, unless its name tells of others that show the same sign.

    Roboflow marks its augmented copies, and copies of GTSRB and BelgiumTSC keep TRACK_FRAME.
    """
    name = re.sub(r"_(\w{3,4})\.rf\.\w+\.\w+$", r".\1", name)
    frame = label and re.fullmatch(r"(?:\d{5}_)?(\d{5})_\d{5}", stem(name))
    return f"{label}/{frame[1]}" if frame else name.replace(os.sep, "/")


class Locator:
    """Finds the image that an annotation names, even if it was converted or renamed in copying."""

    def __init__(self, folder: Path) -> None:
        self._folder = str(folder)
        self._listings: dict[str, tuple[dict[str, str], dict[str, list[str]]]] = {}

    @classmethod
    def among(cls, folders: Iterable[Path], names: Sequence[str]) -> "Locator":
        """For the first of the folders that has the most of the images named."""
        probes = names[:: len(names) // 20 + 1]
        locators = [cls(folder) for folder in folders]
        best, most = locators[0], 0
        for each in locators:
            found = sum(os.path.isfile(each(name)) for name in probes)
            best, most = (each, found) if found > most else (best, most)
            if most == len(probes):
                break
        return best

    @classmethod
    def near(cls, folder: Path, names: Sequence[str], split: str | None) -> "Locator":
        """For annotations in `folder`, whose images are there, below it or beside it."""
        roots = [folder]
        for above in folder.parents[:2]:
            if folder.relative_to(above).parts[0].lower().startswith(("annotation", "label")):
                roots.append(above)
        bases = [b for root in roots for b in (root, root / "images", root / "data") if b.is_dir()]
        inner = [each for base in bases for each in subfolders(base)]
        # The split's own folders come first, as splits often number their files alike.
        own = [each for each in inner if split and split_in(each.name) == split]
        plain = [each for each in inner if not split_in(each.name)]
        return cls.among([*own, *(each / "images" for each in own), *bases, *plain], names)

    def __call__(self, name: str) -> str:
        """The path of an image, or if there is none, the path that it should have."""
        inner, slash, file = name.replace("\\", "/").rpartition("/")
        inner += slash
        if inner not in self._listings:
            self._listings[inner] = self._list(inner)
        by_name, by_stem = self._listings[inner]
        if file in by_name:
            return by_name[file]
        if not by_stem:
            for other, path in by_name.items():
                if images.is_image(other):
                    by_stem.setdefault(_loose_stem(other), []).append(path)
        alike = by_stem.get(_loose_stem(file), [])
        return alike[0] if len(alike) == 1 else os.path.join(self._folder, inner, file)

    def _list(self, inner: str) -> tuple[dict[str, str], dict[str, list[str]]]:
        for form in (inner, *(unicodedata.normalize(f, inner) for f in ("NFC", "NFD"))):
            folder = os.path.normpath(os.path.join(self._folder, form))
            if os.path.isdir(folder):
                return {entry.name: entry.path for entry in images.entries(folder)}, {}
        return {}, {}


def _loose_stem(name: str) -> str:
    return unicodedata.normalize("NFC", stem(name) if images.is_image(name) else name).casefold()
