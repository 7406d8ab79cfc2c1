"""An RBF network that learns by Lyapunov's rule, on HOG. Presets: demo, paper.

Expect over 95% top-1 on GTSRB, in a minute or two on two cores: see docs/lyapunov_rbf.md.
"""

from tsr_jax.config import Config
from tsr_jax.data import preprocess
from tsr_jax.encoders import plain
from tsr_jax.heads import rbf
from tsr_jax.recipes import presets
from tsr_jax.training import plan
from tsr_jax.training.objectives import nothing


def _use_paper(config: Config) -> None:
    config.data.train_per_class = 5
    config.preprocess = preprocess.Config(size=32, normalization="none")
    config.encoder = plain.Config("pixels")
    config.head = rbf.Config(centres=1024, widening=1.0, epochs=2000, centred=False, final_gain=1.0)


def _use_demo(config: Config) -> None:
    presets.use_demo_data(config)
    config.head.centres = 512


def get_config(preset: str = "") -> Config:
    config = Config(
        encoder=plain.Config("hog", components=256),
        objective=nothing.Config(),
        head=rbf.Config(centres=4096),
        preprocess=preprocess.Config(size=32, margin=0.15),
        train=plan.Config(gallery_per_class=0),
    )
    return presets.apply(config, preset, paper=_use_paper, demo=_use_demo)
