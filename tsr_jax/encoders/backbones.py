"""The four interchangeable CNNs, without their classifiers.

Each is five stages of blocks, named `stage0_0` and onward. Stages are the units of unfreezing.
"""

import functools
from collections.abc import Callable

import flax.linen as nn
from jax import Array
from jaxtyping import Float

from tsr_jax.encoders.layers import Conv, ConvNorm, batch_norm
from tsr_jax.ops.pool import max_pool

Stages = list[list[Callable[..., nn.Module]]]
Scale = Callable[[int], int]


class ConvBlock(nn.Module):
    features: int
    size: int = 3
    stride: int = 1
    pool: int = 0
    norm: bool = False

    @nn.compact
    def __call__(self, x: Array, train: bool) -> Array:
        x = Conv(self.features, self.size, self.stride, name="conv")(x)
        # Pooling commutes with ReLU, and leaves it a quarter of the work.
        x = max_pool(x, self.pool) if self.pool else x
        return nn.relu(batch_norm(x, train, "added_norm") if self.norm else x)


class ResNetStem(nn.Module):
    features: int

    @nn.compact
    def __call__(self, x: Array, train: bool) -> Array:
        return max_pool(ConvNorm(self.features, 7, 2, name="stem")(x, train), 3)


class Bottleneck(nn.Module):
    width: int
    stride: int

    @nn.compact
    def __call__(self, x: Array, train: bool) -> Array:
        y = ConvNorm(self.width, name="reduce")(x, train)
        y = ConvNorm(self.width, 3, self.stride, name="spatial")(y, train)
        y = ConvNorm(4 * self.width, activation=None, name="expand")(y, train)
        if self.stride > 1 or x.shape != y.shape:
            x = ConvNorm(4 * self.width, 1, self.stride, activation=None, name="shortcut")(x, train)
        return nn.relu(x + y)


class InvertedResidual(nn.Module):
    features: int
    stride: int
    residual: bool
    expansion: int = 6

    @nn.compact
    def __call__(self, x: Array, train: bool) -> Array:
        y, wide = x, self.expansion * x.shape[3]
        if self.expansion > 1:
            y = ConvNorm(wide, activation=nn.relu6, name="expand")(y, train)
        y = ConvNorm(wide, 3, self.stride, True, activation=nn.relu6, name="depthwise")(y, train)
        y = ConvNorm(self.features, activation=None, name="project")(y, train)
        return x + y if self.residual else y


def _vgg16(scale: Scale, norm: bool) -> Stages:
    return [
        [
            functools.partial(ConvBlock, scale(width), pool=pool, norm=norm)
            for pool in [0] * (depth - 1) + [2]
        ]
        for width, depth in ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3))
    ]


def _resnet50(scale: Scale, norm: bool) -> Stages:
    stages: Stages = [[functools.partial(ResNetStem, scale(64))]]
    for width, depth, stride in ((64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2)):
        strides = [stride] + [1] * (depth - 1)
        stages.append([functools.partial(Bottleneck, scale(width), step) for step in strides])
    return stages


def _mobilenetv2(scale: Scale, norm: bool) -> Stages:
    def repeat(width: int, depth: int, stride: int) -> list[Callable[..., nn.Module]]:
        block = functools.partial(InvertedResidual, scale(width))
        first, later = functools.partial(block, stride, False), functools.partial(block, 1, True)
        return [first, *[later] * (depth - 1)]

    stem = functools.partial(ConvNorm, scale(32), 3, 2, activation=nn.relu6)
    top = functools.partial(ConvNorm, scale(1280), activation=nn.relu6)
    return [
        [stem, functools.partial(InvertedResidual, scale(16), 1, False, expansion=1)],
        repeat(24, 2, 2),
        repeat(32, 3, 2),
        [*repeat(64, 4, 2), *repeat(96, 3, 1)],
        [*repeat(160, 3, 2), *repeat(320, 1, 1), top],
    ]


def _alexnet(scale: Scale, norm: bool) -> Stages:
    layers = ((96, 11, 4, 3), (256, 5, 1, 3), (384, 3, 1, 0), (384, 3, 1, 0), (256, 3, 1, 3))
    return [
        [functools.partial(ConvBlock, scale(width), size, stride, pool, norm)]
        for width, size, stride, pool in layers
    ]


PLANS = {"vgg16": _vgg16, "resnet50": _resnet50, "mobilenetv2": _mobilenetv2, "alexnet": _alexnet}


class Backbone(nn.Module):
    """Gives the last feature map.

    `width` multiplies the channels of every layer. `add_norm` puts batch normalisation into VGG-16
    and AlexNet, which have none of their own.
    """

    architecture: str
    width: float = 1.0
    add_norm: bool = False

    @nn.compact
    def __call__(self, x: Float[Array, "b h w 3"], train: bool = False) -> Float[Array, "b _ _ c"]:
        stages = PLANS[self.architecture](
            lambda channels: max(8, round(channels * self.width)), self.add_norm
        )
        for stage, blocks in enumerate(stages):
            for index, block in enumerate(blocks):
                x = block(name=f"stage{stage}_{index}")(x, train)
        return x
