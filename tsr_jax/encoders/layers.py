"""Layers that keep float32 parameters and compute in the dtype of their input."""

from collections.abc import Callable

import flax.linen as nn
from jax import Array

from tsr_jax.ops.conv import conv

EPSILON = 1e-5


class Conv(nn.Module):
    features: int
    size: int = 1
    stride: int = 1
    depthwise: bool = False
    use_bias: bool = True

    @nn.compact
    def __call__(self, x: Array) -> Array:
        shape = (self.size, self.size, 1 if self.depthwise else x.shape[3], self.features)
        kernel = self.param("kernel", nn.initializers.he_uniform(), shape)
        y = conv(x, kernel.astype(x.dtype), self.stride)
        if self.use_bias:
            bias = self.param("bias", nn.initializers.zeros, (self.features,))
            y += bias.astype(x.dtype)[None, None, None]
        return y


class ConvNorm(nn.Module):
    """A convolution, batch normalisation and, if given, an activation."""

    features: int
    size: int = 1
    stride: int = 1
    depthwise: bool = False
    use_bias: bool = False
    activation: Callable[[Array], Array] | None = nn.relu

    @nn.compact
    def __call__(self, x: Array, train: bool) -> Array:
        x = Conv(self.features, self.size, self.stride, self.depthwise, self.use_bias, name="conv")(
            x
        )
        x = batch_norm(x, train, "norm")
        return self.activation(x) if self.activation else x


def dense(x: Array, features: int, name: str, use_bias: bool = True) -> Array:
    layer = nn.Dense(
        features, use_bias, x.dtype, kernel_init=nn.initializers.lecun_uniform(), name=name
    )
    # XLA's CPU products transpose their operands for gradients unless they are plain matrices.
    return layer(x.reshape(-1, x.shape[-1])).reshape(*x.shape[:-1], features)


def batch_norm(x: Array, train: bool, name: str) -> Array:
    return nn.BatchNorm(not train, momentum=0.9, epsilon=EPSILON, dtype=x.dtype, name=name)(x)


def layer_norm(x: Array, name: str) -> Array:
    return nn.LayerNorm(EPSILON, dtype=x.dtype, name=name)(x)
