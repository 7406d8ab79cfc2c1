"""Times the dual solver beside CVXOPT, and the head beside scikit-learn's SVC.

python benchmarks/twin_svm_speed.py RUN/OF/vgg_twsvm PATH/TO/gtsrb
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import common
import jax
import numpy as np

from tsr_jax.heads import twin_svm
from tsr_jax.ops import box_qp, kernels, twin_planes
from tsr_jax.ops.vectors import center_and_scale

CONFIG = twin_svm.Config()
scores = jax.jit(twin_svm.scores, static_argnums=0)


def feature_sets(run: str, gtsrb: str) -> dict[str, dict[str, np.ndarray]]:
    """The encoder's 64 features, in which classes are tight, and 64 in which they overlap."""
    from sklearn.decomposition import PCA

    import tsr_jax
    from tsr_jax import feature_cache
    from tsr_jax.data import loading, preprocess, sources

    model = tsr_jax.load(run)
    settings, dataset = model.config.preprocess, sources.open_dataset(gtsrb)
    parts = [loading.read(dataset, part, settings.size, settings.margin) for part in loading.PARTS]
    grey = [
        np.asarray(preprocess.normalize(settings, p.images[:])).mean(3).reshape(len(p), -1)
        for p in parts
    ]
    found = {
        "encoder": [feature_cache.encode(model, part)["embedding"] for part in parts],
        "pixels' components": list(map(PCA(64, random_state=0).fit(grey[0]).transform, grey)),
    }
    labels = {"labels": parts[0].labels, "test_labels": parts[1].labels}
    return {name: {"train": x, "test": test, **labels} for name, (x, test) in found.items()}


def duals(train: np.ndarray, labels: np.ndarray) -> dict:
    """Both duals of the exact kernel, for 2,000 samples of the limits of 30 and 50."""
    import cvxopt

    rng = np.random.default_rng(0)
    x = train[np.concatenate([rng.permutation(np.flatnonzero(labels == c))[:1000] for c in (1, 2)])]
    center, scale = center_and_scale(x, np.repeat([0, 1], 1000), 2)
    matrix = np.asarray(kernels.matched(CONFIG.kernel, *[(x - center) / scale] * 2, CONFIG.width))
    rows = np.c_[np.linalg.cholesky(matrix + twin_svm.JITTER * np.eye(2000)), np.ones(2000)]
    halves = np.split(rows.astype(np.float32), 2)
    factors = [
        far @ twin_planes.inverse_root(near.T @ near, CONFIG.ridge).T
        for near, far in (halves, halves[::-1])
    ]
    matrices, ones, results = jax.numpy.stack([g @ g.T for g in factors]), np.ones(1000), {}
    eye = cvxopt.spdiag([1.0] * 1000)
    box = cvxopt.sparse([-eye, eye]), cvxopt.matrix(np.r_[0 * ones, CONFIG.c1 * ones])
    dense = [cvxopt.matrix(np.asarray(q, float)) for q in matrices]

    def ours() -> None:
        results["ours"] = jax.device_get(box_qp.solve(matrices, ones, CONFIG.c1))

    def peer() -> None:
        solved = (
            cvxopt.solvers.qp(q, cvxopt.matrix(-ones), *box, options={"show_progress": False})
            for q in dense
        )
        results["cvxopt"] = np.array([result["primal objective"] for result in solved])

    seconds = common.median_seconds({"ours": ours, "cvxopt": peer}, rounds=5)
    return {
        "seconds": {name: round(value, 4) for name, value in seconds.items()},
        "ratio": round(seconds["cvxopt"] / seconds["ours"], 1),
        "converged": bool(results["ours"].converged.all()),
        "objective_difference": float(
            np.abs(results["ours"].objective / results["cvxopt"] - 1).max()
        ),
    }


def ours(train: np.ndarray, labels: np.ndarray, test: np.ndarray, test_labels: np.ndarray) -> dict:
    params = twin_svm.fit(CONFIG, jax.random.key(0), train, labels, labels.max() + 1)
    top1 = float((np.argmax(scores(CONFIG, params, test), 1) == test_labels).mean())
    return {"top1": top1, "converged": bool(params.converged), "landmarks": len(params.landmarks)}


def first_call(file: str) -> None:
    """In a process of its own, so that compiling and memory count."""
    data, start = dict(np.load(file)), time.perf_counter()
    ours(**data)
    seconds = round(time.perf_counter() - start, 2)
    peak = Path("/proc/self/status").read_text().partition("VmHWM:")[2]
    print(json.dumps({"first_call_seconds": seconds, "megabytes": int(peak.split()[0]) // 1000}))


def whole(data: dict[str, np.ndarray]) -> dict:
    from sklearn.svm import SVC

    results = {}
    tenth = data | {name: data[name][::10] for name in data}
    jobs = {
        "ours": lambda: results.update(ours(**data)),
        "ours_on_a_tenth": lambda: ours(**tenth),
        "svc": lambda: results.update(
            svc_top1=SVC()
            .fit(data["train"], data["labels"])
            .score(data["test"], data["test_labels"])
        ),
    }
    seconds = common.median_seconds(jobs, rounds=3)
    with tempfile.NamedTemporaryFile(suffix=".npz") as file:
        np.savez(file.name, **data)
        results |= json.loads(subprocess.check_output([sys.executable, __file__, file.name]))
    rounded = {name: round(value, 2) for name, value in seconds.items()}
    return {"seconds": rounded, "ratio": round(seconds["svc"] / seconds["ours"], 1), **results}


def main(run: str, gtsrb: str) -> None:
    rows = []
    for name, data in feature_sets(run, gtsrb).items():
        rows.append(
            {"features": name, "duals": duals(data["train"], data["labels"]), "head": whole(data)}
        )
        print(rows[-1], flush=True)
    common.save("twin_svm_speed", rows, ("jax", "cvxopt", "scikit-learn"))


if __name__ == "__main__":
    main(*sys.argv[1:]) if sys.argv[2:] else first_call(sys.argv[1])
