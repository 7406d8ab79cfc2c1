"""Convolution: native on accelerators, and rewritten on CPU, where XLA's have cliffs.

Images are [batch, height, width, channels]. Kernels are square and odd, and are padded with
`size // 2` zeros on each side, as the ImageNet weights expect.
"""

import functools

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

from tsr_jax.ops import winograd
from tsr_jax.ops.forms import across_cpus, by_platform

# With fewer channels, Winograd's transforms cost more than the multiplications that they save.
MIN_WINOGRAD_CHANNELS = 16


def plain_conv(x: Array, kernel: Array, stride: int = 1) -> Array:
    """XLA's convolution. A kernel with one input channel for a wider image is depthwise."""
    return lax.conv_general_dilated(
        x,
        kernel,
        (stride, stride),
        [(size // 2, size // 2) for size in kernel.shape[:2]],
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
        feature_group_count=x.shape[3] // kernel.shape[2],
    )


@jax.jit(static_argnames="stride")
def conv(
    x: Float[Array, "batch height width inputs"],
    kernel: Float[Array, "size size _ outputs"],
    stride: int = 1,
) -> Float[Array, "batch _ _ outputs"]:
    """`plain_conv`, by the fastest route for the platform and the shape.

    >>> conv(jnp.ones((1, 2, 2, 1)), jnp.ones((3, 3, 1, 1))).ravel().tolist()
    [4.0, 4.0, 4.0, 4.0]
    """
    return by_platform(
        x,
        kernel,
        cpu=functools.partial(_cpu_conv, stride=stride),
        default=functools.partial(plain_conv, stride=stride),
    )


def unpadded_conv(x: Array, kernel: Array) -> Array:
    """Only where the kernel lies wholly on the image."""
    return lax.conv_general_dilated(
        x, kernel, (1, 1), "VALID", dimension_numbers=("NHWC", "HWIO", "NHWC")
    )


def _cpu_conv(x: Array, kernel: Array, stride: int) -> Array:
    size, _, inputs, outputs = kernel.shape
    if inputs == 1 and outputs == x.shape[3]:
        return _depthwise(x, kernel, stride)
    if inputs != x.shape[3]:
        return plain_conv(x, kernel, stride)
    pays = size == 3 and stride == 1 and inputs >= MIN_WINOGRAD_CHANNELS and min(x.shape[1:3]) > 1
    if pays and x.dtype.itemsize >= 4:
        return winograd.conv3x3(x, kernel)
    return _patch_product(x, kernel, stride)


def _live_taps(length: int, size: int, stride: int) -> range:
    """The kernel offsets along one axis that meet data. On tiny maps most meet only padding."""
    last_centre = (length - 1) // stride * stride
    return range(max(0, size // 2 - last_centre), min(size, size // 2 + length))


def _padded(x: Array, size: int) -> Array:
    return jnp.pad(x, ((0, 0), (size // 2,) * 2, (size // 2,) * 2, (0, 0)))


def _taps(x: Array, size: int, stride: int) -> dict[tuple[int, int], Array]:
    """What each live kernel offset sees, in the shape of the output map."""
    _, height, width, _ = x.shape
    x = _padded(x, size)
    return {
        (i, j): x[:, i : i + height : stride, j : j + width : stride]
        for i in _live_taps(height, size, stride)
        for j in _live_taps(width, size, stride)
    }


def _patch_product(x: Array, kernel: Array, stride: int) -> Array:
    rows, columns = (_live_taps(length, len(kernel), stride) for length in x.shape[1:3])
    _, height, width, _ = x.shape
    padded = _padded(x, len(kernel))
    strips = jnp.concatenate([padded[:, :, j : j + width : stride] for j in columns], axis=3)
    patches = jnp.concatenate([strips[:, i : i + height : stride] for i in rows], axis=3)
    live = kernel[rows.start : rows.stop, columns.start : columns.stop]
    y = patches.reshape(-1, patches.shape[3]) @ live.reshape(-1, kernel.shape[3])
    return y.reshape(*patches.shape[:3], -1)


def _depthwise_forward(x: Array, kernel: Array, stride: int) -> tuple[Array, tuple[Array, Array]]:
    terms = [seen * kernel[tap][None, None] for tap, seen in _taps(x, len(kernel), stride).items()]
    return functools.reduce(jnp.add, terms), (x, kernel)


def _depthwise_backward(stride: int, saved: tuple[Array, Array], dy: Array) -> tuple[Array, Array]:
    x, kernel = saved
    gaps = [(0, (length - 1) % stride, stride - 1) for length in x.shape[1:3]]
    spread = lax.pad(dy, jnp.zeros((), dy.dtype), [(0, 0, 0), *gaps, (0, 0, 0)])
    dx, _ = _depthwise_forward(spread, kernel[::-1, ::-1], 1)
    return dx, _depthwise_kernel_gradient(x, dy, len(kernel), stride)


def _depthwise_kernel_gradient(x: Array, dy: Array, size: int, stride: int) -> Array:
    rows, columns = (_live_taps(length, size, stride) for length in x.shape[1:3])
    padded = _padded(x, size)

    def one_tap(tap: Array) -> Array:
        start = (jnp.int32(0), tap[0], tap[1], jnp.int32(0))
        seen = lax.dynamic_slice(padded, start, x.shape, allow_negative_indices=False)
        return (seen[:, ::stride, ::stride] * dy).sum((1, 2) if across_cpus.value else (0, 1, 2))

    # Written out, the taps would each recompute their input, and take long to compile.
    live = lax.map(one_tap, jnp.array([(i, j) for i in rows for j in columns], jnp.int32))
    dead = [(taps.start, size - taps.stop) for taps in (rows, columns)]
    live = live.reshape(len(rows), len(columns), -1, x.shape[3]).sum(2, keepdims=True)
    return jnp.pad(live, [*dead, (0, 0), (0, 0)])


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def _depthwise(x: Array, kernel: Array, stride: int) -> Array:
    return _depthwise_forward(x, kernel, stride)[0]


_depthwise.defvjp(_depthwise_forward, _depthwise_backward)
