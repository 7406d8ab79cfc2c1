import itertools

import cv2
import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from tsr_jax.configs import hog_surf

from tsr_jax.data import builtin
from tsr_jax.encoders import plain
from tsr_jax.features import hog, surf
from tsr_jax.ops.kmeans import kmeans
from tsr_jax.training.task import Task

SIZE = 96


def hog_by_loops(image):
    mirrored = np.pad(image.astype(float), 1, mode="reflect")
    dx, dy = mirrored[1:-1, 2:] - mirrored[1:-1, :-2], mirrored[2:, 1:-1] - mirrored[:-2, 1:-1]
    size, place = np.hypot(dx, dy), np.arctan2(dy, dx) % np.pi * 9 / np.pi - 0.5
    blocks = []
    for left, top in itertools.product(*(range(0, side - 7, 4) for side in image.shape[::-1])):
        block = np.zeros((2, 2, 9))
        for x, y, column, row in itertools.product(range(8), range(8), (0, 1), (0, 1)):
            weight = size[top + y, left + x] * np.exp(-((x - 4) ** 2 + (y - 4) ** 2) / 8)
            weight *= max(0, 1 - abs(x - 1.5 - 4 * column) / 4) * max(
                0, 1 - abs(y - 1.5 - 4 * row) / 4
            )
            low, share = divmod(place[top + y, left + x], 1)
            block[column, row, [int(low) % 9, int(low + 1) % 9]] += (
                weight * (1 - share),
                weight * share,
            )
        block = np.minimum(block / (np.linalg.norm(block) + 3.6), 0.2)
        blocks.append(block.ravel() / (np.linalg.norm(block) + 1e-3))
    return np.concatenate(blocks)


@given(st.integers(0, 999), st.sampled_from([1, 3, 256]))
def test_hog_equals_its_definition(seed, levels):
    image = np.random.default_rng(seed).integers(0, levels, (12, 16), np.uint8)
    np.testing.assert_allclose(hog.describe(image[None])[0], hog_by_loops(image), atol=1e-3)


def test_hog_is_the_same_in_any_batch_and_has_a_gradient():
    images = np.random.default_rng(0).integers(0, 256, (hog.CPU_CHUNK + 5, 32, 32), np.uint8)
    np.testing.assert_allclose(hog.describe(images)[-6:], hog.describe(images[-6:]), atol=1e-6)
    assert hog.describe(images[:0]).shape == (0, 1764)
    assert np.isfinite(jax.grad(lambda x: hog.describe(x).sum())(np.zeros((1, 8, 8)))).all()
    with pytest.raises(ValueError, match="expected"):
        hog.describe(np.zeros((2, 32, 32, 3)))


def test_the_hessian_is_that_of_box_filters():
    image = np.random.default_rng(0).uniform(0, 255, (20, 24)).astype(np.float32)
    yy, xy = np.zeros((2, 9, 9))
    yy[:, 2:7] = np.repeat([1, -2, 1], 3)[:, None]
    xy[1:8, 1:8] = np.outer(*[[1, 1, 1, 0, -1, -1, -1]] * 2)
    a, b, c = (
        cv2.filter2D(image, -1, k / 81, borderType=cv2.BORDER_REPLICATE) for k in (yy, yy.T, xy)
    )
    ours = surf.hessian(surf.integral_image(image, 5), 5, 9, 1)
    np.testing.assert_allclose(ours, a * b - (0.9 * c) ** 2, atol=0.02)


def extract(*images):
    return jax.device_get(surf.extract(np.float32(images), 16))


@given(st.floats(30, 60), st.floats(30, 60), st.sampled_from([-200, 200]))
def test_blobs_are_found_where_they_are_and_at_their_scale(x, y, height):
    squared = np.square(np.mgrid[:SIZE, :SIZE] - np.array([y, x])[:, None, None]).sum(0)
    points = extract(*(height * np.exp(-squared / (2 * sigma**2)) for sigma in (3.5, 7)))
    np.testing.assert_allclose(points.x[:, 0], x, atol=0.6)
    np.testing.assert_allclose(points.y[:, 0], y, atol=0.6)
    assert points.scale[1, 0] / points.scale[0, 0] == pytest.approx(2, rel=0.15)


@pytest.mark.parametrize(("turn", "zoom"), [(90, 1), (30, 1), (0, 1.3), (-50, 0.8)])
def test_points_and_descriptors_repeat_under_rotation_and_scale(turn, zoom):
    matrix, matched = cv2.getRotationMatrix2D(((SIZE - 1) / 2,) * 2, turn, zoom), []
    for design in builtin.DESIGNS[::10]:
        grey = cv2.resize(builtin.draw(design)[..., 1], (64, 64), interpolation=cv2.INTER_AREA)
        image = np.pad(grey, 16)
        points = extract(image, cv2.warpAffine(image, matrix, image.shape))
        before, after = np.stack([points.x, points.y], 2)
        nearest = np.linalg.norm(
            points.descriptors[0][:, None] - points.descriptors[1], axis=2
        ).argmin(1)
        matched += list(
            np.linalg.norm(before @ matrix[:, :2].T + matrix[:, 2] - after[nearest], axis=1) < 3
        )
    assert np.mean(matched) > 0.35  # Chance is 1 in 16, and symmetric signs have twin points.


def test_flat_and_nearly_flat_images_have_a_defined_summary():
    flat, spot = np.full((2, SIZE, SIZE), 77.0)
    cv2.circle(spot, (40, 40), 4, 100.0, -1)
    points = extract(flat, spot)
    summary = np.asarray(surf.summarise(points))
    assert points.valid[0].sum() == 0 < points.valid[1].sum() < 8
    assert not summary[0].any()
    np.testing.assert_allclose(summary[1], points.descriptors[1, :8], atol=1e-6)


def test_centres_come_strongest_first():
    descriptors = np.eye(64, dtype=np.float32)[[[0, 1, 1, 1]]]
    response = np.float32([[5, 4, 3, 2]])
    points = surf.Points(*[response] * 5, descriptors, response > 0)
    np.testing.assert_array_equal(surf.summarise(points, 2)[0], descriptors[0, [1, 0]])


@given(st.integers(0, 999))
def test_kmeans_takes_scikit_learns_steps(seed):
    x = np.random.default_rng(seed).normal(size=(60, 3)).astype(np.float32)
    expected = KMeans(4, init=x[:4], n_init=1, max_iter=3, tol=0).fit(x).cluster_centers_
    np.testing.assert_allclose(kmeans(x, x[:4], 3)[0], expected, atol=1e-5)


def test_principal_components_are_scikit_learns():
    images = np.random.default_rng(0).normal(size=(30, 32, 32, 1)).repeat(3, 3).astype(np.float32)
    config = plain.Config("pixels", 4)
    ours = plain.Encoder(config).apply(plain.fit(config, images), images)["embedding"]
    expected = PCA(4, svd_solver="full").fit_transform(images[..., 0].reshape(30, -1))
    np.testing.assert_allclose(np.abs(ours), np.abs(expected), atol=0.02)


@pytest.mark.parametrize("preset", ["", "paper"])
@pytest.mark.parametrize(("network", "published"), [("branched", 1_583_947), ("basic", 8_543_467)])
def test_the_networks_have_the_papers_sizes(preset, network, published):
    config = hog_surf.get_config(preset)
    config.encoder.network = network
    params = jax.eval_shape(Task(config, 43).random_weights, jax.random.key(0))[0]
    assert sum(value.size for value in params.values()) == pytest.approx(published, rel=0.05)
