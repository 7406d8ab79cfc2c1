"""Tables 5 to 7 of the information sets paper, on all 62 classes. Run it again to resume.

python benchmarks/information_sets_accuracy.py PATH/TO/belgiumtsc FOLDER/FOR/RUNS
"""

import dataclasses
import sys
from pathlib import Path

import common
import jax
import numpy as np
from sklearn import ensemble, linear_model, naive_bayes, neighbors, svm
from tsr_jax.configs import deep_hesitancy, hanman

import tsr_jax
from tsr_jax import allocator, experiment
from tsr_jax.data import loading, preprocess, sources
from tsr_jax.encoders import multiscale
from tsr_jax.heads import svm as svm_head
from tsr_jax.ops.batching import in_batches

CLASSIFIERS = {
    "random forest": ensemble.RandomForestClassifier(random_state=0),
    "svm linear": svm.SVC(kernel="linear"),
    "svm rbf": svm.SVC(),
    "naive bayes": naive_bayes.GaussianNB(),
    "logistic regression": linear_model.LogisticRegression(),
    "nearest neighbours": neighbors.KNeighborsClassifier(),
}


def tapped(model, layer: str, form: str, split) -> np.ndarray:
    config = model.config

    @jax.jit
    def of_batch(pixels):
        images = preprocess.normalize(config.preprocess, pixels)
        _, state = multiscale.Encoder(config.encoder).apply(
            model.variables, images, mutable="intermediates"
        )
        maps = state["intermediates"]["maps"][0][layer]
        return multiscale.map_features(dataclasses.replace(config.encoder, form=form), maps)

    return in_batches(of_batch, split.images)


def main(belgium: str, folder: str) -> None:
    allocator.keep_freed_memory()
    rows = []
    for module in (hanman, deep_hesitancy):
        config, name = module.get_config(), module.__name__.rpartition(".")[2]
        config.data.source = belgium
        result = experiment.train_and_evaluate(config, Path(folder, name))
        common.noted(
            rows, config=name, **{k: v for k, v in result.items() if "top1" in k or k == "count"}
        )

    model = tsr_jax.load(Path(folder, "hanman"))
    settings = model.config.preprocess
    train, held, test = parts = loading.load(
        sources.open_dataset(belgium), model.config.data, settings.size, settings.margin
    )
    dense = [model.encode(part.images)["embedding"] for part in parts]
    for name, classifier in CLASSIFIERS.items():
        common.noted(
            rows,
            table=5,
            classifier=name,
            top1=classifier.fit(dense[0], train.labels).score(dense[2], test.labels),
        )
    head = svm_head.Config(width_search=())
    for form in ("mean_hesitancy", "maps"):
        for layer in ("first", "second"):
            x, held_x, test_x = (tapped(model, layer, form, part) for part in parts)
            params = svm_head.fit(
                head, jax.random.key(0), x, train.labels, len(model.classes), (held_x, held.labels)
            )
            top1 = float(
                np.mean(np.argmax(svm_head.scores(head, params, test_x), 1) == test.labels)
            )
            common.noted(
                rows, table=7 if form == "maps" else 6, layer=layer, features=x.shape[1], top1=top1
            )
    common.save("information_sets_accuracy", rows, ("jax", "scikit-learn"))


if __name__ == "__main__":
    main(*sys.argv[1:])
