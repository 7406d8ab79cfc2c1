import dataclasses
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special

from tsr_jax.encoders import backbones, mamba, siamese

KEY = jax.random.key(0)
SMALL = siamese.Config(
    backbone="alexnet",
    backbone_width=0.03,
    mamba=mamba.Config(width=8, depths=(1, 1), state=2),
    features=8,
)


def shapes(module, size=32):
    return jax.eval_shape(module.init_with_output, KEY, jnp.zeros((2, size, size, 3)))


def parameter_count(module):
    return sum(leaf.size for leaf in jax.tree.leaves(shapes(module)[1]["params"]))


def test_mamba_has_the_published_parameter_counts():
    original = parameter_count(mamba.Mamba(mamba.Config(use_ds_block=False)))
    assert original == 14_452_608
    assert original - parameter_count(mamba.Mamba(mamba.Config())) == 6_937_344


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("vgg16", 14_714_688),
        ("resnet50", 23_508_032),
        ("mobilenetv2", 2_223_872),
        ("alexnet", 3_747_200),
    ],
)
def test_backbones_have_their_known_parameter_counts(name, count):
    assert parameter_count(backbones.Backbone(name)) == count


@pytest.mark.parametrize("size", [33, 224])
@pytest.mark.parametrize("backbone", backbones.PLANS)
def test_any_input_size_gives_one_vector(backbone, size):
    vectors, _ = shapes(siamese.Encoder(dataclasses.replace(SMALL, backbone=backbone)), size)
    assert {name: v.shape for name, v in vectors.items()} == dict.fromkeys(
        ("embedding", "cnn", "mamba"), (2, 8)
    )


def test_ablations_remove_their_part():
    def parts(**changes):
        return set(shapes(siamese.Encoder(dataclasses.replace(SMALL, **changes)))[1]["params"])

    assert parts() - parts(use_hnfr=False) == {"fusion"}
    assert parts() - parts(use_mamba=False) == {"fusion", "mamba", "mamba_branch"}


def test_four_directions_read_rows_and_columns_both_ways():
    x = jnp.arange(6.0).reshape(1, 2, 3, 1)
    sequences = mamba.to_sequences(x)
    assert sequences[:, 0, :, 0].tolist() == [
        [0, 1, 2, 3, 4, 5],
        [0, 3, 1, 4, 2, 5],
        [5, 4, 3, 2, 1, 0],
        [5, 2, 4, 1, 3, 0],
    ]
    np.testing.assert_array_equal(mamba.from_sequences(sequences, height=2), 4 * x)


def test_shuffle_is_a_channel_shuffle_in_two_groups():
    x = np.arange(12.0).reshape(2, 6)
    expected = x.reshape(2, 2, 3).swapaxes(1, 2).reshape(2, 6)
    np.testing.assert_array_equal(mamba.shuffle(x[:, :3], x[:, 3:]), expected)


def test_patch_merging_keeps_neighbours_together_and_pads():
    merged = mamba.space_to_depth(jnp.arange(1.0, 7).reshape(1, 2, 3, 1), 2)
    assert merged[0, 0].tolist() == [[1, 2, 4, 5], [3, 0, 6, 0]]


def test_scan_starts_as_mamba_does_and_either_form_can_be_forced():
    x = jax.random.normal(KEY, (2, 3, 4, 8))
    scans = [mamba.FourWayScan(mamba.Config(scan=form), 1) for form in ("sequential", "parallel")]
    variables = jax.jit(scans[0].init)(KEY, x)
    steps = np.logaddexp(0, variables["params"]["step_bias"])
    assert 0.999e-3 < steps.min() < steps.max() < 0.1001
    np.testing.assert_allclose(np.exp(variables["params"]["log_rates"][3, 5]), range(1, 17), 1e-5)
    np.testing.assert_allclose(*(jax.jit(scan.apply)(variables, x) for scan in scans), atol=1e-5)
    assert len({str(jax.make_jaxpr(scan.apply)(variables, x)) for scan in scans}) == 2


def test_hnfr_follows_the_papers_equations():
    rng = np.random.default_rng(0)
    y1, y2 = rng.standard_normal((2, 5, 4))
    a, w1, w2, b1, b2 = map(rng.standard_normal, [(4, 1), (8, 4), (12, 4), 4, 4])
    z1 = np.maximum(np.hstack([y1 * special.expit(y1 @ a), y2]) @ w1 + b1, 0)
    z2 = np.maximum(np.hstack([z1, y1, y2]) @ w2 + b2, 0)
    params = {
        "attention": {"kernel": a},
        "first": {"kernel": w1, "bias": b1},
        "second": {"kernel": w2, "bias": b2},
    }
    fused = siamese.HNFR().apply({"params": params}, jnp.asarray(y1), jnp.asarray(y2))
    np.testing.assert_allclose(fused, z2, atol=1e-5)


def test_pure_packages_load_no_data_or_checkpoint_library():
    code = (
        "import sys, tsr_jax.encoders.siamese, tsr_jax.heads.gallery;"
        "print({'orbax.checkpoint', 'cv2', 'huggingface_hub', 'tsr_jax.data'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
