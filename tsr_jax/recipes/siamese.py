"""The presets of the Siamese Mamba + CNN, for any backbone."""

from tsr_jax.config import Config
from tsr_jax.data import augment, preprocess
from tsr_jax.encoders import mamba, siamese
from tsr_jax.heads import gallery
from tsr_jax.pretrained import imagenet
from tsr_jax.recipes import presets
from tsr_jax.training import plan
from tsr_jax.training.objectives import pairs


def _use_paper(config: Config) -> None:
    config.preprocess = preprocess.Config(size=105, normalization="imagenet")
    config.augment = augment.Config(shear=0.0, focus=0.0, light=0.0, patch=0.0)
    config.encoder.mamba = mamba.Config()
    config.encoder.add_norm = False
    config.encoder.features = config.encoder.pair_hidden = 512
    config.objective = pairs.Config(pairs="drawn", class_weight=0.0, branch_weight=0.0)
    config.train = plan.Config(
        epochs=100.0,
        class_balance=0.0,
        optimizer="sgd",
        learning_rate=0.01,
        warmup=0.0,
        momentum=0.9,
        weight_decay=5e-4,
        clip_norm=0.0,
        unfreeze_at=(0.5, 0.4, 0.3, 0.2, 0.1),
        pretrained_rate=1.0,
    )


def _use_demo(config: Config) -> None:
    presets.use_demo_data(config)
    config.encoder.weights = "random"
    config.encoder.backbone_width = 0.125
    config.encoder.mamba = mamba.Config(width=32, depths=(1, 1), state=4)
    config.encoder.features = 64


def build(backbone: str, size: int, preset: str = "") -> Config:
    weights = "imagenet" if backbone in imagenet.MODELS else "random"
    config = Config(
        encoder=siamese.Config(
            backbone=backbone, weights=weights, mamba=mamba.Config(depths=(1, 1, 2, 1))
        ),
        objective=pairs.Config(),
        head=gallery.Config(),
        preprocess=preprocess.Config(size=size, margin=0.1),
    )
    return presets.apply(config, preset, paper=_use_paper, demo=_use_demo)
