"""The settings of our own network, which the configs `compact` and `detector` share."""

from tsr_jax.config import Config
from tsr_jax.data import augment, preprocess
from tsr_jax.encoders import compact
from tsr_jax.heads import gallery
from tsr_jax.recipes import presets
from tsr_jax.training import plan
from tsr_jax.training.objectives import open_set


def build() -> Config:
    return Config(
        encoder=compact.Config(),
        objective=open_set.Config(),
        head=gallery.Config(),
        preprocess=preprocess.Config(size=48),
        augment=augment.Config(
            rotation=13.0,
            zoom=0.3,
            shear=0.1,
            focus=0.6,
            light=0.75,
            patch=0.6,
            vivid=0.15,
            dapple=0.2,
            loose=0.15,
            lettering=0.15,
        ),
        train=plan.Config(
            epochs=28.0,
            min_steps=1000,
            batch_size=128,
            workers=8,
            optimizer="muon",
            learning_rate=0.012,
            weight_decay=0.1,
            rejected_share=0.0075,
            validate_every=2000,
        ),
    )


def use_demo(config: Config) -> None:
    presets.use_demo_data(config)
    config.encoder = compact.Config(
        view=24, stem=16, widths=(24, 48), depths=(1, 1), squeeze=24, features=64
    )
    config.objective.invented = 40
    config.train.learning_rate = 0.01
