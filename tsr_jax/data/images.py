"""Finds, decodes and resizes images."""

import io
import math
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import Image, ImageOps

from tsr_jax.errors import UserError

ImageLike = np.ndarray | str | os.PathLike[str]

MAX_PIXELS = 128_000_000
FORMATS = ("PPM", "PNG", "JPEG", "WEBP", "BMP", "TIFF", "JPEG2000", "AVIF", "GIF")
# HEIC cannot be read. It is found all the same, so that a phone's photos are not skipped unsaid.
SUFFIXES = (
    *(".ppm", ".pgm", ".pnm", ".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".webp", ".bmp", ".tif"),
    *(".tiff", ".jp2", ".j2k", ".jpx", ".avif", ".gif", ".heic", ".heif"),
)
LITTER = (".", "__MACOSX", "__pycache__", "@eaDir")

SMALL_FILE = 1 << 16
_PLAIN_PPM = re.compile(rb"P6\s(\d{1,4})\s(\d{1,4})\s255\s")


def read(path: str | os.PathLike[str]) -> np.ndarray:
    """Gives upright RGB uint8 pixels, with anything transparent laid on white."""
    try:
        with open(path, "rb", buffering=0) as file:
            # Pillow takes longer to open a small PPM, as GTSRB's are, than to resize it.
            start = file.read(SMALL_FILE)
            if header := _PLAIN_PPM.match(start):
                shape = (int(header[2]), int(header[1]), 3)
                if 0 < math.prod(shape) <= len(start) - header.end():
                    return np.ndarray(shape, np.uint8, start, header.end())
            is_whole = len(start) < SMALL_FILE or not file.seekable()
            return decode(
                io.BytesIO(start + file.read()) if is_whole else io.BufferedReader(file), path
            )
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from error


def decode(stream: BinaryIO, name: object) -> np.ndarray:
    try:
        with Image.open(stream, formats=FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            ImageOps.exif_transpose(image, in_place=True)
            return _to_rgb(image, is_pgm=image.format == "PPM")
    except Image.UnidentifiedImageError as error:
        raise UserError(f"cannot read {name}: not an image in a known format") from error
    except Image.DecompressionBombError as error:
        raise UserError(f"cannot read {name}: over the limit of {MAX_PIXELS:,} pixels") from error
    except Exception as error:  # Pillow's decoders raise many kinds of error on damaged files.
        raise UserError(f"cannot read {name}: {error}") from error


def _to_rgb(image: Image.Image, is_pgm: bool) -> np.ndarray:
    if image.mode == "F" or (image.mode == "I" and not is_pgm):
        raise ValueError("32-bit pixels have no known range")
    if image.mode.startswith("I"):  # Pillow would clip 16-bit grey instead of scaling it.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def as_pixels(image: ImageLike) -> np.ndarray:
    """Reads a file, or checks an array."""
    pixels = read(image) if isinstance(image, str | os.PathLike) else np.asarray(image)
    if pixels.dtype != np.uint8 or pixels.ndim != 3 or pixels.shape[2] != 3 or not pixels.size:
        raise UserError(
            f"an image must be RGB uint8 of shape [height, width, 3], "
            f"not {pixels.dtype} of shape {list(pixels.shape)}"
        )
    return pixels


def as_list(images: ImageLike | Iterable[ImageLike]) -> list[ImageLike]:
    """One image stands for a list of one."""
    if isinstance(images, str | os.PathLike):
        return [images]
    if getattr(images, "ndim", None) == 3:
        return [np.asarray(images)]
    return list(images)


def path_of(image: ImageLike) -> str | None:
    return os.fspath(image) if isinstance(image, str | os.PathLike) else None


def resize(pixels: np.ndarray, size: int, margin: float = 0.0) -> Image.Image:
    """Cuts the margin off and stretches the rest to a square, by antialiased bicubic sampling."""
    height, width, _ = pixels.shape
    image = Image.frombytes("RGB", (width, height), np.ascontiguousarray(pixels))
    x, y = margin * width, margin * height
    box = (x, y, width - x, height - y)
    if height > width:  # Across first, as exported models do. Some Pillows would go down first.
        image = image.resize((size, height), Image.Resampling.BICUBIC, (x, 0, width - x, height))
        box = (0, y, size, height - y)
    return image.resize((size, size), Image.Resampling.BICUBIC, box)


def is_image(name: str) -> bool:
    return name.lower().endswith(SUFFIXES)


def entries(folder: str | os.PathLike[str]) -> list[os.DirEntry[str]]:
    """What a folder holds, without what systems and editors leave in it."""
    try:
        return [entry for entry in os.scandir(folder) if not entry.name.startswith(LITTER)]
    except OSError as error:
        raise UserError(f"cannot read {folder}: {error.strerror}") from error


def find(
    paths: Iterable[str], suffixes: tuple[str, ...] = SUFFIXES, without: Path | None = None
) -> Iterator[str]:
    """The files named, and the images at any depth in the folders named, but not in `without`."""
    for path in paths:
        if not os.path.isdir(path):
            yield path
            continue
        skipped = {os.path.realpath(without or path)} - {os.path.realpath(path)}
        found = sorted(walk(path, suffixes, tuple(skipped)))
        if not found:
            raise UserError(f"no images in {path}")
        yield from found


def walk(
    folder: str | os.PathLike[str],
    suffixes: tuple[str, ...] = SUFFIXES,
    ancestors: tuple[str, ...] = (),
) -> Iterator[str]:
    """The images at any depth. Follows links, except those that lead back up."""
    real = os.path.realpath(folder)
    if real in ancestors:
        return
    for entry in entries(folder):
        if entry.is_dir():
            yield from walk(entry.path, suffixes, (*ancestors, real))
        elif entry.name.lower().endswith(suffixes):
            yield entry.path
