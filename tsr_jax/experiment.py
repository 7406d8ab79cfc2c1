"""A whole run: read the data, train or resume, save the model and evaluate it."""

import contextlib
import functools
import json
import logging
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from tsr_jax import (
    beginnings,
    evaluating,
    exhibits,
    files,
    fitting,
    hardware,
    model_folder,
    spreadsheet,
)
from tsr_jax.config import Config, module_of, validate
from tsr_jax.data import loading, scenes, sources
from tsr_jax.data.dataset import Dataset
from tsr_jax.data.split import Split, fingerprint
from tsr_jax.encoder_training import train_encoder
from tsr_jax.evaluation import report
from tsr_jax.ops import learning_curves
from tsr_jax.progress import Progress, silent
from tsr_jax.recognizer import EMBEDDING, Recognizer
from tsr_jax.scenes import detector_folder, detectors
from tsr_jax.scenes import evaluating as scene_evaluating
from tsr_jax.scenes.pipeline import Detector
from tsr_jax.training import cluster, devices, history, run_folder
from tsr_jax.training.objectives import nothing
from tsr_jax.training.run_folder import EVALUATION
from tsr_jax.training.starting_weights import StartingWeights
from tsr_jax.training.task import Task

logger = logging.getLogger(__name__)

DETECTOR = "detector"  # The folder of its checkpoints and metrics.


def train_and_evaluate(
    config: Config,
    workdir: str | os.PathLike[str],
    init: str | os.PathLike[str] | None = None,
    progress: Progress = silent,
) -> dict[str, Any]:
    """Does whatever `workdir` still lacks, and returns the contents of its `evaluation.json`.

    `init` is a model whose encoder to start from. After `cluster.start`, every process calls this.
    """
    progress = progress if cluster.is_lead() else silent
    with cluster.explaining_loss(), contextlib.ExitStack() as stack:
        # What can fail on a user's mistake comes before the claim, to leave the folder free.
        with cluster.together():
            config = validate(config)
            for plan in (config.train, getattr(config.detector, "train", config.train)):
                devices.data_mesh(plan.batch_size, plan.accumulate)
            dataset = sources.open_dataset(config.data.source, progress)
            earlier = _earlier_model(config, dataset, init)
            folder = run_folder.Held(Path(workdir))
            if cluster.is_lead():
                folder = stack.enter_context(run_folder.hold(workdir, config))
            size, margin = config.preprocess.size, config.preprocess.margin
            data = loading.load(dataset, config.data, size, margin, progress)
            blank, train, validation = beginnings.untrained(config, dataset, data, earlier)
            make_recognizer, digest = _plan_recognizer(
                blank, earlier, train, validation, folder, progress
            )
            inputs = {"data": fingerprint(data), "--init weights": digest}
            if config.detector:
                parts = scenes.arrange(dataset, config.data, data)
                parts, seen, inputs["scenes"] = scenes.survey(dataset, parts, progress)
                detectors.prepare(config.detector, progress)
        cluster.require_same(inputs | run_folder.essentials(config))
        cluster.on_lead(lambda: run_folder.claim(folder.path, config, inputs))
        cluster.on_lead(folder.publish)
        logger.info(
            "%s%s: %d classes; %d training, %d validation and %d test images; on %s; in %s",
            *(dataset.name, " (synthetic)" * dataset.synthetic, len(blank.classes)),
            *(len(train), len(validation), len(data.test), hardware.describe(), workdir),
        )
        hardware.warn_of_unused_gpu()
        if not cluster.from_lead((model := folder.path / "model").exists):
            cluster.on_lead(lambda: (folder.path / EVALUATION).unlink(missing_ok=True))
            recognizer = make_recognizer()
            if config.detector:
                place = (folder.path / DETECTOR, progress, folder.publish)
                params = _fit_detector(detectors.Job(config, dataset, parts, recognizer, *place))
                detector = Detector(config.detector, params, seen, recognizer)
                cluster.on_lead(lambda: detector_folder.save(detector, model))
            else:
                cluster.on_lead(lambda: model_folder.save(recognizer, model))
        split = "test" if data.test else "validation"
        evaluation: dict[str, Any] = cluster.from_lead(
            lambda: _evaluate(folder, dataset, split, progress)
        )
        return evaluation


def _earlier_model(
    config: Config, dataset: Dataset, init: str | os.PathLike[str] | None
) -> Recognizer | None:
    if config.detector:
        scenes.require(dataset)
    is_nameless = config.detector and len(dataset.classes) == 1  # No recogniser can be trained.
    has_start = init or config.train.from_shipped or is_nameless
    return model_folder.load(init or None) if has_start else None


def _plan_recognizer(
    blank: Recognizer,
    earlier: Recognizer | None,
    train: Split,
    validation: Split,
    folder: run_folder.Held,
    progress: Progress,
) -> tuple[Callable[[], Recognizer], str | None]:
    """Checks what it can. Gives the work itself, and a digest of the weights it starts from.

    Only in the lead does the work give a fitted recogniser.
    """
    config, workdir = blank.config, folder.path
    if earlier and beginnings.suffices(earlier, blank):
        logger.info("keeping the recogniser as it is; --config.train.fine_tune=yes would train it")
        return lambda: earlier, earlier.training_id
    task = Task(config, len(blank.classes))
    start = StartingWeights(task, earlier.variables if earlier else None)
    if cluster.is_lead() and not (workdir / run_folder.RECORD).exists():
        start.fetch()
    reuses = earlier and beginnings.reuses_encoder(blank, earlier)

    def fit(trained: Recognizer) -> Recognizer:
        recognizer = fitting.fit(trained, train, validation, progress)
        if not (workdir / "checkpoints").exists():
            _log_curves(recognizer.heads[EMBEDDING], workdir)
        return recognizer

    def make() -> Recognizer:
        if earlier and reuses:
            trained = beginnings.with_encoder_of(blank, earlier)
        elif isinstance(config.objective, nothing.Config):
            trained = cluster.on_lead(lambda: beginnings.without_training(blank, train)) or blank
        else:
            job = (task, blank, train, validation, start, workdir, progress, folder.publish)
            trained = train_encoder(*job)
        return cluster.on_lead(lambda: fit(trained)) or trained

    return make, start.digest


def _fit_detector(job: detectors.Job) -> Any:
    config = job.config.detector
    fit = functools.partial(module_of(config).fit, config, job)
    return fit() if hasattr(config, "train") else cluster.on_lead(fit)


def _log_curves(head: Any, workdir: Path) -> None:
    """In a run that trains no network, the steps are the head's epochs, if it has any."""
    with contextlib.closing(history.History(workdir, 0)) as log:
        for epoch, point in enumerate(np.asarray(getattr(head, "curves", ())).tolist(), 1):
            log.write(epoch, dict(zip(learning_curves.NAMES, point, strict=True)))


def _evaluate(
    folder: run_folder.Held, dataset: Dataset, split: str, progress: Progress
) -> dict[str, Any]:
    """Measures the model as it was saved, which is what `evaluate` will load."""
    folder.publish()
    workdir = folder.path
    result, table, page = (
        workdir / name for name in (EVALUATION, "predictions.csv", "report.html")
    )
    if not all(path.exists() for path in (result, table, page)):
        job, shown = (dataset, split, progress), {}
        if detector_folder.is_detector(workdir):
            summary, rows = scene_evaluating.evaluate(detector_folder.load(workdir), *job)
        else:
            recognizer = model_folder.load(workdir)
            summary, rows, *_ = trial = evaluating.examine(recognizer, *job)
            shown = exhibits.gather(recognizer, trial)
        files.write_text(table, spreadsheet.to_csv(rows))
        shown["provenance"] = run_folder.provenance(workdir)
        curves = history.read(workdir / DETECTOR) or history.read(workdir)
        files.write_text(page, report.render(workdir.resolve().name, summary, curves, **shown))
        files.write_json(result, summary)
        folder.publish()
    evaluation: dict[str, Any] = json.loads(result.read_bytes())
    return evaluation
