"""How long a network trains, and how."""

import math

from tsr_jax.settings import bounded, choice, fraction, non_negative, positive, settings


@settings
class Config:
    epochs: float = positive(8.0)  # An epoch draws as many images as the training split has.
    steps: int = non_negative(0)  # If not 0, this replaces `epochs`.
    min_steps: int = non_negative(0)  # For small sets, whose epochs are short.
    batch_size: int = bounded(64, 4)  # Over all devices.
    # Takes a batch in so many parts, to save memory. Pairs and batch statistics span one part.
    accumulate: int = positive(1)
    workers: int = bounded(0, 0, 64)  # Processes that make batches, as far as cores are spare.
    class_balance: float = fraction(0.5)
    precision: str = choice("auto", "float32", "bfloat16")

    optimizer: str = choice("adamw", "sgd", "muon")  # Muon moves convolutions, and AdamW the rest.
    learning_rate: float = positive(1e-3)
    final_rate: float = fraction(0.01)  # The end of the cosine, as a share of `learning_rate`.
    warmup: float = fraction(0.03)  # A share of the steps.
    momentum: float = fraction(0.9)
    weight_decay: float = non_negative(0.05)
    clip_norm: float = non_negative(1.0)  # 0 does not clip.

    # For each stage of an ImageNet backbone, the share of the steps for which it stays frozen.
    unfreeze_at: tuple[float, ...] = (1.0, 0.01, 0.01, 0.01, 0.01)
    pretrained_rate: float = positive(0.4)  # Multiplies the learning rate of those stages.

    from_shipped: bool = False  # Without --init, starts from the shipped model.
    # Whether the encoder of --init trains on. With "auto" it does unless only the head is new.
    fine_tune: str = choice("auto", "yes", "no")
    gallery_per_class: int = non_negative(200)  # Images that the head is fitted on; 0 takes all.
    rejected_share: float = fraction(0.02)  # Of validation images, by the threshold of `accepted`.
    log_every: int = positive(20)
    validate_every: int = positive(500)
    checkpoint_every: int = positive(100)
    checkpoint_seconds: float = non_negative(60.0)  # The least time between two checkpoints.
    keep_checkpoints: int = positive(2)

    def __post_init__(self) -> None:
        if self.batch_size % (2 * self.accumulate) or self.batch_size < 4 * self.accumulate:
            raise ValueError(
                "batch_size must be even and 4 or more, in each of its accumulate parts"
            )
        if len(self.unfreeze_at) != 5 or not all(0 <= share <= 1 for share in self.unfreeze_at):
            raise ValueError("unfreeze_at must be five numbers from 0 to 1")


def total_steps(config: Config, images: int) -> int:
    return config.steps or max(
        config.min_steps, math.ceil(config.epochs * images / config.batch_size)
    )
