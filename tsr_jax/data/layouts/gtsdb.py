"""GTSDB (Houben, Stallkamp, Salmen, Schlipsing and Igel, IJCNN 2013), which has GTSRB's classes."""

import collections
import re
from pathlib import Path

from tsr_jax.data import labels, tables
from tsr_jax.data.dataset import Dataset, Sample, Scene
from tsr_jax.data.layouts import assemble
from tsr_jax.data.layouts.paths import Locator, images_in, stem

FIRST_TEST_SCENE = 600


def read(root: Path) -> Dataset | None:
    """Also reads a user's own scenes and classes from a `gt.txt` of the same form."""
    table = root / "gt.txt"
    if not (table.is_file() and tables.lists_images(table)):
        return None
    rows = tables.read_rows(table, 6)
    is_gtsdb = all(re.fullmatch(r"00[0-8]\d\d", stem(cells[0])) for _, cells in rows)
    # Anyone's scenes may be numbered so.
    is_gtsdb &= rows[0][1][0].endswith(".ppm") or bool(re.search("gtsdb|ijcnn", str(root).lower()))
    homes = (root, root / "images", root / "TrainIJCNN2013")
    locate = Locator.among(homes, [cells[0] for _, cells in rows])
    signs = collections.defaultdict(list)
    for where, (name, *cells) in rows:
        text, path = cells[4], locate(name)
        label = (
            assemble.numbered_label("gtsrb", text, where) if is_gtsdb else labels.canonical(text)
        )
        signs[path].append(Sample(path, label, stem(path), assemble.box(cells[:4], where)))
    # The table leaves out the scenes that have no sign. Subfolders hold crops of the same signs.
    home, listed = Path(locate(rows[0][1][0])).parent, set(map(stem, signs))
    others = [path for path in images_in(home) if stem(path) not in listed] if home.is_dir() else []
    splits = collections.defaultdict(list)
    for path in (*signs, *others):
        is_test = is_gtsdb and stem(path).isdecimal() and int(stem(path)) >= FIRST_TEST_SCENE
        splits["test" if is_test else "train"].append(Scene(path, signs.get(path, [])))
    if is_gtsdb:
        return assemble.scenes(root, "GTSDB", splits, "gtsrb", name="gtsdb")
    return assemble.scenes(root, "GTSDB's form", splits)
