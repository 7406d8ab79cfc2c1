import dataclasses

import cv2
import jax
import numpy as np
import pytest

from tsr_jax.data import augment, camera, images, preprocess
from tsr_jax.data.dataset import SignClass
from tsr_jax.data.sampling import Sampler
from tsr_jax.data.split import Rows, Split
from tsr_jax.training.objectives import pairs

PIXELS = np.random.default_rng(0).integers(0, 256, (8, 32, 32, 3), np.uint8)
NOTHING = augment.Config(*[0.0] * len(dataclasses.fields(augment.Config)))
augmented = jax.jit(augment.augment, static_argnums=0)


def test_no_augmentation_changes_nothing():
    np.testing.assert_allclose(augmented(NOTHING, jax.random.key(0), PIXELS), PIXELS, atol=1e-2)


def test_augmentation_is_seeded_in_range_and_differs_by_image():
    same = np.repeat(PIXELS[:1], 8, axis=0)
    first, again, other = (augmented(augment.Config(), jax.random.key(k), same) for k in (0, 0, 1))
    np.testing.assert_array_equal(first, again)
    assert len({image.tobytes() for image in (*first, *other)}) == 16
    assert 0 <= first.min() < first.max() <= 255.001


def test_rotation_stays_within_its_limit():
    bars = np.zeros_like(PIXELS)
    bars[:, 15:17, 6:26] = 255
    turned = augmented(dataclasses.replace(NOTHING, rotation=20.0), jax.random.key(0), bars)
    moments = [cv2.moments(np.array(image[..., 0])) for image in turned]
    angles = np.abs(
        [np.degrees(np.arctan2(2 * m["mu11"], m["mu20"] - m["mu02"]) / 2) for m in moments]
    )
    assert 10 < angles.max() < 20.5


def test_resizing_cuts_the_margin_and_does_not_alias():
    image = np.full((400, 1000, 3), 255, np.uint8)
    image[40:-40:2, 100:-100] = 0
    small = np.asarray(images.resize(image, 40, margin=0.15))
    assert small.shape == (40, 40, 3)
    np.testing.assert_allclose(small, 127.5, atol=2)


def test_normalisation():
    by_log = preprocess.normalize(preprocess.Config(), np.stack([PIXELS[0], 0 * PIXELS[0]]))
    np.testing.assert_allclose(by_log.mean((1, 2, 3)), 0, atol=1e-3)
    np.testing.assert_allclose(by_log.std((1, 2, 3)), [1, 0], atol=1e-2)
    white = preprocess.normalize(
        preprocess.Config(normalization="imagenet"), np.full((1, 1, 1, 3), 255)
    )
    np.testing.assert_allclose(white.ravel(), [2.2489, 2.4286, 2.64], atol=1e-4)


def sampler(counts, mirrors, balance=0.5):
    """Its images hold their class in the left pixel, and 99 in the right one."""
    labels = np.repeat(np.arange(len(counts)), counts)
    images = np.stack([labels, np.full_like(labels, 99)], 1)[:, None, :, None]
    classes = [SignClass(str(i), "", mirror=mirror) for i, mirror in enumerate(mirrors)]
    return Sampler(
        Split(labels, Rows(images, np.arange(len(labels))), labels, labels),
        classes,
        balance,
        flip=0.5,
    )


def test_only_mirror_classes_are_flipped_and_they_swap():
    draw = sampler([3, 3, 3, 3, 3], ["1", "0", "2", "", "absent"]).draw
    seen = [
        set(map(tuple, draw(np.random.default_rng(0), np.full(50, label))[:, 0, :, 0].tolist()))
        for label in range(5)
    ]
    assert seen == [
        {(0, 99), (99, 1)},
        {(1, 99), (99, 0)},
        {(2, 99), (99, 2)},
        {(3, 99)},
        {(4, 99)},
    ]


@pytest.mark.parametrize(
    ("balance", "shares"), [(0, [0.1, 0.9]), (0.5, [0.25, 0.75]), (1, [0.5, 0.5])]
)
def test_class_balance(balance, shares):
    np.testing.assert_allclose(sampler([1, 9], ["", ""], balance).class_shares, shares)


@pytest.mark.parametrize(("mode", "same"), [("all", 32), ("drawn", 16)])
def test_share_of_same_class_pairs(mode, same):
    labels = pairs.draw_labels(
        pairs.Config(mode), np.random.default_rng(0), np.array([0.9, 0.1]), 64
    )
    assert (labels[:32] == labels[32:]).sum() == same


def test_a_distant_view_keeps_colours_and_loses_detail():
    image = np.full((48, 48, 3), (200, 100, 40), np.uint8)
    image[:, ::2] //= 2
    views = np.stack([camera.distant(np.random.default_rng(seed), image) for seed in range(30)])
    np.testing.assert_allclose(np.median(views.mean((1, 2)), 0), image.mean((0, 1)), rtol=0.1)
    assert np.abs(np.diff(views.astype(int), axis=2)).mean() < 0.2 * image.mean()
