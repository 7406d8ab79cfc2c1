"""The multi-scale CNN's settings, which the three configs of the information sets paper share."""

from tsr_jax.config import Config
from tsr_jax.data import augment, preprocess, sources
from tsr_jax.encoders import multiscale
from tsr_jax.heads import hanman
from tsr_jax.recipes import presets
from tsr_jax.training import plan
from tsr_jax.training.objectives import softmax


def build() -> Config:
    return Config(
        encoder=multiscale.Config(),
        objective=softmax.Config(label_smoothing=0.05),
        head=hanman.Config(),
        data=sources.Config(source="belgiumtsc"),
        preprocess=preprocess.Config(size=32, margin=0.05),
        augment=augment.Config(rotation=14.0, shear=0.12),
        train=plan.Config(
            epochs=40.0,
            min_steps=500,
            optimizer="muon",
            learning_rate=0.01,
            weight_decay=0.1,
            gallery_per_class=0,
            validate_every=1000,
        ),
    )


def use_paper(config: Config) -> None:
    """Plain Adam for 90 epochs, on images as they are."""
    config.preprocess = preprocess.Config(size=32, normalization="none")
    config.augment = augment.Config(*[0.0] * 8)
    config.encoder.add_norm, config.encoder.dropout = False, 0.0
    config.objective = softmax.Config()
    config.train = plan.Config(
        epochs=90.0,
        class_balance=0.0,
        final_rate=1.0,
        warmup=0.0,
        weight_decay=0.0,
        clip_norm=0.0,
        gallery_per_class=0,
    )


def use_demo(config: Config) -> None:
    presets.use_demo_data(config)
    config.encoder.first, config.encoder.second, config.encoder.features = 12, 24, 48
