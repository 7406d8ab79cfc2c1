"""The weights that replace random ones when a run begins: another model's, or ImageNet's."""

import hashlib
from typing import Any

import jax

from tsr_jax.errors import UserError
from tsr_jax.pretrained import imagenet
from tsr_jax.training.optimizer import Params
from tsr_jax.training.task import BACKBONE, OBJECTIVE, Task, flatten_variables, prefixed, under


class StartingWeights:
    def __init__(self, task: Task, variables: dict[str, Any] | None) -> None:
        """`variables` are those of an encoder to start from."""
        self._task = task
        self._values: Params | None = None
        self.digest: str | None = None
        if variables is not None:
            params, statistics = flatten_variables(variables)
            self._values = self._checked(params | statistics)
            arrays = (value.tobytes() for _, value in sorted(self._values.items()))
            self.digest = hashlib.sha256(b"".join(arrays)).hexdigest()

    def fetch(self) -> Params:
        """Parameters and statistics by path. A resumed run never asks, so it needs no download."""
        if self._values is None:
            self._values = self._imagenet() if self._task.uses_imagenet else {}
        return self._values

    def _shapes(self) -> Params:
        params, statistics = jax.eval_shape(self._task.random_weights, jax.random.key(0))
        return {**params, **statistics}

    def _imagenet(self) -> Params:
        wanted = under(BACKBONE, self._shapes())
        return prefixed(BACKBONE, imagenet.load(self._task.config.encoder.backbone, wanted))

    def _checked(self, given: Params) -> Params:
        wanted = {p: v.shape for p, v in self._shapes().items() if not p.startswith(OBJECTIVE)}
        if differing := wanted.items() ^ {path: v.shape for path, v in given.items()}.items():
            raise UserError(
                f"the encoder of --init is not this config's: they differ at {min(differing)[0]}. "
                "To put another head on it, use its own config with --config.head=KIND"
            )
        return given
