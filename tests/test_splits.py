import json
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.sparse import coo_array, csgraph
from support import load, write

from tsr_jax.data import labels, splits
from tsr_jax.data.dataset import Sample, SignClass
from tsr_jax.data.split import fingerprint

PAIRS = st.lists(st.tuples(st.integers(0, 3), st.integers(0, 9)))


@pytest.fixture
def folders(tmp_path):
    return write(tmp_path / "set/train", *(f"{c}/{i}.png" for c in "ab" for i in range(20))).parent


@given(PAIRS, st.floats(0.01, 0.5), st.integers(0, 9))
def test_holding_out_parts_no_group_and_empties_no_class(rows, fraction, seed):
    samples = [Sample(str(i), str(label), str(scene)) for i, (label, scene) in enumerate(rows)]
    held = splits.hold_out(samples, fraction, seed)
    kept = [sample for sample, is_held in zip(samples, held, strict=True) if not is_held]
    assert not splits.in_groups(samples, {sample.group for sample in kept})[held].any()
    assert {s.label for s in kept} == {s.label for s in samples}
    np.testing.assert_array_equal(splits.hold_out(samples[::-1], fraction, seed)[::-1], held)


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 9)), min_size=1))
def test_joined_groups_are_connected_components(links):
    graph = coo_array((np.ones(len(links)), tuple(np.array(links).T)), shape=(10, 10))
    components = csgraph.connected_components(graph, directed=False)[1]
    for group, name in splits.joined_groups((str(a), str(b)) for a, b in links).items():
        assert int(name) == np.flatnonzero(components == components[int(group)])[0]


@given(st.lists(st.integers(0, 4), min_size=1), st.integers(1, 5))
def test_class_limit(labels, limit):
    labels = np.array(labels)
    chosen = splits.at_most_per_class(labels, limit, seed=0)
    assert len(set(chosen)) == len(chosen)
    np.testing.assert_array_equal(np.bincount(labels[chosen]), np.bincount(labels).clip(0, limit))


def test_a_seeded_test_split_follows_the_seed_and_not_the_place(folders, tmp_path):
    parts = load(folders)
    assert [len(part) for part in parts] == [30, 2, 8]
    assert fingerprint(load(shutil.copytree(folders, tmp_path / "moved"))) == fingerprint(parts)
    assert fingerprint(load(folders, split_seed=1)) != fingerprint(parts)


def test_copies_stay_on_one_side_in_any_format(folders):
    for path in list(folders.rglob("*.png")):
        Image.open(path).save(path.with_suffix(".bmp"))
    digests = [set(part.digests) for part in load(folders)]
    assert [len(each) for each in digests] == [30, 2, 8]
    assert len(set.union(*digests)) == 40


def test_copies_of_test_images_are_left_out_unless_asked_for(folders, caplog):
    caplog.set_level("INFO")
    for split in ("test", "val"):
        shutil.copytree(
            folders / "train/a", folders / split / "a", ignore=shutil.ignore_patterns("1*")
        )
    train, validation, test = load(folders)
    assert (len(train) + len(validation), len(test)) == (31, 9)
    assert "left out 18 training images" in caplog.text
    train, validation, _ = load(folders, keep_leaks=True)
    assert len(train) + len(validation) == 49
    assert not set(train.digests) & set(validation.digests)


def test_labels_match_before_names_do():
    known = [SignClass("14", "stop"), SignClass("13", "give way"), SignClass("stop", "halt")]
    given = [SignClass(label, label) for label in ("13", "Give_Way", "stop", "15")]
    assert labels.match(given, known).tolist() == [1, 1, 2, -1]


def test_inspect_reports_what_is_wrong(folders, tsr, tmp_path):
    write(folders, "test/=b/0.png", **{"train/a/broken.png": "text"})
    for copy in ("test/=b/leak.png", "train/a/copy.png"):
        shutil.copy(folders / "train/a/0.png", folders / copy)
    command = ["inspect", f"--data={folders}"]
    status, output, _ = tsr(*command, "--format=json", f"--sheet={tmp_path}/sheet.png")
    report = json.loads(output)
    assert status == 0
    assert (report["splits"], report["duplicates"]) == (
        {"train": 42, "test": 2},
        {"train": 1, "test": 0},
    )
    assert (report["leaks"]["test_images"], report["leaks"]["training_images"]) == (1, 2)
    assert report["leaked_files"] == [str(folders / "test/=b/leak.png")]
    assert report["classes"][1] == {"label": "a", "name": "a", "train": 22, "test": 0}
    assert (len(report["conflicts"][0]), report["sizes"]["median"]) == (3, "12x10")
    assert "broken.png" in report["unreadable"][0]
    assert np.asarray(Image.open(tmp_path / "sheet.png")).std() > 20
    assert tsr(*command, f"--sheet={tmp_path}/sheet.png")[0] == 2
    assert "broken.png" in tsr(*command)[1]
    assert "\n'=b," in tsr(*command, "--format=csv")[1]


def test_a_few_images_a_class_come_from_as_many_signs_as_there_are():
    labels, groups = np.repeat([0, 1], 30), np.array(list("a" * 27 + "bcd" + "a" * 29 + "e"))
    assert "".join(groups[splits.at_most_per_class(labels, 4, 0, groups)]) == "abcdaaae"
