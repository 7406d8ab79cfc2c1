"""Users' own data: class folders, tables, COCO, YOLO and VOC."""

import json
import shutil
import unicodedata

import numpy as np
import pytest
from support import listing, load, noise, open_at, write

from tsr_jax.data import crops
from tsr_jax.errors import UserError

LITTER = (".DS_Store", "2/._a.png", "__MACOSX/2/a.png", ".ipynb_checkpoints/a.png")


@pytest.mark.parametrize("wrapper", ["", "signs", "unzipped/signs"])
def test_class_folders_sort_as_people_count_and_are_never_flipped(tmp_path, wrapper):
    write(tmp_path / wrapper, "10/a.png", "002/deeper/b.JPG", "002/a.png", "Straße/a.png", *LITTER)
    dataset = open_at(write(tmp_path, **{"README.txt": "", "__MACOSX/x": ""}))
    assert [sign.label for sign in dataset.classes] == ["2", "10", "Straße"]
    assert len(dataset.splits["train"]) == 4
    assert not any(sign.mirror for sign in dataset.classes)


def test_split_folders_match_labels_by_name(tmp_path):
    composed, decomposed = (unicodedata.normalize(form, "arrêt") for form in ("NFC", "NFD"))
    train = [f"Training/Training/{label}/a.png" for label in ("01", composed, "train station")]
    write(tmp_path, *train, "valid/1/a.png", f"test_set/{decomposed}/a.png")
    dataset, parts = open_at(tmp_path), load(tmp_path)
    labels = [[dataset.classes[index].label for index in part.labels] for part in parts]
    assert labels == [["1", composed, "train station"], ["1"], [composed]]


def test_an_unlabelled_test_folder_is_not_a_class(tmp_path, caplog):
    dataset = open_at(write(tmp_path, "train/a/1.png", "train/b/1.png", "test/1.png"))
    assert listing(dataset) == {"train": [("1.png", "a"), ("1.png", "b")]}
    assert "left out" in caplog.text


def test_a_class_may_be_called_train_and_may_be_the_only_one(tmp_path):
    assert len(open_at(write(tmp_path / "a", "train/1.png", "bus/1.png")).classes) == 2
    assert listing(open_at(write(tmp_path / "b", "stop/1.png"))) == {"train": [("1.png", "stop")]}


def test_frames_of_a_track_stay_together_in_a_copy_of_gtsrbs_folders(tmp_path):
    names = [f"a/{track:05}_{frame:05}.png" for track in (0, 1) for frame in (0, 1)]
    names.append("a/00001_00002_png.rf.3fa9.jpg")
    table = {"signs.csv": "path,label\n" + "".join(f"{name},a\n" for name in names)}
    for texts in ({}, table):
        samples = open_at(write(tmp_path, *names, **texts)).splits["train"]
        assert len({sample.group for sample in samples}) == 2


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        ((), "it is empty. Accepted: GTSRB"),
        (("a.png", "b.png"), r"it holds 2 images \(a.png, b.png\)"),
        (("train/a.png", "test/b.png"), r"2 folders \(test, train\)"),
        (("day/stop/a.png", "night/stop/a.png"), "not in a known layout"),
        (("1/a.png", "01/a.png"), "both class 1"),
        (("train2017/a.png", "val2017/b.png"), "not in a known layout"),
        (("signs/a/1.png", "signs/b/1.png", "docs/1.png"), "a class or a whole set"),
        (("photos/a.png", "photos/a.txt"), "looks like a YOLO label"),
        (
            ("a/1.png", "b/1.png", "old/GTSRB/Final_Training/Images/00001/0_0.png"),
            "a public set and, in a,",
        ),
    ],
)
def test_what_fits_no_layout_is_described(tmp_path, names, cause):
    with pytest.raises(UserError, match=cause):
        open_at(write(tmp_path, *names))


TABLE = "path,label,split,group\nimg/a.png,007,train,p\nimg/b é.png,stop,val,q\nimg/c.png,7,TEST,\n"
IMAGES = ("img/a.png", "img/b é.png", "img/c.png")


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text,
        lambda text: "\ufeff" + text.replace(",", ";").replace("\n", "\r\n"),
        lambda text: text.replace("path,label,split,group", "File Name, Class ,SPLIT,Group"),
        lambda text: "My signs,,,\n,,,\n" + text.replace("\n", "\n\n") + ",,,\n",
        lambda text: text.replace("/", "\\").replace("007", "7.0"),
        lambda text: text.replace("img/", "./img/").replace("\n", "\r"),
        lambda text: unicodedata.normalize("NFD", text),
        lambda text: text + text,
    ],
)
def test_a_table_as_people_save_it(tmp_path, resave):
    write(tmp_path, *IMAGES, **{"labels.csv": resave(TABLE)})
    expected = {
        "train": [("a.png", "7")],
        "validation": [("b é.png", "stop")],
        "test": [("c.png", "7")],
    }
    assert listing(open_at(tmp_path / "labels.csv")) == listing(open_at(tmp_path)) == expected
    assert [part.groups[0] for part in load(tmp_path)][:2] == ["p", "q"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("name,kind\na,b\n", "columns path and label"),
        ("path,label\n", "no labelled image"),
        ("path,label\nimg/a.png,\n", "line 2: the label is missing"),
        ("path,label\nimg/a.png,a,b\n", "line 2: more cells"),
        ("path,label,label\nimg/a.png,a,b\n", "two columns named"),
        ("path,label,split\nimg/a.png,a,holdout\n", "line 2: the split 'holdout'"),
        ("path,label\nimg/a.png,a\nimg/a.png,b\n", "two different classes"),
        ("path,label\nimg/a.png,a\nimg/gone.png,b\n", "gone.png: No such file"),
    ],
)
def test_a_bad_table_is_explained(tmp_path, text, cause):
    with pytest.raises(UserError, match=cause):
        load(write(tmp_path, *IMAGES, **{"labels.csv": text}) / "labels.csv")


def test_a_table_for_each_split_finds_its_own_images(tmp_path):
    tables = {f"{split}.csv": "image,label\n1.png,a\n" for split in ("train", "test")}
    dataset = open_at(write(tmp_path, "train/1.png", "test/1.png", **tables))
    assert [part[0].path for part in dataset.splits.values()] == [
        str(tmp_path / split / "1.png") for split in ("train", "test")
    ]


def test_saved_predictions_are_not_taken_for_labels(tmp_path):
    write(
        tmp_path,
        "a/1.png",
        **{"answers.csv": "path,label,confidence,accepted\na/1.png,b,0.4,True\n"},
    )
    assert listing(open_at(tmp_path)) == {"train": [("1.png", "a")]}


# Every set below has a 40x20 scene `1` in each of two splits, with a "no" at 10, 5, 30, 15.
def coco(name="1.jpg", **changes):
    image = {"id": 7, "file_name": name, "width": 40, "height": 20}
    sign = {"id": 1, "image_id": 7, "category_id": 3, "bbox": [10, 5, 20, 10]}
    content = {
        "images": [image],
        "annotations": [sign | changes],
        "categories": [{"id": 3, "name": "no"}],
    }
    return json.dumps(content)


def voc(width=40, height=20):
    return (
        f"<annotation><filename>old.jpg</filename><size><width>{width}</width><height>{height}"
        "</height></size><object><name> no </name><bndbox><xmin>10</xmin><ymin>5</ymin>"
        "<xmax>30.0</xmax><ymax>15</ymax></bndbox></object></annotation>"
    )


YOLO, POLYGON = "1 0.5 0.5 0.5 0.5\r\n\r\n", "1 0.25 0.25 0.75 0.25 0.5 0.75"
BOXES = "filename,class,xmin,ymin,xmax,ymax\n1.jpg,no,10,5,30,15\n"
BOTH = ("train", "test")


def each(pattern, text):
    return {pattern.format(split): text for split in BOTH}


SCENE_SETS = {
    "coco": ("{}2017/1.jpg", each("annotations/instances_{}2017.json", coco())),
    "coco roboflow": ("{}/1.jpg", each("{}/_annotations.coco.json", coco())),
    "coco images": ("images/{}/1.jpg", each("annotations/{}.json", coco())),
    "yolo": (
        "images/{}/1.jpg",
        each("labels/{}/1.txt", YOLO)
        | {"a.yaml": "path: /gone\ntrain: images/train\ntest: [images/test]\nnames: {0: x, 1: no}"},
    ),
    "yolo roboflow": (
        "{}/images/1.jpg",
        each("{}/labels/1.txt", POLYGON)
        | {
            "data.yaml": "train: ../train/images\nval: ../valid/images\n"
            "test: ../test/images\nnames: [x, no]"
        },
    ),
    "yolo lists": (
        "images/{}/1.jpg",
        each("labels/{}/1.txt", YOLO)
        | {f"{split}.txt": f"C:\\set\\images\\{split}\\1.jpg\n" for split in BOTH}
        | {"data.yml": "train: train.txt\ntest: test.txt\nnames: [x, no]"},
    ),
    "darknet": ("{}/1.jpg", each("{}/1.txt", YOLO) | {"classes.txt": "\ufeffx\r\nno\r\n"}),
    "darknet lists": (
        "obj/{}1.jpg",
        each("obj/{}1.txt", YOLO)
        | {f"{split}.txt": f"data/obj/{split}1.jpg" for split in BOTH}
        | {"obj.names": "x\nno"},
    ),
    "yolo labelled apart": (
        "{}/obj_train_data/1.jpg",
        {"train/obj_train_data/1.txt": YOLO, "train/obj.names": "x\nno"}
        | {"test/obj_train_data/1.txt": "0" + YOLO[1:], "test/obj.names": "no\nx"},
    ),
    "coco exported apart": ("{}/images/1.jpg", each("{}/annotations/instances_train.json", coco())),
    "voc exported apart": (
        "{}/JPEGImages/1.jpg",
        each("{}/Annotations/1.xml", voc()) | each("{}/ImageSets/Main/train.txt", "1"),
    ),
    "boxes x1": ("images/{}/1.jpg", each("{}.csv", "image,label,x1,y1,x2,y2\n1.jpg,no,10,5,30,15")),
    "voc beside": ("{}/1.jpg", each("{}/1.xml", voc(0, 0))),
    "voc apart": ("{}/images/1.png", each("{}/annotations/1.xml", voc())),
    "voc": (
        "JPEGImages/{}1.jpg",
        each("Annotations/{}1.xml", voc())
        | {"ImageSets/Main/trainval.txt": "train1\n", "ImageSets/Main/Test.txt": "test1\n"},
    ),
    "boxes": ("{}/1.jpg", each("{}/_annotations.csv", BOXES)),
}


def write_scenes(folder, kind, **changes):
    pattern, texts = SCENE_SETS[kind]
    return write(folder, *map(pattern.format, BOTH), size=(40, 20), **(texts | changes))


@pytest.mark.parametrize("kind", SCENE_SETS)
def test_scene_sets_give_the_same_crops(tmp_path, kind):
    dataset = open_at(write_scenes(tmp_path / "unzipped/set", kind).parent)
    assert list(dataset.scenes) == list(dataset.splits) == list(BOTH)
    for split, [(path, label, _, box)] in dataset.splits.items():
        assert label == "no"
        scene = noise(SCENE_SETS[kind][0].format(split), 40, 20)
        cut = crops.cut(path, dataset.read(path), box, dataset.context)
        np.testing.assert_array_equal(cut, scene[4:16, 8:32])


@pytest.mark.parametrize(
    ("kind", "file", "text", "cause"),
    [
        ("coco", "annotations/instances_test2017.json", coco()[:-9], "not valid JSON"),
        ("coco", "annotations/instances_test2017.json", coco(category_id=9), "is not listed"),
        ("coco", "annotations/instances_test2017.json", coco(bbox=None), "not in COCO's format"),
        ("coco", "annotations/instances_test2017.json", coco(bbox=[50, 5, 9, 9]), "lies outside"),
        ("coco", "annotations/instances_test2017.json", coco("2.jpg"), "2.jpg: No such file"),
        ("yolo", "labels/test/1.txt", "5 0.5 0.5 0.5 0.5", "line 1: class 5 has no name"),
        ("yolo", "labels/test/1.txt", "1 20 10 20 10", "not pixels"),
        ("yolo", "labels/test/1.txt", "1 0,5 0,5 0,5 0,5", "'0,5' is not a number"),
        ("yolo", "a.yaml", "names: [x", "not valid YAML"),
        ("voc beside", "test/1.xml", voc()[:50], "not valid XML"),
        ("voc beside", "test/1.xml", voc(20, 40), "resized or rotated after labelling"),
        ("voc beside", "test/1.xml", voc().replace("30.0", "3"), "ends before it starts"),
    ],
)
def test_bad_annotations_are_explained(tmp_path, kind, file, text, cause):
    with pytest.raises(UserError, match=cause):
        load(write_scenes(tmp_path, kind, **{file: text}))


def test_a_scene_without_a_label_file_has_no_sign(tmp_path):
    shutil.copy(
        write_scenes(tmp_path, "yolo") / "images/test/1.jpg", tmp_path / "images/train/2.jpg"
    )
    assert [len(scene.signs) for scene in open_at(tmp_path).scenes["train"]] == [1, 0]


def test_one_split_of_a_yolo_set_keeps_the_sets_names(tmp_path):
    assert listing(open_at(write_scenes(tmp_path, "yolo roboflow") / "test")) == {
        "train": [("1.jpg", "no")]
    }


def test_a_scene_that_was_labelled_twice_is_a_leak(tmp_path):
    write_scenes(tmp_path, "voc beside", **{"test/1.xml": voc().replace("30.0", "33")})
    shutil.copy(tmp_path / "train/1.jpg", tmp_path / "test/1.jpg")
    assert [len(part) for part in load(tmp_path)] == [0, 0, 1]


def test_what_a_set_leaves_out_is_reported(tmp_path, caplog):
    write_scenes(tmp_path, "yolo", **{"labels/train/2.txt": YOLO})
    (tmp_path / "labels/test/1.txt").unlink()
    open_at(tmp_path)
    assert "has no label files" in caplog.text
    assert "1 label files have no image" in caplog.text
    assert "left out 1 images" in caplog.text


def test_a_stray_annotation_does_not_shrink_class_folders(tmp_path):
    write(tmp_path, "a/1.png", "a/2.png", "a/3.png", "b/1.png", **{"a/1.xml": voc()})
    with pytest.raises(UserError, match="for only 1 of 3 images"):
        open_at(tmp_path)


def test_letter_case_does_not_part_a_class_between_splits(tmp_path):
    assert len(open_at(write(tmp_path, "train/Stop/1.png", "test/stop/1.png")).classes) == 1


def test_numbered_scenes_of_ones_own_are_not_taken_for_the_german_ones(tmp_path):
    dataset = open_at(write(tmp_path, "00001.jpg", **{"gt.txt": "00001.jpg;1;1;5;5;0"}))
    assert (dataset.label_set, dataset.classes[0].name) == ("custom", "0")
