"""`tsr detect` with the shipped models, on rendered photos and video."""

import csv
import io
import json
import signal

import cv2
import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO
from support import SIGNS, contents, street

import tsr_jax
from tsr_jax.data import images, sources
from tsr_jax.data.builtin import drives, streets
from tsr_jax.ops.boxes import iou
from tsr_jax.scenes import outputs, prudent, video
from tsr_jax.scenes.pipeline import Detector
from tsr_jax.scenes.tracks import Moment, Tracker

PASSED = ["stop", "stop", "parking", "speed limit 50"]


def detect(tsr, *arguments):
    status, output, errors = tsr("detect", *arguments, "--format=json")
    assert status == 0, errors
    return json.loads(output)


def write_video(path, frames, rate=25):
    writer = cv2.VideoWriter(
        str(path), cv2.VideoWriter.fourcc(*"MJPG"), rate, frames[0].shape[1::-1]
    )
    for pixels in frames:
        writer.write(pixels[..., ::-1])
    writer.release()
    return path


@pytest.fixture(scope="module")
def drive():
    return list(drives.drive([SIGNS[name] for name in PASSED], seed=1))


@pytest.fixture(scope="module")
def clip(tmp_path_factory, drive):
    return write_video(
        tmp_path_factory.mktemp("video") / "drive.avi", [pixels for pixels, _ in drive]
    )


@pytest.mark.parametrize(("side", "shape"), [(18, (300, 233)), (60, (301, 517)), (420, (440, 430))])
def test_signs_from_small_to_the_whole_picture_are_found(side, shape):
    pixels = cv2.resize(streets.backdrop(np.random.default_rng(0)), shape[::-1])
    box = np.array([[-1, -1, 1, 1]]) * side // 2 + np.tile(shape[::-1], 2) // 2
    streets.paste(pixels, SIGNS["give way"], box[0])
    (row,) = [row for row in tsr_jax.load_detector().detect(pixels) if row["accepted"]]
    assert row["name"] == "give way"
    assert iou(np.array([row["box"]]), box) > 0.6


def test_photos_give_boxes_copies_and_coco_and_a_bad_file_loses_nothing(tsr, tmp_path):
    pixels, boxes = street(["stop", "parking"])
    (photos := tmp_path / "photos").mkdir()
    Image.fromarray(pixels).save(photos / "=a.ppm")
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(pixels)).save(photos / "=a.png", exif=exif)
    (photos / "broken.jpg").write_bytes(b"no image")
    (photos / "broken.mp4").write_bytes(b"no video")
    before, flags = (
        contents(photos),
        [f"--output={tmp_path / 'out'}", f"--coco={tmp_path / 'found.json'}"],
    )
    status, output, errors = tsr("detect", photos, *flags, "--format=json")
    assert (status, errors.count("cannot read")) == (2, 2)
    rows = json.loads(output)
    for suffix in (".png", ".ppm"):
        own = [row for row in rows if row["path"].endswith(suffix)]
        best = iou(np.array([row["box"] for row in own]), boxes)
        assert best.max(0).min() > 0.7
        assert [own[i]["accepted"] and own[i]["name"] for i in best.argmax(0)] == ["stop", False]
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["=a-2.png", "=a.png"]
    assert 0 < (images.read(tmp_path / "out/=a.png") != pixels).mean() < 0.2
    assert len(COCO(tmp_path / "found.json").anns) == len(rows)
    assert {"14", "unknown"} == {
        s.label for s in sources.open_dataset(str(tmp_path / "found.json")).splits["train"]
    }
    for flag in (*flags, f"--output={photos}"):
        status, _, errors = tsr("detect", photos, flag)
        assert (status, "exists" in errors) == (2, True)
    assert contents(photos) == before
    table = next(csv.DictReader(io.StringIO(tsr("detect", photos / "=a.png", "--format=csv")[1])))
    assert [int(table[edge]) for edge in ("left", "top", "right", "bottom")] == rows[0]["box"]


def test_a_video_gives_a_row_for_each_physical_sign_and_crops_to_enroll(tsr, clip, drive, tmp_path):
    rows = detect(tsr, clip, "--stride=2", f"--output={tmp_path}")
    assert {row["frame"] % 2 for row in rows} == {0}
    folder = tmp_path / "drive-signs"
    inventory = sorted(
        csv.DictReader(io.StringIO((folder / "inventory.csv").read_text())),
        key=lambda row: float(row["last_time"]),
    )
    true = [
        [
            row
            for row in inventory
            if iou(
                np.array([[int(row[e]) for e in ("left", "top", "right", "bottom")]]),
                drive[int(row["frame"])][1].get(index, np.zeros(4))[None],
            )
            > 0.5
        ]
        for index in range(4)
    ]
    assert [[row["name"] for row in own] for own in true] == [
        ["stop"],
        ["stop"],
        ["unknown"],
        ["speed limit 50"],
    ]
    for index, (row,) in enumerate(true):
        last = max(frame for frame, (_, boxes) in enumerate(drive) if index in boxes)
        assert (
            float(row["first_time"]) < float(row["last_time"]) == pytest.approx(last / 25, abs=0.3)
        )
    assert len((folder / "boxes.csv").read_text().splitlines()) == len(rows) + 1
    with video.Video(tmp_path / "drive.mp4") as copy:
        assert sum(1 for _ in copy.frames()) == (len(drive) + 1) // 2

    (tmp_path / "new").mkdir()
    (folder / true[2][0]["crop"]).parent.rename(tmp_path / "new/parking")
    assert tsr("enroll", f"--data={tmp_path / 'new'}", f"--output={tmp_path / 'model'}")[0] == 0
    again = detect(tsr, clip, "--stride=5", "--inventory", f"--recognizer={tmp_path / 'model'}")
    assert sorted(row["name"] for row in again if row["accepted"]) == sorted(PASSED)


def test_a_video_that_is_cut_short_gives_what_was_read_and_says_so(tsr, clip, drive, tmp_path):
    (cut := tmp_path / "cut %d.avi").write_bytes(clip.read_bytes()[: clip.stat().st_size // 2])
    status, output, errors = tsr("detect", cut, "--stride=6", "--format=json")
    assert (status, "cut short" in errors) == (0, True)
    assert 0 < max(row["frame"] for row in json.loads(output)) < 0.6 * len(drive)
    assert "cut short" not in tsr("detect", clip, "--stride=99")[2]


def test_an_interrupt_keeps_what_was_found(tsr, clip, tmp_path, monkeypatch):
    def update(self, now, pixels, found, original=Tracker.update):
        if now.frame == 70:
            signal.raise_signal(signal.SIGINT)
        return original(self, now, pixels, found)

    monkeypatch.setattr(Tracker, "update", update)
    out = tmp_path / "out"
    status, output, _ = tsr(
        "detect", clip, "--stride=5", f"--output={out}", f"--coco={out / 'a.json'}", "--format=json"
    )
    # The two frames that were read ahead are finished.
    assert (status, max(row["frame"] for row in json.loads(output))) == (130, 80)
    assert "stop" in (out / "drive-signs/inventory.csv").read_text()
    assert len(COCO(out / "a.json").imgs) == 17
    assert (out / "drive.mp4").exists()


def test_odd_rates_and_names_are_written(tsr, tmp_path):
    path = write_video(tmp_path / "a.avi", [np.zeros((33, 47, 3), np.uint8)] * 3, rate=119.947)
    path = path.rename(tmp_path / f"{'é' * 125}.avi")
    assert detect(tsr, path, f"--output={tmp_path / 'out'}") == []
    assert next((tmp_path / "out").glob("*/inventory.csv")).read_text().startswith("path,label")
    assert tsr("detect", path, f"--output={path}/x")[0] == 2
    labels = ["रुको", "Keep (right)", "limit<30", "limit>30", "../up"]
    assert [*map(outputs._folder_name, labels)] == [
        *labels[:2],
        "limit%3C30",
        "limit%3E30",
        "%2E.%2Fup",
    ]


def test_the_update_is_the_papers():
    efforts, outcomes = np.array([[0.9], [1.2], [0.7]]), np.array([0.5, 0.9, 0.1])
    own, best, worst = np.exp(-efforts[:, 0] * np.exp(-((outcomes - 0.9) ** 2) / 2))
    moved = prudent.prudent_step(efforts, outcomes, 0.3, 0.6, psi=0.95)
    assert moved[0, 0] == pytest.approx(
        0.95 * 0.9 + 0.9 * (0.3 * (best - own) + 0.6 * (own - worst))
    )


def test_the_search_follows_known_motion(drive):
    frames, truth = zip(
        *[(p, b[0]) for p, b in drive if 0 in b and 18 < b[0][2] - b[0][0] < 45], strict=True
    )
    truth = np.array(truth)
    assert iou(np.array(list(prudent.follow(frames, truth[0]))), truth).diagonal().mean() > 0.7
    assert iou(truth[:1], truth).mean() < 0.4


def test_the_search_carries_a_track_while_the_detector_is_blind(drive, monkeypatch):
    detector = tsr_jax.load_detector()
    tracker, look = Tracker(detector), Detector.look
    shown = [(p, b[0]) for p, b in drive if 0 in b][30:42]
    numbers = set()
    for frame, (pixels, box) in enumerate(shown):
        if frame == 6:
            monkeypatch.setattr(Detector, "look", lambda self, x: look(self, 0 * x))
        tracks, _ = tracker.update(Moment(frame, frame / 25), pixels, detector.look(pixels))
        (number,) = [track.number for track, own in tracks if iou(own[None], box[None]) > 0.6]
        numbers.add(number)
    assert len(numbers) == 1


def test_copies_in_an_output_folder_are_not_taken_for_photos(tsr, tmp_path):
    (tmp_path / "found").mkdir()
    for name in ("new.png", "found/earlier.png"):
        Image.fromarray(street(["stop"])[0]).save(tmp_path / name)
    output = tsr("detect", tmp_path, f"--output={tmp_path}/found", "--format=json")[1]
    assert {row["path"] for row in json.loads(output)} == {str(tmp_path / "new.png")}
