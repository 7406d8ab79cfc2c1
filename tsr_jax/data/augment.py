"""Random changes of view, focus and light, computed on the training device."""

import functools

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Shaped

from tsr_jax.settings import bounded, fraction, settings


@settings
class Config:
    """The first four are the largest change; the others are the share of images changed."""

    rotation: float = bounded(10.0, 0, 180)  # Degrees.
    zoom: float = fraction(0.18)  # Of the logarithm of the scale.
    shear: float = fraction(0.08)  # Also stretches.
    shift: float = fraction(0.08)  # Of the side.
    flip: float = fraction(0.5)  # Only where the mirror image is a known class: see `sampling`.
    focus: float = fraction(0.5)
    light: float = fraction(0.6)
    patch: float = fraction(0.4)
    vivid: float = fraction(0.0)
    dapple: float = fraction(0.0)
    loose: float = fraction(0.0)  # Shrunk and surrounded by clutter: see `sampling`.
    distant: float = fraction(0.0)  # Of large crops: as from far away, see `camera`.
    lettering: float = fraction(0.0)  # Of a public set's speed limits: drawn in another typeface.


def _between(key: Array, low: float, high: float, shape: tuple[int, ...] = ()) -> Array:
    return jax.random.uniform(key, shape, minval=low, maxval=high)


def _rotation(angle: Array) -> Array:
    return jnp.array([[jnp.cos(angle), -jnp.sin(angle)], [jnp.sin(angle), jnp.cos(angle)]])


def _grid(size: int, matrix: Array, offset: Array) -> Float[Array, "2 size size"]:
    """An affine map of pixel centres, in units of the side and from the middle of the image."""
    axis = (jnp.arange(size, dtype=jnp.float32) - (size - 1) / 2) / size
    grid = jnp.stack(jnp.meshgrid(axis, axis, indexing="ij"))
    return jnp.tensordot(matrix, grid, 1, precision="highest") + offset[:, None, None]


def _warp(config: Config, key: Array, image: Array) -> Array:
    draws, size = _between(key, -1, 1, (8,)), len(image)
    matrix = _rotation(jnp.deg2rad(config.rotation * draws[0])) * jnp.exp(config.zoom * draws[1])
    matrix += config.shear * draws[2:6].reshape(2, 2)
    source = list(_grid(size, matrix, config.shift * draws[6:]) * size + (size - 1) / 2)
    sample = functools.partial(
        jax.scipy.ndimage.map_coordinates, coordinates=source, order=1, mode="nearest"
    )
    return jax.vmap(sample, 2, 2)(image)


def _focus(key: Array, image: Array) -> Array:
    """Blurs each axis by its own amount, as motion does, or sharpens what the warp has softened."""
    width_key, sign_key = jax.random.split(key)
    size = len(image)
    sigma = _between(width_key, 0.008, 0.03, (2, 1, 1)) * size
    index = jnp.arange(size, dtype=jnp.float32)
    weights = jax.nn.softmax(-0.5 * jnp.square((index[:, None] - index[None])[None] / sigma))
    blurred = jnp.einsum("ih,jw,hwc->ijc", weights[0], weights[1], image)
    return jnp.where(jax.random.bernoulli(sign_key), blurred, 2 * image - blurred)


def _light(key: Array, image: Array) -> Array:
    """Colour cast, fading, haze, noise and an exposure that may burn out the highlights."""
    keys = jax.random.split(key, 6)
    grey = image.mean(2, keepdims=True)
    image = grey + _between(keys[0], 0.5, 1.3) * (image - grey)
    image += _between(keys[1], 0, 1) ** 3 * grey.mean() / 2
    image *= jnp.exp(_between(keys[2], -0.12, 0.12, (1, 1, 3)) + _between(keys[3], -0.7, 0.3))
    noise = _between(keys[4], 0, 0.04) * image.mean()
    return image + noise * _between(keys[5], -1, 1, (*image.shape[:2], 1))


def _patch(key: Array, image: Array) -> Array:
    """A tilted rectangle: a shadow or a sunlit spot, or a smaller one that hides what is behind."""
    keys = jax.random.split(key, 6)
    opaque = jax.random.bernoulli(keys[0])
    turned = _rotation(_between(keys[1], 0, jnp.pi))
    grid = _grid(len(image), turned, _between(keys[2], -0.35, 0.35, (2,)))
    reach = _between(keys[3], 0.15, 1, (2, 1, 1)) * jnp.where(opaque, 0.16, 0.5)
    inside = (jnp.abs(grid) < reach).all(0)[..., None]
    gain = jnp.exp(_between(keys[4], -1.0, 0.6))
    colour = image.mean() * jnp.exp(_between(keys[5], -0.3, 0.3, (1, 1, 3)))
    return jnp.where(inside, gain * jnp.where(opaque, colour, image), image)


def _dapple(key: Array, image: Array) -> Array:
    """Sun through leaves: blotches of shade, with soft or hard edges."""
    keys = jax.random.split(key, 3)
    field = jax.image.resize(jax.random.normal(keys[0], (7, 7, 1)), (*image.shape[:2], 1), "linear")
    shade = jax.nn.sigmoid(field * _between(keys[1], 1, 12))
    return image * jnp.exp((0.3 - shade) * _between(keys[2], 0.2, 1.3))


def _vivid(key: Array, image: Array) -> Array:
    """Deep blacks and strong colours, as a phone's camera or a drawing has them."""
    keys = jax.random.split(key, 3)
    grey = image.mean(2, keepdims=True)
    image = grey + _between(keys[0], 1, 2.5) * (image - grey)
    black = grey.min() * _between(keys[1], 0.3, 1.3)
    return (image - black) * _between(keys[2], 200, 400) / jnp.maximum(grey.max() - black, 8)


def augment(
    config: Config, key: Array, images: Shaped[Array, "n s s 3"]
) -> Float[Array, "n s s 3"]:
    """Changes each image in its own way. Values are from 0 to 255, before and after."""

    def change_one(key: Array, image: Array) -> Array:
        key, warp_key = jax.random.split(key)
        image = image.astype(jnp.float32)
        if config.rotation or config.zoom or config.shear or config.shift:
            image = _warp(config, warp_key, image)
        for share, change in (
            (config.patch, _patch),
            *[(config.dapple, _dapple)] * bool(config.dapple),  # Unused, it takes no key.
            (config.focus, _focus),
            (config.light, _light),
            (config.vivid, _vivid),
        ):
            key, coin, change_key = jax.random.split(key, 3)
            if share:
                changed = change(change_key, image).clip(0, 255)
                image = jnp.where(jax.random.bernoulli(coin, share), changed, image)
        return image

    return jax.vmap(change_one)(jax.random.split(key, len(images)), images)
