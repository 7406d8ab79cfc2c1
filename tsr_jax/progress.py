"""Long jobs report through a factory of tqdm bars that their caller supplies."""

import functools
from collections.abc import Callable

from tqdm import tqdm

Progress = Callable[..., tqdm]

silent: Progress = functools.partial(tqdm, disable=True)
