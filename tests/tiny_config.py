from tsr_jax.encoders import mamba
from tsr_jax.recipes import siamese
from tsr_jax.training import plan


def get_config():
    config = siamese.build("alexnet", size=32, preset="demo")
    config.encoder.backbone_width = 0.03
    config.encoder.mamba = mamba.Config(width=8, depths=(1,), state=2)
    config.encoder.features = config.encoder.pair_hidden = 16
    config.train = plan.Config(
        steps=100,
        batch_size=16,
        learning_rate=0.02,
        log_every=5,
        checkpoint_every=20,
        checkpoint_seconds=0.0,
    )
    return config
