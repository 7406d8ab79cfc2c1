"""HOG and SURF into a branched CNN. Presets: demo, paper, and the baseline hog_svm.

Expect over 98.5% top-1 on GTSRB: see docs/hog_surf.md.
"""

from tsr_jax.config import Config
from tsr_jax.data import augment, preprocess
from tsr_jax.encoders import hog_surf, plain
from tsr_jax.heads import softmax as softmax_head
from tsr_jax.heads import svm
from tsr_jax.recipes import presets
from tsr_jax.training import plan
from tsr_jax.training.objectives import nothing, softmax


def _use_paper(config: Config) -> None:
    config.preprocess = preprocess.Config(size=32, normalization="none")
    config.augment = augment.Config(zoom=0.0, focus=0.0, patch=0.0, light=1.0)
    config.encoder.hog_layout = "rows"
    config.encoder.dropout = 0.6
    config.objective = softmax.Config()
    config.train = plan.Config(
        epochs=100.0,
        batch_size=128,
        class_balance=1.0,
        learning_rate=1e-4,
        final_rate=1.0,
        warmup=0.0,
        weight_decay=0.0,
        clip_norm=0.0,
    )


def _use_demo(config: Config) -> None:
    presets.use_demo_data(config)
    config.encoder.width = 0.25


def _use_hog_svm(config: Config) -> None:
    config.encoder, config.objective = plain.Config("hog"), nothing.Config()
    config.head = svm.Config(width_search=(), matrix_samples=20_000)
    config.train.gallery_per_class = 450


def get_config(preset: str = "") -> Config:
    config = Config(
        encoder=hog_surf.Config(),
        objective=softmax.Config(label_smoothing=0.05),
        head=softmax_head.Config(),
        preprocess=preprocess.Config(size=32, margin=0.15),
        augment=augment.Config(zoom=0.22),
        train=plan.Config(epochs=20.0, batch_size=128, learning_rate=2e-3),
    )
    return presets.apply(config, preset, paper=_use_paper, demo=_use_demo, hog_svm=_use_hog_svm)
