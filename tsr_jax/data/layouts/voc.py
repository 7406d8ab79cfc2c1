"""Pascal VOC's XML file for each image, in a folder of their own or beside the images."""

import collections
import os
import re
from pathlib import Path
from xml.etree import ElementTree

from tsr_jax.data import labels, tables
from tsr_jax.data.dataset import Dataset, Sample, Scene
from tsr_jax.data.layouts import assemble
from tsr_jax.data.layouts.paths import (
    SPLIT_NAMES,
    Locator,
    files_in,
    group_of,
    images_in,
    split_below,
    subfolders,
)
from tsr_jax.errors import UserError


def _is_voc(file: Path) -> bool:
    return bool(re.search(rb"<annotation[\s>]", file.read_bytes()))


def read(root: Path) -> Dataset | None:
    if root.is_file():
        return None
    inner = subfolders(root)
    homes = [root, *inner, *(each for folder in inner for each in subfolders(folder))]
    found = {home: files for home in homes if (files := files_in(home, ".xml"))}
    found = {home: files for home, files in found.items() if _is_voc(files[0])}
    if not found:
        return None
    beside = sum(len(images_in(home)) for home in found)
    if 2 * (count := sum(map(len, found.values()))) < beside:
        raise UserError(
            f"{root} has VOC annotations for only {count} of {beside} images: move away either "
            "the XML files, to read class folders, or the images that have none"
        )
    splits = collections.defaultdict(list)
    for home, files in found.items():
        outer, listed = split_below(root, files[0]), _listed(home.parent)
        locate = Locator.near(home, [file.stem for file in files], outer)
        for file in files:
            if split := outer or (listed.get(file.stem) if listed else "train"):
                splits[split].append(_scene(root, file, locate))
    return assemble.scenes(root, "VOC", splits)


def _listed(root: Path) -> dict[str, str]:
    folder = root / "ImageSets/Main"
    lists = (
        [f for f in files_in(folder, ".txt") if f.stem.lower() in SPLIT_NAMES]
        if folder.is_dir()
        else []
    )
    # `trainval` holds two of the others, so it comes first and they overrule it.
    return {
        line.strip(): SPLIT_NAMES[file.stem.lower()]
        for file in sorted(lists, key=lambda file: file.stem.lower() != "trainval")
        for line in tables.read_text(file).splitlines()
    }


def _scene(root: Path, file: Path, locate: Locator) -> Scene:
    try:
        tree = ElementTree.parse(file)
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise UserError(f"{file} is not valid XML: {error}") from error
    # Files are often renamed after labelling, so the name inside comes second.
    path = locate(file.stem)
    if not os.path.isfile(path):
        path = locate(tree.findtext("filename", file.stem).strip())
    frame = assemble.stated_size(tree.findtext("size/width"), tree.findtext("size/height"), file)
    group = group_of(path.removeprefix(str(root)))
    signs = []
    for sign in tree.iterfind("object"):
        box = assemble.box(
            (sign.findtext(f"bndbox/{corner}") for corner in assemble.CORNERS), file, frame
        )
        signs.append(Sample(path, labels.canonical(sign.findtext("name", "")), group, box))
    return Scene(path, signs)
