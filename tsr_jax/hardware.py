"""Says which devices JAX uses, and which it should have found."""

import logging
import os
from pathlib import Path

import jax

logger = logging.getLogger(__name__)

DEVICE_FILES = Path("/dev")


def describe() -> str:
    processes = f" in {jax.process_count()} processes" * (jax.process_count() > 1)
    return f"{jax.device_count()} {jax.local_devices()[0].device_kind}{processes}"


def warn_of_unused_gpu() -> None:
    is_asked_for = os.environ.get("JAX_PLATFORMS", "").startswith("cpu")
    has_gpu = any(DEVICE_FILES.glob("nvidia[0-9]*"))
    if has_gpu and jax.default_backend() == "cpu" and not is_asked_for:
        hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
        logger.warning(
            "WARNING: THIS MACHINE HAS AN NVIDIA GPU THAT JAX CANNOT SEE, so tsr runs on the CPU. "
            "%s. JAX_PLATFORMS=cpu says that this is meant",
            "CUDA_VISIBLE_DEVICES hides it"
            if hidden
            else "Install the cuda extra, check nvidia-smi, and in a cluster job ask for a GPU",
        )
