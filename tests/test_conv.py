import functools

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

from tsr_jax.ops.conv import conv, plain_conv
from tsr_jax.ops.pool import max_pool, plain_max_pool

normal = functools.partial(np.random.default_rng(0).standard_normal, dtype=np.float32)


def assert_same_values_and_gradients(tuned, plain, *arrays):
    dy = normal(jax.eval_shape(plain, *arrays).shape)

    def both(function, dy, *arrays):
        y, backward = jax.vjp(function, *arrays)
        return y, *backward(dy)

    with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
        results = [jax.jit(both, static_argnums=0)(f, dy, *arrays) for f in (tuned, plain)]
    for ours, theirs in zip(*results, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=2e-5 * np.abs(theirs).max())


def check_conv(height, width, channels, size, stride, depthwise):
    kernel = normal((size, size, 1, channels) if depthwise else (size, size, channels, 5))
    forms = [functools.partial(form, stride=stride) for form in (conv, plain_conv)]
    assert_same_values_and_gradients(*forms, normal((4, height, width, channels)), kernel)


def test_conv_is_scipys_correlation():
    x, kernel = normal((1, 6, 7, 16)), normal((3, 3, 16, 1))
    planes = [signal.correlate2d(x[0, ..., i], kernel[..., i, 0], "same") for i in range(16)]
    np.testing.assert_allclose(conv(x, kernel)[0, ..., 0], sum(planes), atol=2e-4)


@pytest.mark.parametrize(("height", "width"), [(1, 1), (2, 2), (3, 4), (5, 2), (13, 8)])
def test_every_winograd_scheme(height, width):
    check_conv(height, width, 16, 3, 1, False)


@pytest.mark.parametrize(
    "case", [(9, 8, 3, 7, 2, False), (13, 13, 3, 11, 4, False), (7, 6, 8, 3, 2, True)]
)
def test_strided_layers_of_the_backbones(case):
    check_conv(*case)


@given(
    *[st.integers(1, 9)] * 2,
    st.sampled_from([1, 3, 16]),
    st.sampled_from([1, 3, 5]),
    st.integers(1, 3),
    st.booleans(),
)
def test_any_conv_matches_the_plain_form(height, width, channels, size, stride, depthwise):
    check_conv(height, width, channels, size, stride, depthwise)


@given(st.integers(2, 7), st.integers(2, 7))
def test_pooling_matches_the_plain_form_even_with_ties(height, width):
    forms = [functools.partial(form, size=2) for form in (max_pool, plain_max_pool)]
    assert_same_values_and_gradients(*forms, normal((2, height, width, 3)).round())


@pytest.mark.parametrize(("platform", "native"), [("cpu", False), ("cuda", True), ("tpu", True)])
def test_accelerators_keep_their_native_convolution(platform, native):
    exported = jax.export.export(jax.jit(lambda x, w: conv(x, w)), platforms=[platform])
    text = exported(normal((1, 8, 8, 16)), normal((3, 3, 16, 4))).mlir_module()
    assert ("stablehlo.convolution" in text) == native
