"""From a scene to boxes. Each module here is a detector, and has:

- `Config`, its settings, among them the `threshold` from which a box counts as a sign if the
  recogniser accepts it, and the `unnamed_threshold` from which it counts in any case;
- `fit(config, job)`, which gives its parameters as a nested dict of arrays;
- `find(config, params, pixels, least)`, which gives the boxes whose probability of being a sign is
  `least` or more, and those probabilities, best first;
- if it reads more than the run's data, `prepare(config, progress)`, which fetches that.

If its config has a `train` plan, every process of a job calls `fit`; otherwise only the lead does.
"""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from tsr_jax.config import Config, module_of
from tsr_jax.data import scenes
from tsr_jax.data.dataset import Dataset, Scene
from tsr_jax.progress import Progress
from tsr_jax.recognizer import Recognizer


def prepare(config: Any, progress: Progress) -> None:
    if own := getattr(module_of(config), "prepare", None):
        own(config, progress)


class Job(NamedTuple):
    config: Config
    dataset: Dataset
    splits: dict[str, list[Scene]]  # "train" and "validation".
    recognizer: Recognizer
    folder: Path  # For its checkpoints and metrics.
    progress: Progress
    publish: Callable[[], object] = tuple  # To call after a checkpoint.

    def read(self, split: str) -> Iterator[scenes.Decoded]:
        return scenes.read(self.dataset, self.splits[split], self.progress)
