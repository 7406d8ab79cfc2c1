"""VGG-16 and dense layers into a wavelet twin SVM. Presets: demo, paper.

Expect over 99% top-1 on GTSRB, in about ten minutes on two cores: see docs/twin_svm.md.
"""

from tsr_jax.config import Config
from tsr_jax.data import preprocess
from tsr_jax.encoders import dense_cnn
from tsr_jax.heads import twin_svm
from tsr_jax.recipes import presets
from tsr_jax.training import plan
from tsr_jax.training.objectives import softmax


def _use_paper(config: Config) -> None:
    config.preprocess = preprocess.Config(size=64, normalization="imagenet")
    config.encoder.frozen = True
    config.encoder.add_norm = False
    config.objective = softmax.Config()
    config.train = plan.Config(
        epochs=100.0, class_balance=0.0, weight_decay=0.0, gallery_per_class=0, validate_every=5000
    )


def _use_demo(config: Config) -> None:
    presets.use_demo_data(config)
    config.encoder.weights = "random"
    config.encoder.backbone_width = 0.125
    config.train.epochs = 20.0


def get_config(preset: str = "") -> Config:
    config = Config(
        encoder=dense_cnn.Config(),
        objective=softmax.Config(label_smoothing=0.05),
        head=twin_svm.Config(),
        preprocess=preprocess.Config(size=32, margin=0.1),
        train=plan.Config(epochs=5.0, learning_rate=2e-3, pretrained_rate=0.2, gallery_per_class=0),
    )
    return presets.apply(config, preset, paper=_use_paper, demo=_use_demo)
