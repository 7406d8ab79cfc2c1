"""Mean hesitancy features of the multi-scale CNN's maps, into an SVM. Presets: demo, paper.

Expect about 96% top-1 on BelgiumTSC, in about four minutes: see docs/information_sets.md.
"""

from tsr_jax.config import Config
from tsr_jax.heads import svm
from tsr_jax.recipes import information_sets, presets


def _use_paper(config: Config) -> None:
    information_sets.use_paper(config)
    config.encoder.tap, config.encoder.train_through = "first", False


def get_config(preset: str = "") -> Config:
    config = information_sets.build()
    config.encoder.tap = "second"
    config.train.epochs = 30.0
    config.head = svm.Config()
    return presets.apply(config, preset, paper=_use_paper, demo=information_sets.use_demo)
