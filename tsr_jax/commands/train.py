"""usage: tsr train --config=NAME|FILE[:PRESET] [--data=NAME|PATH] [--config.a.b=VALUE ...]

Trains a recogniser, saves it in the run folder and evaluates it on the test split.
After a stop of any kind, the same command resumes.

Configs: compact, siamese_vgg, siamese_resnet, siamese_mobilenet, siamese_alexnet, vgg_twsvm,
hog_surf, lyapunov_rbf, hanman, deep_hesitancy; and for scenes, detector and color_detector.
Presets: :demo (small, on synthetic signs, no download) and :paper (the paper's settings).
Any setting can be overridden, for example:

  --config.train.epochs=2 --config.preprocess.size=48 --config.encoder.weights=random

--config.head=KIND swaps the head: gallery, softmax, svm, twin_svm, rbf, lyapunov_mlp or hanman.
With --init=RUN on the same data, only that head is fitted.

  tsr train --init=shipped --data=my_signs      fine-tunes a model on other classes

A run uses all the devices of its machine. To span machines, start one command in each process:

  srun tsr train --distributed ...              under Slurm or MPI, or on a TPU pod
  tsr train --coordinator=HOST:PORT --processes=2 --process_id=0 ...
"""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from absl import flags

from tsr_jax.commands import console, options
from tsr_jax.errors import UserError

if TYPE_CHECKING:
    from tsr_jax.config import Config


def define_run_flags() -> flags.FlagValues:
    return options.define(
        "data",
        config="A config's name or file, then optionally :demo or :paper.",
        workdir="The run folder, here or on gs://. By default it is runs/NAME[-PRESET]-DATA.",
        init="A model whose encoder to start from, or shipped. Without --config, it is fine-tuned.",
    )


def define_flags() -> flags.FlagValues:
    values, heading = define_run_flags(), options.HEADING
    options.add_switch(values, "distributed", "Joins the other processes of a cluster job.")
    text = "In place of --distributed: HOST:PORT, where process 0 listens."
    flags.DEFINE_string("coordinator", None, text, values, module_name=heading)
    for name, least, text in (("processes", 1, "How many."), ("process_id", 0, "Which this is.")):
        text = f"With --coordinator. {text}"
        flags.DEFINE_integer(name, None, text, least, flag_values=values, module_name=heading)
    return values


def parse(values: flags.FlagValues, arguments: Sequence[str]) -> list[str]:
    """Sets the flags, and gives the arguments that change the config."""
    overrides = [a for a in arguments if a.startswith(("--config.", "--noconfig."))]
    options.parse(values, [argument for argument in arguments if argument not in overrides])
    if not values.config and not (values.init and values.data):
        raise UserError("a run needs a config, such as --config=compact:demo, or --init and --data")
    return overrides


def configure(values: flags.FlagValues, overrides: Sequence[str]) -> tuple[str, "Config"]:
    """The run's name and settings."""
    from tsr_jax.commands import config_files
    from tsr_jax.data import sources

    name, config = (
        config_files.load(values.config) if values.config else config_files.of_model(values.init)
    )
    config = config_files.overridden(config, overrides)
    if values.data is not None:
        config.data.source = values.data
    return f"{name}-{sources.short_name(config.data.source)}", config


def run(arguments: Sequence[str]) -> int:
    values = define_flags()
    overrides = parse(values, arguments)

    from tsr_jax.training import cluster

    place = (values.coordinator, values.processes, values.process_id)
    if values.distributed or any(each is not None for each in place):
        cluster.start(*place)
        console.reserve_stdout()
    if not cluster.is_lead():
        console.announce_devices()
        console.hush()

    from tsr_jax import experiment

    name, config = configure(values, overrides)
    workdir = values.workdir or Path("runs", name)
    try:
        evaluation = experiment.train_and_evaluate(config, workdir, values.init, console.progress)
    except cluster.LostError as error:
        console.print_error(error)
        os._exit(error.status)  # An orderly exit would wait for that process, and then abort.
    if cluster.is_lead():
        console.print_record(evaluation, values.format)
    return 0
