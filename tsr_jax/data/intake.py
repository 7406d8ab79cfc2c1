"""Prepares any number of a user's images in bounded memory. Worker processes import this."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from tsr_jax import workers
from tsr_jax.data.images import ImageLike, as_pixels, path_of, resize
from tsr_jax.errors import UserError

CHUNK, PIECE = 1024, 128
THREADS = 2

Outcome = np.ndarray | UserError


def prepare(image: ImageLike, size: int, margin: float) -> np.ndarray:
    return np.asarray(resize(as_pixels(image), size, margin))


def _attempt(size: int, margin: float, images: Sequence[ImageLike]) -> list[Outcome]:
    outcomes: list[Outcome] = []
    for image in images:
        try:
            outcomes.append(prepare(image, size, margin))
        except UserError as error:
            outcomes.append(UserError(*error.args))  # Its traceback would keep the decoded file.
    return outcomes


def _outcomes(
    images: Sequence[ImageLike], size: int, margin: float, use_processes: bool
) -> Iterator[Outcome]:
    """Files are decoded while the caller works on earlier ones."""
    attempt = functools.partial(_attempt, size, margin)
    paths = [path for path in map(path_of, images) if path]
    if not THREADS <= len(paths) == len(images):
        yield from (outcome for image in images for outcome in attempt([image]))
        return
    length = min(PIECE, len(paths) // THREADS)  # A few files may be large photos.
    pieces = (paths[start : start + length] for start in range(0, len(paths), length))
    is_worth_it = use_processes and len(paths) >= workers.PARALLEL_FROM_FILES
    count = workers.process_count() if is_worth_it else 1
    pool = workers.processes(count) if count > 1 else ThreadPoolExecutor(THREADS)
    for future in workers.ahead(attempt, pieces, CHUNK // PIECE + count, pool):
        yield from future.result()


def chunks(
    images: Sequence[ImageLike], size: int, margin: float, use_processes: bool = False
) -> Iterator[list[tuple[ImageLike, Outcome]]]:
    """Each image with its pixels, or with what is wrong with it."""
    pairs = zip(images, _outcomes(images, size, margin, use_processes), strict=True)
    for _ in range(len(images) // CHUNK - 1):
        yield list(itertools.islice(pairs, CHUNK))
    yield list(pairs)  # With the remainder, which alone would compile another batch size.
