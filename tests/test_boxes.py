"""Boxes and their figures, against pycocotools and OpenCV."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocotools import mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from tsr_jax.evaluation import detection
from tsr_jax.evaluation.detection import Boxes
from tsr_jax.ops import boxes as box_ops
from tsr_jax.scenes import pyramid

seeds = st.integers(0, 9999)


def random_boxes(rng, count):
    return box_ops.around(rng.uniform(0, 80, (count, 2)), rng.uniform(15, 50, (count, 2)))


def sized(boxes):
    return np.hstack([boxes[:, :2], box_ops.sides(boxes)]).tolist()


@given(seeds)
def test_overlap_and_suppression(seed):
    rng = np.random.default_rng(seed)
    boxes, scores = random_boxes(rng, 30), rng.random(30)
    np.testing.assert_allclose(
        box_ops.iou(boxes, boxes), mask.iou(sized(boxes), sized(boxes), [0] * 30)
    )
    kept = list(cv2.dnn.NMSBoxes(sized(boxes), scores.tolist(), 0, 0.3))
    np.testing.assert_array_equal(box_ops.suppress(boxes, scores, 0.3)[0], boxes[kept])


def test_merging_averages_a_signs_boxes_and_drops_its_face():
    boxes = np.array([[0, 0, 40, 40], [4, 0, 44, 40], [12, 12, 28, 28], [0, 40, 40, 80.0]])
    merged, scores = box_ops.suppress(boxes, np.array([0.9, 0.9, 0.5, 0.7]), 0.5, merge=True)
    np.testing.assert_allclose(merged, [[2, 0, 42, 40], [0, 40, 40, 80]])
    assert scores.tolist() == [0.9, 0.7]


def coco(annotations):
    annotations = [{**a, "id": i, "area": 1} for i, a in enumerate(annotations, 1)]
    held = COCO()
    held.dataset = {
        "images": [{"id": i} for i in range(12)],
        "categories": [{"id": i} for i in range(4)],
        "annotations": annotations,
    }
    held.createIndex()
    return held


@given(seeds)
def test_the_figures_are_those_of_pycocotools(seed):
    rng, found, truth, theirs, true = np.random.default_rng(seed), [], [], [], []
    for scene in range(12):
        boxes = random_boxes(rng, rng.integers(5))
        truth.append(Boxes(boxes, rng.integers(-1, 3, len(boxes))))
        near = np.concatenate([boxes, boxes, random_boxes(rng, 2)])
        keys = np.concatenate([truth[-1].keys.clip(0), rng.integers(4, size=len(boxes) + 2)])
        found.append(Boxes(near + rng.normal(0, 3, near.shape), keys, rng.random(len(near))))
        for box, key in zip(sized(boxes), truth[-1].keys.tolist(), strict=True):
            true += [
                {"image_id": scene, "category_id": k, "bbox": box, "iscrowd": key < 0}
                for k in (range(4) if key < 0 else [key])
            ]
        for box, key, score in zip(
            sized(found[-1].boxes), keys.tolist(), found[-1].scores, strict=True
        ):
            theirs.append({"image_id": scene, "category_id": key, "bbox": box, "score": score})
    peer = COCOeval(coco(true), coco(theirs), "bbox")
    peer.params.iouThrs, peer.params.areaRng, peer.params.maxDets = [0.5], [[0, 9]], [100]
    peer.evaluate()
    peer.accumulate()
    matches, curves = detection.match(found, truth, 4), peer.eval["precision"]
    assert detection.mean_average_precision(matches) == pytest.approx(curves[curves >= 0].mean())
    images = [image for image in peer.evalImgs if image]
    counted = (
        np.concatenate(
            [image["dtMatches"][0][~image["dtIgnore"][0].astype(bool)] for image in images]
        )
        > 0
    )
    precision, recall = counted.mean(), counted.sum() / sum(not each["iscrowd"] for each in true)
    assert detection.rates(matches) == pytest.approx(
        {"precision": precision, "recall": recall, "f1": 2 / (1 / precision + 1 / recall)}
    )

    repeats = rng.integers(3, size=12)
    again = [[part[i] for i in np.repeat(range(12), repeats)] for part in (found, truth)]
    assert detection.mean_average_precision(matches, repeats) == pytest.approx(
        detection.mean_average_precision(detection.match(*again, 4))
    )


def test_the_interval_holds_the_figure_and_narrows_with_more_scenes():
    box, widths = np.array([[0, 0, 9, 9.0]]), []
    for count in (20, 200):
        found = [
            Boxes(box + 50 * (i % 4 == 0), np.array([0]), np.array([1 - i / count]))
            for i in range(count)
        ]
        matches = detection.match(found, [Boxes(box, np.array([0]))] * count, 1)
        low, high = detection.interval(matches)
        assert low < detection.mean_average_precision(matches) < high
        widths.append(high - low)
    assert widths[1] < widths[0] / 2


@given(st.integers(1, 900), st.integers(1, 900))
def test_each_point_of_an_image_is_one_tiles_own(height, width):
    pixels = np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)
    tiles = pyramid.Tiles(pixels)
    points = np.indices((64, 64)).reshape(2, -1).T * 4
    rows, cells = np.repeat(range(len(tiles)), len(points)), np.tile(points, (len(tiles), 1))
    boxes, is_own = tiles.in_image(rows, cells, np.hstack([cells, cells + 1]))
    chosen = is_own & (box_ops.sizes(boxes) == 1)
    x, y = boxes[chosen, :2].T
    assert sorted(zip(x, y, strict=True)) == [
        (i, j) for i in range(0, width, 4) for j in range(0, height, 4)
    ]
    np.testing.assert_array_equal(
        tiles[:][rows[chosen], cells[chosen, 1], cells[chosen, 0]], pixels[y, x]
    )
