"""Time to accuracy and prediction rate, beside an ImageNet ResNet-18 fine-tuned in PyTorch.

python benchmarks/compact_speed.py PATH/TO/gtsrb

Ours is a whole process from empty caches: decoding, compiling, training and evaluating. Of the
peer only the training steps count, and not its decoding or augmentation, which our code does.
"""

import math
import os
import statistics
import sys
import tempfile
import time

import common
import jax
import numpy as np
import torch
from compact_accuracy import tsr

import tsr_jax
from tsr_jax import allocator
from tsr_jax.data import augment, images, loading, preprocess, sources
from tsr_jax.data.sampling import Sampler

SIZE, EPOCHS, BATCH = 64, 3, 128
IMAGENET = preprocess.Config(SIZE, normalization="imagenet")


def as_tensor(x) -> torch.Tensor:
    return torch.from_numpy(np.array(x)).permute(0, 3, 1, 2)  # Channels last.


@torch.inference_mode()
def peer_labels(peer, pixels: np.ndarray) -> np.ndarray:
    mean, std = (
        torch.tensor(each)[:, None, None] * 255
        for each in (preprocess.IMAGENET_MEAN, preprocess.IMAGENET_STD)
    )
    batches = (as_tensor(pixels[start : start + BATCH]) for start in range(0, len(pixels), BATCH))
    return torch.cat([peer.eval()((x - mean) / std).argmax(1) for x in batches]).numpy()


def fine_tuned(dataset, rows) -> torch.nn.Module:
    train, _, test = loading.load(dataset, sources.Config(), SIZE, 0.0)
    torch.manual_seed(0)
    peer = common.import_timm().create_model("resnet18.a1_in1k", pretrained=True, num_classes=43)
    peer, steps = peer.to(memory_format=torch.channels_last), math.ceil(EPOCHS * len(train) / BATCH)
    optimizer = torch.optim.AdamW(peer.parameters(), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 3e-3, total_steps=steps)
    sampler, rng, seconds = Sampler(train, dataset.classes, 0.5), np.random.default_rng(0), 0.0
    prepare = jax.jit(
        lambda key, x: preprocess.normalize(
            IMAGENET, augment.augment(augment.Config(light=0), key, x)
        )
    )
    for step in range(1, steps + 1):
        labels = rng.choice(43, BATCH, p=sampler.class_shares)
        x = as_tensor(prepare(jax.random.key(step), sampler.draw(rng, labels)))
        start = time.perf_counter()
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(
            peer.train()(x), torch.from_numpy(labels), label_smoothing=0.1
        ).backward()
        optimizer.step()
        schedule.step()
        seconds += time.perf_counter() - start
        if step in (steps * 2 // 3, steps * 5 // 6, steps):
            top1 = np.mean(peer_labels(peer, test.images[:]) == test.labels)
            common.noted(
                rows, job="training", model="resnet18", step=step, seconds=seconds, top1=top1
            )
    return peer


def main(gtsrb: str) -> None:
    allocator.keep_freed_memory()
    dataset, rows = sources.open_dataset(gtsrb), []
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["TSR_CACHE"] = f"{scratch}/cache"
        result, seconds = tsr(
            "--config=compact:fast", f"--data={gtsrb}", f"--workdir={scratch}/run"
        )
        common.noted(
            rows, job="training", model="compact:fast", seconds=seconds, top1=result["top1"]
        )
        models = {"shipped": tsr_jax.load(), "compact:fast": tsr_jax.load(f"{scratch}/run")}
        paths = [sample.path for sample in dataset.splits["test"]]
        runs = [tsr("predict", paths[0])[1] for _ in range(6)]
        common.noted(
            rows, job="tsr predict, one file", first=runs[0], later=statistics.median(runs[1:])
        )
        common.noted(
            rows,
            job="tsr predict, all test files",
            seconds=tsr("predict", os.path.dirname(paths[0]))[1],
        )
        peer = fine_tuned(dataset, rows)

    arrays = [images.read(path) for path in paths[:3000]]
    jobs = {name: lambda model=model: model.predict(arrays) for name, model in models.items()}
    jobs["resnet18"] = lambda: peer_labels(peer, np.stack([images.resize(x, SIZE) for x in arrays]))
    seconds = common.median_seconds(jobs, 3)
    for name, own in seconds.items():
        common.noted(
            rows,
            job="predicting arrays",
            model=name,
            images_a_second=len(arrays) / own,
            ratio=seconds["resnet18"] / own,
        )
    common.save("compact_speed", rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
