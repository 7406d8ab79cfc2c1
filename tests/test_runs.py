"""The command line and the Python API, on a model that really trains."""

import csv
import io
import json
import os
import resource
import shutil
import signal
import subprocess
import sys
import time

import filelock
import numpy as np
import pytest
from support import FRAMES, STAND_INS, TESTS, contents, train_arguments

import tsr_jax
from tsr_jax.data import images
from tsr_jax.training import history

COMMAND = [sys.executable, "-m", "tsr_jax.main"]
WEIGHTS = "model/weights.safetensors"


@pytest.fixture(scope="module")
def signs(gtsrb):
    return sorted((gtsrb / "GTSRB/Final_Test/Images").iterdir())


@pytest.fixture
def stopped(run, tmp_path):
    """The run as it was just after checkpoint 80."""
    finished = shutil.ignore_patterns("model", "100", "evaluation.json")
    return shutil.copytree(run, tmp_path / "stopped", ignore=finished)


def assert_refused(result, cause):
    status, output, errors = result
    assert (status, output) == (2, "")
    assert cause in errors.splitlines()[-1]


def test_run_folder_is_complete_and_the_model_has_learned(run):
    names = {"config.json", "metrics.jsonl", "predictions.csv", "report.html", "model"}
    assert names <= {path.name for path in run.iterdir()}
    assert b"pair_loss" in next(run.glob("events.out.tfevents.*")).read_bytes()
    assert {path.name for path in (run / "checkpoints").iterdir()} == {"80", "100"}
    evaluation = json.loads((run / "evaluation.json").read_text())
    assert evaluation["count"] == TESTS * len(STAND_INS)
    assert min(evaluation[name] for name in ("top1", "mamba_top1", "pair_accuracy")) > 0.6


def test_evaluate_predict_and_python_agree(run, gtsrb, signs, tsr, tmp_path):
    moved = shutil.copytree(run / "model", tmp_path / "elsewhere")
    assert str(gtsrb) not in (moved / "model.json").read_text()
    _, output, _ = tsr("evaluate", f"--model={moved}", f"--data={gtsrb}", "--format=json")
    evaluation = json.loads(output)
    assert evaluation == json.loads((run / "evaluation.json").read_text())

    status, output, _ = tsr("predict", f"--model={run}", signs[0].parent, "--format=json")
    answers = json.loads(output)
    assert status == 0
    assert list(answers[0]) == ["path", "label", "name", "confidence", "accepted"]
    labels = np.array([answer["label"] for answer in answers])
    assert (labels == np.repeat(list(STAND_INS), TESTS).astype(str)).mean() == evaluation["top1"]
    saved = csv.DictReader(io.StringIO((run / "predictions.csv").read_text()))
    assert [row["label"] for row in saved] == list(labels)

    model = tsr_jax.load(moved)
    assert model.predict(signs) == answers
    assert model.predict(map(images.read, signs)) == [{**a, "path": None} for a in answers]


def test_an_answer_does_not_depend_on_its_batch(run, signs):
    model = tsr_jax.load(run)
    many = model.embed(signs * 3)
    np.testing.assert_allclose(many[-1:], model.embed(images.read(signs[-1])), atol=1e-5)
    assert model.embed([]).shape == (0, many.shape[1])
    assert model.predict([]) == []


def test_compare_is_symmetric_and_tells_signs_apart(run, signs, tsr):
    def similarity(*files):
        return json.loads(tsr("compare", f"--model={run}", *files, "--format=json")[1])[
            "similarity"
        ]

    limit, stop = signs[0], signs[-1]
    assert similarity(stop, stop) > 0.5 > similarity(stop, limit)
    assert similarity(stop, limit) == pytest.approx(similarity(limit, stop))


def test_predict_names_a_bad_file_and_answers_the_rest(run, signs, tsr, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(signs[0], "=1+1.ppm")
    (tmp_path / "bad.png").write_text("text")
    status, output, errors = tsr("predict", f"--model={run}", "bad.png", "=1+1.ppm", "--format=csv")
    assert status == 2
    assert "bad.png" in errors
    assert [row["path"] for row in csv.DictReader(io.StringIO(output))] == ["'=1+1.ppm"]


def test_validation_is_only_scored_on_the_split_that_was_held_out(run, gtsrb, tsr, tmp_path):
    command = ["evaluate", f"--model={run}", "--split=validation", "--format=json"]
    assert json.loads(tsr(*command, f"--data={gtsrb}")[1])["count"] == FRAMES * len(STAND_INS)
    fewer = shutil.copytree(gtsrb, tmp_path / "fewer", ignore=shutil.ignore_patterns("00002"))
    assert_refused(tsr(*command, f"--data={fewer}"), "nor the one that the model was trained with")


def test_a_model_is_refused_on_another_set(run, tsr):
    assert_refused(tsr("evaluate", f"--model={run}", "--data=builtin:2"), "do not mean the same")


@pytest.mark.parametrize(
    ("file", "damage", "cause"),
    [
        ("weights.safetensors", lambda data: data[:-1], "damaged"),
        ("model.json", lambda data: data[:50], "cannot load"),
        ("model.json", lambda data: data.replace(b'version": 2', b'version": 99'), "newer"),
    ],
)
def test_a_damaged_model_is_explained(run, signs, tsr, tmp_path, file, damage, cause):
    model = shutil.copytree(run / "model", tmp_path / "model")
    (model / file).write_bytes(damage((model / file).read_bytes()))
    assert_refused(tsr("predict", f"--model={model}", signs[0]), cause)


def test_a_finished_run_is_only_reported_even_if_the_data_moved(run, gtsrb, tsr, tmp_path):
    before, moved = contents(run), shutil.copytree(gtsrb, tmp_path / "moved")
    status, output, _ = tsr("train", *train_arguments(moved, run))
    assert status == 0
    assert "top1" in output
    assert contents(run) == before


def test_other_runs_are_refused_and_nothing_is_touched(stopped, run, gtsrb, signs, tsr, tmp_path):
    other = shutil.copytree(gtsrb, tmp_path / "other")
    shutil.copy(signs[0], other / "GTSRB/Final_Training/Images/00014/00000_00000.ppm")
    before = contents(tmp_path)
    assert_refused(tsr(*train_arguments(gtsrb, stopped, "--config.seed=1")), "seed is 0 there")
    assert_refused(tsr(*train_arguments(other, stopped)), "other data")
    assert_refused(tsr(*train_arguments(gtsrb, stopped, f"--init={run}")), "other --init")
    assert_refused(tsr(*train_arguments(gtsrb, other)), "neither empty nor a run folder")
    assert_refused(tsr("predict", f"--model={stopped}", signs[0]), "not finished")
    with filelock.FileLock(stopped / ".lock"):
        assert_refused(tsr(*train_arguments(gtsrb, stopped)), "in use")
    assert contents(tmp_path) == before


def test_killed_while_saving_it_resumes_to_the_same_weights(run, gtsrb, tsr, tmp_path):
    arguments = train_arguments(gtsrb, tmp_path)
    with subprocess.Popen([*COMMAND, *arguments], stderr=subprocess.DEVNULL) as process:
        while not any(tmp_path.glob("checkpoints/40*")):
            assert process.poll() is None
            time.sleep(0.002)
        process.send_signal(signal.SIGKILL)
    assert not (tmp_path / "model").exists()
    with (tmp_path / "metrics.jsonl").open("a") as log:
        log.write('{"step": 4')
    status, _, errors = tsr(*arguments)
    assert status == 0
    assert "resuming" in errors
    assert (tmp_path / WEIGHTS).read_bytes() == (run / WEIGHTS).read_bytes()
    assert history.read(tmp_path) == history.read(run)


def test_a_full_disk_leaves_the_last_checkpoint_whole(stopped, gtsrb):
    before = contents(stopped / "checkpoints/80")
    limit = max(map(len, before.values())) // 2
    with subprocess.Popen(
        [*COMMAND, *train_arguments(gtsrb, stopped)], stderr=subprocess.PIPE, text=True
    ) as process:
        if not hasattr(resource, "prlimit"):
            process.kill()
            pytest.skip("needs Linux")
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (limit, limit))
        errors = process.communicate()[1]
    assert process.returncode == 1
    assert "cannot write checkpoint 100" in errors
    assert contents(stopped / "checkpoints/80") == before
    assert not (stopped / "checkpoints/100").exists()


def test_a_run_resumes_on_two_devices(stopped, run, gtsrb, signs):
    environment = {**os.environ, "JAX_NUM_CPU_DEVICES": "2"}
    command = [*COMMAND, *train_arguments(gtsrb, stopped)]
    assert (
        "on 2 cpu"
        in subprocess.run(
            command, env=environment, capture_output=True, text=True, check=True
        ).stderr
    )
    losses = [
        {r["step"]: r["loss"] for r in history.read(f) if "loss" in r} for f in (stopped, run)
    ]
    assert losses[0] == pytest.approx(losses[1], rel=1e-3)


def test_init_starts_from_a_models_encoder(run, gtsrb, signs, tsr, tmp_path):
    settings = [f"--init={run}", "--config.train.steps=1", "--config.train.learning_rate=1e-9"]
    wider = train_arguments(gtsrb, tmp_path, *settings, "--config.encoder.features=8")
    assert_refused(tsr(*wider), "they differ at")
    assert tsr(*train_arguments(gtsrb, tmp_path, *settings))[0] == 0
    new, old = (tsr_jax.load(folder).variables["params"]["fusion"] for folder in (tmp_path, run))
    np.testing.assert_allclose(new["first"]["kernel"], old["first"]["kernel"], atol=1e-6)


def as_class_folders(signs, folder, names):
    for index, sign in enumerate(signs):
        (folder / names[index // TESTS]).mkdir(parents=True, exist_ok=True)
        shutil.copy(sign, folder / names[index // TESTS])
    return folder


def test_a_folder_of_new_photos_is_scored_whole_by_label_or_name(run, signs, tsr, tmp_path):
    as_class_folders(signs, tmp_path, ["02", "Speed_limit_80", "llama", "14"])
    _, output, errors = tsr("evaluate", f"--model={run}", f"--data={tmp_path}", "--format=json")
    evaluation, whole = json.loads(output), json.loads((run / "evaluation.json").read_text())
    assert (evaluation["count"], evaluation["skipped"]) == (3 * TESTS, TESTS)
    assert evaluation["by_class"] == [row for row in whole["by_class"] if row["label"] != "13"]
    assert "lacks: llama" in errors


def test_without_a_test_split_no_image_that_the_model_saw_is_scored(
    run, gtsrb, signs, tsr, tmp_path
):
    data = as_class_folders(signs, tmp_path / "data", ["a", "<b>", "c", "d"])
    assert tsr(*train_arguments(data, tmp_path / "run", "--config.train.steps=1"))[0] == 0
    assert "<b>" not in (tmp_path / "run/report.html").read_text()
    shutil.copy(gtsrb / "GTSRB/Final_Training/Images/00002/00000_00000.ppm", data / "a")
    output = tsr("evaluate", f"--model={tmp_path}/run", f"--data={data}", "--format=json")[1]
    assert json.loads((tmp_path / "run/evaluation.json").read_text())["count"] == 4
    assert (json.loads(output)["count"], json.loads(output)["seen"]) == (5, 0)
    training = gtsrb / "GTSRB/Final_Training"
    assert_refused(tsr("evaluate", f"--model={run}", f"--data={training}"), "has seen all")


def test_a_broken_image_stops_a_run_before_it_starts(gtsrb, tsr, tmp_path):
    data = shutil.copytree(gtsrb, tmp_path / "data")
    (data / "GTSRB/Final_Test/Images/00003.ppm").write_bytes(b"P6 9 9 255 ")
    assert_refused(tsr(*train_arguments(data, tmp_path / "run")), "00003.ppm")
    assert not (tmp_path / "run/config.json").exists()
