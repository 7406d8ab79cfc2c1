"""BelgiumTSC and the Belgian detection set (Timofte, Zimmermann and Van Gool, MVA 2011)."""

import collections
from pathlib import Path

from tsr_jax.data import labels, tables
from tsr_jax.data.dataset import Dataset, Sample, Scene
from tsr_jax.data.layouts import assemble
from tsr_jax.data.layouts.paths import Locator, images_in, stem, subfolders
from tsr_jax.data.splits import joined_groups

# The detection set's id for each BelgiumTSC class.
_DETECTION_IDS = (
    *(2, 3, 4, 7, 8, 9, 10, 12, 13, 15, 17, 18, 22, 26, 27, 28, 29, 34, 35, 31, 36, 39, 42, 43, 48),
    *(50, 55, 56, 57, 58, 59, 61, 65, 72, 75, 76, 78, 79, 80, 81, 82, 84, 85, 86, 37, 87, 90, 94),
    *(95, 96, 97, 111, 112, 118, 149, 150, 151, 155, 163, 181, 32, 41),
)
_LABEL_OF = {str(number): str(label) for label, number in enumerate(_DETECTION_IDS)}


def crops(root: Path) -> Dataset | None:
    """Classes come from the folders: the tables have swapped axes and repeated rows."""
    found = {
        split: folder
        for split, name in (("train", "Training"), ("test", "Testing"))
        for folder in (root / f"BelgiumTSC_{name}" / name, root / name)
        if folder.is_dir()
    }
    if not _is_belgian(list(found.values())):
        found = _renamed(root)
    if not found:
        return None
    splits = {
        split: [
            Sample(path, assemble.numbered_label("belgiumtsc", each.name, each), _pole(stem(path)))
            for each in subfolders(folder)
            for path in images_in(each)
        ]
        for split, folder in found.items()
    }
    return assemble.crops(root, "BelgiumTSC", splits, "belgiumtsc")


def _renamed(root: Path) -> dict[str, Path]:
    """Each archive's Readme says which split it is."""
    readmes = (root / "Readme.txt", *(root / name / "Readme.txt" for name in ("train", "test")))
    texts = {readme.parent: readme.read_bytes() for readme in readmes if readme.is_file()}
    return {
        "test" if b"contains the testing set" in text else "train": folder
        for folder, text in texts.items()
        if b"BelgiumTSC" in text and any(folder.glob("000[0-6][0-9]"))
    }


def _is_belgian(folders: list[Path]) -> bool:
    """Users' own sets have a `Training` folder too, and so has torchvision's GTSRB."""
    readmes = [readme for folder in folders for readme in folder.glob("Readme.txt")]
    if readmes:
        return any(b"BelgiumTSC" in readme.read_bytes() for readme in readmes)
    has_tables = [any(folder.glob("000[0-6][0-9]/GT-000??.csv")) for folder in folders]
    return any(has_tables) and (len(folders) == 2 or (folders[0] / "00061").is_dir())


def _pole(name: str) -> str:
    return f"pole {labels.canonical(name.partition('_')[0])}"


def scenes(root: Path) -> Dataset | None:
    splits = {}
    for split, word in (("train", "training"), ("test", "testing")):
        names = (f"BTSD_{word}_GT.txt", f"BTSD_{word}_GTclear.txt")  # Only the first has poles.
        homes = (root, root / "BelgiumTSD_annotations")
        table = next((h / name for name in names for h in homes if (h / name).is_file()), None)
        if table:
            splits[split] = _scenes(table)
    if not splits:
        return None
    return assemble.scenes(root, "Belgian detection set", splits, "belgiumtsc", name="btsd")


def _scenes(table: Path) -> list[Scene]:
    rows = tables.read_rows(table, 6)
    homes = (table.parent, table.parent.parent)
    locate = Locator.among(homes, [cells[0] for _, cells in rows])
    # A scene joins the poles that it shows, and through them the other scenes of those poles.
    poles = [
        (cells[0], _pole(cells[7])) for _, cells in rows if len(cells) > 7 and cells[7] != "-1"
    ]
    groups = joined_groups([(name, pole) for name, pole in poles if pole != "pole "])
    signs = collections.defaultdict(list)
    for where, (name, *cells) in rows:
        label = _LABEL_OF.get(labels.canonical(cells[4]), "")
        box = assemble.box(cells[:4], where)
        signs[locate(name)].append(Sample(locate(name), label, groups.get(name, name), box))
    return [Scene(*item) for item in signs.items()]
