"""The multi-scale CNN into the Hanman transform classifier. Presets: demo, paper.

Expect over 98% top-1 on BelgiumTSC, in about three minutes: see docs/information_sets.md.
"""

from tsr_jax.config import Config
from tsr_jax.recipes import information_sets, presets


def _use_paper(config: Config) -> None:
    information_sets.use_paper(config)
    config.head.class_size = 1000  # More than any class of BelgiumTSC has.
    config.head.shortlist = 0


def get_config(preset: str = "") -> Config:
    config = information_sets.build()
    return presets.apply(config, preset, paper=_use_paper, demo=information_sets.use_demo)
