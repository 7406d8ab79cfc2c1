"""The functions of docs/python.md on one item and on many: the first call, and later ones.

python benchmarks/sweep_python.py FOLDER/OF/SETS FOLDER/FOR/INPUTS [PATTERN]

With a pattern it times only the functions that match, and saves nothing.
"""

import functools
import os
import re
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import common
import jax
import numpy as np
import sweep_inputs

import tsr_jax
from tsr_jax import enrolling, export, model_folder
from tsr_jax.config import module_of
from tsr_jax.data import images, loading, sources
from tsr_jax.encoders import compact, multiscale, siamese
from tsr_jax.features import color, hog, information_sets, surf
from tsr_jax.heads import gallery, hanman, lyapunov_mlp, rbf, softmax, svm, twin_svm
from tsr_jax.ops import adaptive, box_qp, conv, kernels, kmeans, resample, scan
from tsr_jax.scenes import footage, video

Case = tuple[str, tuple[int, ...], Callable[[int], object]]  # The function of a count of items.
MANY = 3000
CLASSES = sweep_inputs.CLASSES


def of_models(inputs: Path, scratch: Path) -> Iterator[Case]:
    model, detector = tsr_jax.load(), tsr_jax.load_detector()
    paths, scenes = (sorted(images.walk(inputs / name)) for name in ("crops3000", "scenes"))
    crops, frames = ([images.read(path) for path in each] for each in (paths, scenes[:30]))

    def follow(count: int) -> None:
        with video.Video(inputs / "drive.mp4") as source:
            list(footage.follow(detector, source))

    def dataset(count: int):
        return sources.open_dataset(str(inputs / f"crops{count}"))

    yield "load", (1,), lambda _: tsr_jax.load()
    yield "load_detector", (1,), lambda _: tsr_jax.load_detector()
    yield "predict, arrays", (1, MANY), lambda n: model.predict(crops[:n])
    yield "predict, files", (1, MANY), lambda n: model.predict(paths[:n])
    yield "embed, arrays", (1, MANY), lambda n: model.embed(crops[:n])
    yield "compare", (1,), lambda _: model.compare(*crops[:2])
    yield "detect, arrays", (1, 30), lambda n: detector.detect(frames[:n])
    yield "detect, files", (1, 30), lambda n: detector.detect(scenes[:n])
    yield "footage.follow", (sweep_inputs.FRAMES,), follow
    yield "loading.load", (300, MANY), lambda n: loading.load(dataset(n), sources.Config(), 32, 0)
    yield "enrolling.enroll", (300, MANY), lambda n: enrolling.enroll(model, dataset(n))
    yield "model_folder.save", (1,), lambda _: model_folder.save(model, scratch / str(time.time()))
    yield "export.to_onnx", (1,), lambda _: export.to_onnx(model)


def of_arrays(inputs: Path, scratch: Path) -> Iterator[Case]:
    normal = functools.partial(np.random.default_rng(0).standard_normal, dtype=np.float32)
    found = sorted(images.walk(inputs / "crops3000"))
    rgb = np.stack([np.asarray(images.resize(images.read(path), 32)) for path in found])
    grey, real, key = rgb[..., 1].copy(), normal(rgb.shape), jax.random.key(0)
    large = grey.repeat(2, 1).repeat(2, 2)
    boxes = np.tile(np.float32([0.1, 0.2, 0.8, 0.9]), (MANY, 1))
    vectors = np.asarray(hog.describe(grey)) @ normal((1764, 96))
    labels = np.unique([Path(path).parent.name for path in found], return_inverse=True)[1]
    order = np.argsort(np.arange(MANY) % (MANY // CLASSES), kind="stable")  # Classes take turns.
    vectors, labels = vectors[order] / vectors.std(), labels[order]
    targets = np.eye(CLASSES, dtype=np.float32)[labels]
    state = adaptive.State(np.zeros((96, CLASSES), np.float32), targets[0] * 0)
    u, dt, a, b, c, *_ = common.scan_operands(200, 100, 48)
    maps, kernel = normal((300, 20, 20, 48)), normal((3, 3, 48, 48))
    matrix = np.asarray(kernels.gaussian(vectors, vectors, 10.0))
    few = (1, MANY)

    yield "hog.describe", few, lambda n: hog.describe(grey[:n])
    yield "surf.extract, summarise", few, lambda n: surf.summarise(surf.extract(large[:n]))
    yield "color.describe", few, lambda n: color.describe(rgb[:n])
    yield "hesitancy_of", few, lambda n: information_sets.hesitancy_of(vectors[:n], 2.3, 0.5)
    yield "cut_boxes", few, lambda n: resample.cut_boxes(real[:n], boxes[:n], 24)
    yield "conv", (1, 300), lambda n: conv.conv(maps[:n], kernel)
    yield "selective_scan", (1, 200), lambda n: scan.selective_scan(u[:n], dt[:n], a, b[:n], c[:n])
    for name in ("gaussian", "wavelet", "wavelet_product"):
        form = getattr(kernels, name)
        yield f"kernels.{name}", few, lambda n, form=form: form(vectors[:n], vectors[:500], 10.0)
    yield "kmeans", (50, MANY), lambda n: kmeans.kmeans(vectors[:n], vectors[:50])
    yield "box_qp.solve", (50, 1000), lambda n: box_qp.solve(matrix[:n, :n], np.ones(n), 1.0)
    yield "adaptive.step", (1,), lambda _: adaptive.step(state, vectors[0], targets[0], 0.1, 1.0)
    yield "adaptive.epoch", few, lambda n: adaptive.epoch(state, vectors[:n], targets[:n], 0.1, 1.0)
    for config in (compact.Config(), multiscale.Config(), siamese.Config("vgg16")):
        module = module_of(config).Encoder(config)
        weights = functools.cache(lambda module=module: jax.jit(module.init)(key, real[:1]))
        apply = jax.jit(module.apply)
        name = f"{module_of(config).__name__.split('.')[-1]}.Encoder"
        yield name, (0, 1, 300), lambda n, f=apply, w=weights: f(w(), real[:n]) if n else w()
    for head in (gallery, softmax, svm, twin_svm, hanman, rbf, lyapunov_mlp):
        name, config = head.__name__.split(".")[-1], head.Config()

        def fit(count: int, head=head, config=config):
            return head.fit(config, key, vectors[:count], labels[:count], CLASSES)

        def scores(count: int, head=head, config=config, fitted=functools.cache(fit)):  # noqa: B008
            return head.scores(config, fitted(MANY), vectors[:count]) if count else fitted(MANY)

        yield f"{name}.fit", (100, MANY), fit
        yield f"{name}.scores", (0, *few), scores


def main(sets: str, folder: str, pattern: str = "") -> None:
    inputs, rows = Path(folder), []
    sweep_inputs.make(Path(sets), inputs)
    with tempfile.TemporaryDirectory() as scratch:
        for cases in (of_models, of_arrays):
            for name, counts, function in cases(inputs, Path(scratch)):
                for count in counts if re.search(pattern, name) else ():

                    def call(function=function, count=count) -> None:
                        jax.block_until_ready(function(count))

                    jax.clear_caches()
                    os.environ["TSR_CACHE"] = tempfile.mkdtemp(dir=scratch)
                    start = time.perf_counter()
                    call()
                    first = time.perf_counter() - start
                    if count:  # A count of 0 only makes the weights.
                        later = common.median_seconds({name: call}, 3 if first < 5 else 1)[name]
                        common.noted(rows, function=name, count=count, first=first, later=later)
    if not pattern:
        common.save("sweep_python", rows, ("jax",))


if __name__ == "__main__":
    main(*sys.argv[1:])
