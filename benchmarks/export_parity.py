"""Whether exported models give JAX's labels on GTSRB's test images, read at their own sizes.

python benchmarks/export_parity.py PATH/TO/gtsrb MODEL ...
"""

import sys
import time

import common
import numpy as np
import onnxruntime

import tsr_jax
from tsr_jax import export
from tsr_jax.config import to_dict
from tsr_jax.data import images, sources


def main(gtsrb: str, *models: str) -> None:
    pixels, rows = [images.read(s.path) for s in sources.open_dataset(gtsrb).splits["test"]], []
    for path in models:
        model = tsr_jax.load(path)
        session = onnxruntime.InferenceSession(export.to_onnx(model).SerializeToString())
        start = time.perf_counter()
        given = np.array(
            [session.run(["probabilities"], {"images": x[None]})[0].argmax() for x in pixels]
        )
        seconds = time.perf_counter() - start
        expected, _ = model.judge(model.scores(model.embed(pixels)))
        gaps = expected.max(1) - expected[np.arange(len(given)), given]
        kinds = {part: to_dict(model.config)[part]["kind"] for part in ("encoder", "head")}
        common.noted(
            rows,
            **kinds,
            backbone=getattr(model.config.encoder, "backbone", None),
            trained_on=model.label_set,
            count=len(given),
            other_labels=int((gaps > 0).sum()),
            widest_gap=gaps.max(),
            images_a_second=len(given) / seconds,
        )
    common.save("export_parity", rows, ("jax", "jax2onnx", "onnxruntime"))


if __name__ == "__main__":
    main(*sys.argv[1:])
