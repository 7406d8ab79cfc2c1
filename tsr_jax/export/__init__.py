"""Models as ONNX files that need nothing of this package. It takes the `onnx` extra."""

import onnx

from tsr_jax.export import detector, recognizer
from tsr_jax.recognizer import Recognizer
from tsr_jax.scenes.pipeline import Detector


def to_onnx(model: Recognizer | Detector) -> onnx.ModelProto:
    """A detector is exported without its recogniser."""
    return detector.to_onnx(model) if isinstance(model, Detector) else recognizer.to_onnx(model)
