"""The public sets, as small stand-ins laid out as the real ones are."""

import json
import shutil

import numpy as np
import pytest
from support import FRAMES, STAND_INS, TESTS, TRACKS, listing, load, noise, open_at, write

from tsr_jax.data import catalog, crops
from tsr_jax.errors import UserError


@pytest.fixture
def copy(gtsrb, tmp_path):
    return shutil.copytree(gtsrb, tmp_path / "copy")


@pytest.mark.parametrize("inside", ["", "GTSRB", ".."])
def test_gtsrb_is_split_by_track(copy, inside):
    train, validation, test = load(copy / inside)
    per_class = [len(part) / len(STAND_INS) for part in (train, validation, test)]
    assert per_class == [(TRACKS - 1) * FRAMES, FRAMES, TESTS]
    tracks = [{s.path.rpartition("_")[0] for s in part.samples} for part in (train, validation)]
    assert not tracks[0] & tracks[1]
    assert open_at(copy).classes[14][:2] == ("14", "stop")


def test_the_track_that_is_also_in_gtsrbs_test_split_is_left_out(copy):
    write(copy / "GTSRB/Final_Training/Images", *(f"{n:05}/00023_00000.ppm" for n in STAND_INS))

    def labels(**settings):
        samples = [sample for part in load(copy, **settings) for sample in part.samples]
        return {sample.label for sample in samples if sample.path.endswith("00023_00000.ppm")}

    assert labels() == {"2", "5", "13"}
    assert labels(keep_leaks=True) == {"2", "5", "13", "14"}


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace(";", ",").replace("ClassId", " classid "),
        lambda text: "\n" + text.replace(";", "\t") + "\t\t\n\n",
        lambda text: text + text.splitlines()[1],
        lambda text: "sep=;\nTest labels;;\n" + text,
    ],
)
def test_labels_as_a_spreadsheet_saves_them(copy, resave):
    clean, table = open_at(copy).splits["test"], copy / "GT-final_test.csv"
    table.write_bytes(resave(table.read_text()).encode())
    assert open_at(copy).splits["test"] == clean


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "GTSRB_Final_Test_GT.zip"),
        (b"Filename;Width\n", "ClassId"),
        (b"Filename;ClassId\na.ppm;43\n", "'43' is not a gtsrb class"),
        (b"Filename;ClassId\na.ppm\n", "line 2"),
        (b"Filename;ClassId\n00000.ppm;2\n", "lacks 23 of the test images"),
        (b"Filename;ClassId\na.ppm;1\na.ppm;2\n", "two different classes"),
        ("Filename;ClassId\n".encode("utf-16"), "UTF-8"),
    ],
)
def test_bad_label_tables_are_explained(copy, content, cause):
    table = copy / "GT-final_test.csv"
    table.unlink() if content is None else table.write_bytes(content)
    with pytest.raises(UserError, match=cause):
        open_at(copy)


def test_torchvisions_gtsrb(gtsrb, copy):
    (copy / "GTSRB/Final_Training/Images").rename(copy / "GTSRB/Training")
    dataset = open_at(copy.parent)
    assert (dataset.label_set, listing(dataset)) == ("gtsrb", listing(open_at(gtsrb)))


def test_gtsrb_with_each_zip_in_a_folder_of_its_own(gtsrb, copy):
    for part in ("Training", "Test"):
        shutil.copytree(
            copy / f"GTSRB/Final_{part}", copy / f"GTSRB_Final_{part}_Images/GTSRB/Final_{part}"
        )
    shutil.rmtree(copy / "GTSRB")
    (copy / "GTSRB_Final_Test_GT").mkdir()
    shutil.move(copy / "GT-final_test.csv", copy / "GTSRB_Final_Test_GT")
    assert listing(open_at(copy)) == listing(open_at(gtsrb))


def test_kaggles_gtsrb(tmp_path):
    header = "Width,Height,Roi.X1,Roi.Y1,Roi.X2,Roi.Y2,ClassId,Path\n"
    names = ["Train/10/00010_00001_00003.png", "Train/2/00002_00001_00003.png", "Test/00001.png"]
    rows = [f"9,9,1,1,8,8,{label},{name}\n" for label, name in zip((10, 2, 2), names, strict=True)]
    tables = {"Train.csv": header + "".join(rows[:2]), "Test.csv": header + rows[2]}
    dataset = open_at(write(tmp_path, *names, "Meta/2.png", **tables))
    assert dataset.label_set == "gtsrb"
    assert [sample.group for sample in dataset.splits["train"]] == ["10/1", "2/1"]
    assert listing(dataset)["test"] == [("00001.png", "2")]
    assert list(open_at(tmp_path / "Test.csv").splits) == ["test"]


@pytest.fixture
def belgium(tmp_path):
    names = [
        f"Training/{c:05}/{pole:05}_{v:05}.ppm"
        for c in (1, 14)
        for pole in range(4)
        for v in (0, 1)
    ]
    tables = {"Training/00001/GT-00001.csv": "", "Testing/00000/GT-00000.csv": ""}
    return write(tmp_path / "belgium", *names, "Testing/00014/00900_00000.ppm", **tables)


def test_belgiumtsc_keeps_a_pole_on_one_side_and_an_empty_class_shifts_nothing(belgium):
    train, validation, test = load(belgium)
    assert len(validation) == 4
    assert not set(train.groups) & set(validation.groups)
    assert open_at(belgium).classes[test.labels[0]][:2] == ("14", "road narrows")


def test_one_splits_folder_is_still_known_as_its_set(belgium, gtsrb):
    (belgium.parent / "link").symlink_to(belgium / "Testing")
    for path, label_set, split in (
        (belgium / "Testing", "belgiumtsc", "test"),
        (belgium.parent / "link", "belgiumtsc", "test"),
        (gtsrb / "GT-final_test.csv", "gtsrb", "test"),
        (gtsrb / "GTSRB/Final_Training/Images", "gtsrb", "train"),
        (gtsrb / "GTSRB/Final_Test", "gtsrb", "test"),
    ):
        dataset = open_at(path)
        assert (dataset.label_set, list(dataset.splits)) == (label_set, [split])


def test_a_users_training_and_testing_folders_are_not_belgian(belgium):
    for table in belgium.rglob("*.csv"):
        table.unlink()
    assert open_at(belgium).label_set == "custom"


def test_two_sets_in_one_folder_are_not_chosen_between(belgium, copy):
    with pytest.raises(UserError, match="several data sets"):
        open_at(belgium.parent)


def test_tsrds_three_layouts(tmp_path):
    train, test = ["002_0001.png", "010_0001.png"], ["002_0001.png"]
    expected = {"train": [(train[0], "2"), (train[1], "10")], "test": [(test[0], "2")]}

    def rows(names):
        return "".join(f"{name};12;10;1;1;9;9;{int(name[:3])};\r\n" for name in names)

    official = write(
        tmp_path / "official",
        *(f"tsrd-train/{name}" for name in train),
        *(f"TSRD-Test/{name}" for name in test),
        **{"TsignRecgTrain4170Annotation.txt": rows(train)},
        **{"TSRD-Test Annotation/TsignRecgTest1994Annotation.txt": rows(test)},
    )
    assert listing(open_at(official)) == expected
    assert "TSRD-Test" in open_at(official).splits["test"][0].path

    names = [f"DATA/{int(name[:3])}/{name}" for name in train] + [f"TEST/{test[0]}"]
    kaggle = write(tmp_path / "kaggle/traffic_Data", *names).parent
    assert {name: sorted(part) for name, part in listing(open_at(kaggle)).items()} == expected

    table = "file_name,width,height,x1,y1,x2,y2,category\n" + rows(train * 2).replace(";", ",")
    flat = write(tmp_path / "flat", *(f"images/{n}" for n in train), **{"annotations.csv": table})
    assert listing(open_at(flat)) == {"train": expected["train"]}
    assert {open_at(path).label_set for path in (official, kaggle, flat)} == {"tsrd"}


def test_tt100ks_scenes_and_crops(tmp_path):
    def record(path, *categories):
        box = {"xmin": 2.2, "ymin": 1, "xmax": 8.1, "ymax": 5}
        return {"path": path, "objects": [{"category": c, "bbox": box} for c in categories]}

    records = [
        record("train/1.jpg", "pl40", "pl5", "w9"),
        record("test/2.jpg"),
        record("other/3.jpg"),
    ]
    text = json.dumps({"imgs": dict(enumerate(records)), "types": []})
    root = write(tmp_path / "a/data", "train/1.jpg", "test/2.jpg", **{"annotations.json": text})
    dataset = open_at(root.parent)
    assert [sign.label for sign in dataset.classes] == ["pl5", "pl40", "w9"]
    assert [len(part) for part in dataset.scenes.values()] == [1, 1]
    path, _, _, box = dataset.splits["train"][0]
    cut = crops.cut(path, dataset.read(path), box, dataset.context)
    np.testing.assert_array_equal(cut, noise("train/1.jpg")[1:5, 2:8])

    names = ["train/pl40/7_0.png", "train/w9/7_1.png", "test/pl40/8_0.png"]
    dataset = open_at(write(tmp_path / "crops", *names))
    assert (dataset.label_set, {s.group for s in dataset.splits["train"]}) == ("tt100k", {"7"})
    assert [s.label for s in load(tmp_path / "crops", classes="standard").train.samples] == ["pl40"]
    assert len(set(catalog.TT100K_STANDARD)) == 45


@pytest.mark.parametrize("suffix", ["ppm", "JPG"])
def test_gtsdb(tmp_path, suffix):
    rows = "file;left;top\n" + "00001.ppm;10;10;30;20;14\n" * 2 + "\n00600.ppm;0;0;20;20;2\n"
    names = [f"{number:05}.{suffix}" for number in (0, 1, 600, 601)]
    write(tmp_path / "FullIJCNN2013", *names, "14/00000.ppm", size=(40, 30), **{"gt.txt": rows})
    dataset = open_at(tmp_path)
    assert dataset.label_set == "gtsrb"
    assert [[len(s.signs) for s in part] for part in dataset.scenes.values()] == [[0, 1], [1, 0]]
    assert listing(dataset) == {"train": [(names[1], "14")], "test": [(names[2], "2")]}
    train, _, test = load(tmp_path)
    assert train.facts[["width", "height"]].tolist() == [(24, 12)]  # A tenth more on each side.
    assert test.facts[["width", "height"]].tolist() == [(22, 22)]


def test_the_belgian_detection_set_joins_scenes_by_pole(tmp_path):
    rows = [
        "01/a.jp2;1.5;1;9;9;65;2;1;1;1;935;C43;",
        "01/b.jp2;1.5;1;9;9;65;2;1;1;1;936;C43;",
        "01/b.jp2;1.5;2;9;9;-1;-1;2;1;1;936;X21;",
        "05/c.jp2;1.5;1;9;9;39;7;2;1;5;937;B5;",
        "05/d.jp2;1.5;1;9;9;39;7;3;1;5;938;B5;",
    ]
    write(tmp_path, **{"BTSD_training_GT.txt": "\n".join(rows)})
    dataset = open_at(tmp_path)
    names = [dataset.classes[int(sample.label)].name for sample in dataset.splits["train"]]
    assert names == ["speed limit"] * 2 + ["stop"] * 2
    a, b, c, d = (sample.group for sample in dataset.splits["train"])
    assert a == b == c != d
    assert len(dataset.scenes["train"][1].signs) == 2


@pytest.mark.parametrize(("name", "count"), [("gtsrb", 43), ("belgiumtsc", 62), ("tsrd", 58)])
def test_classes_have_their_own_names_and_mirror_each_other(name, count):
    classes = catalog.NUMBERED[name]
    assert len({sign.name for sign in classes}) == len(classes) == count
    for sign in (sign for sign in classes if sign.mirror):
        mirror = classes[int(sign.mirror)]
        swapped = sign.name.replace("left", "@").replace("right", "left").replace("@", "right")
        assert mirror.mirror == sign.label
        assert mirror == sign or mirror.name == swapped
