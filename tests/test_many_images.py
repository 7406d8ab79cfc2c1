"""Predicting on any number of images: their order, their errors, and what is compiled."""

import json
import multiprocessing
import os
import subprocess
import sys
import threading
from pathlib import Path

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from support import SIGNS, noise, street, write

import tsr_jax
from tsr_jax import workers
from tsr_jax.commands import console
from tsr_jax.data import images, intake
from tsr_jax.errors import UserError
from tsr_jax.scenes.pipeline import looking_ahead

NAMES = [f"{number}.png" for number in range(11)]


@pytest.fixture
def photos(tmp_path, monkeypatch):
    monkeypatch.chdir(write(tmp_path / "photos", *NAMES))
    monkeypatch.setattr(intake, "CHUNK", 4)
    monkeypatch.setattr(intake, "PIECE", 3)
    Path("3.png").write_text("no image")
    Path("10.png").unlink()


@pytest.mark.parametrize("processes", [False, True])
def test_files_come_in_order_with_their_errors(photos, monkeypatch, processes):
    if processes:
        monkeypatch.setattr(workers, "PARALLEL_FROM_FILES", 2)
        monkeypatch.setattr(workers, "process_count", lambda: 2)
    chunks = list(intake.chunks(NAMES, 32, 0.1, processes))
    assert [[name for name, _ in chunk] for chunk in chunks] == [NAMES[:4], NAMES[4:]]
    for name, outcome in chunks[0] + chunks[1]:
        if name in ("3.png", "10.png"):
            assert isinstance(outcome, UserError)
            assert name in str(outcome)
        else:
            np.testing.assert_array_equal(outcome, images.resize(noise(name), 32, 0.1))


def test_an_unreadable_file_raises_unless_it_is_asked_for(photos):
    model, errors = tsr_jax.load(), []
    with pytest.raises(UserError, match=r"3\.png"):
        model.predict(NAMES)
    rows = list(model.predictions(NAMES, on_error=errors.append))
    assert [row["path"] for row in rows] == NAMES[:3] + NAMES[4:10]
    assert len(errors) == 2
    alone = [model.predict(row["path"])[0]["confidence"] for row in rows]
    np.testing.assert_allclose([row["confidence"] for row in rows], alone, atol=1e-3)
    assert list(model.predictions(["3.png"], on_error=errors.append)) == model.predict([]) == []


def test_a_daemon_process_starts_no_workers(monkeypatch):
    monkeypatch.setitem(multiprocessing.current_process()._config, "daemon", True)
    assert workers.process_count() == 1


def test_what_pillow_remarks_on_a_large_photo_is_not_shown(tsr, tmp_path, monkeypatch, recwarn):
    Image.fromarray(SIGNS["stop"]).save(tmp_path / "a.png")
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", SIGNS["stop"].size // 4)
    status, output, _ = tsr("predict", tmp_path / "a.png", tmp_path / "a.png")
    assert (status, output.count("stop")) == (0, 2)
    assert not [each for each in recwarn if each.category is Image.DecompressionBombWarning]


@given(st.integers(0, 20), st.integers(1, 4), st.integers(0, 20))
def test_work_ahead_is_bounded_and_in_order(count, depth, wanted):
    begun = []
    futures = workers.ahead(lambda item: begun.append(item) or -item, range(count), depth)
    results = [future.result() for _, future in zip(range(wanted), futures, strict=False)]
    futures.close()
    assert results == [-item for item in range(min(count, wanted))]
    assert len(begun) <= len(results) + depth


def test_dropping_work_ahead_never_waits_for_it():
    """The garbage collector drops it in any thread, under any lock."""
    release = threading.Event()
    futures = workers.ahead(lambda item: item and release.wait(), range(3), depth=2)
    next(futures)
    closing = threading.Thread(target=futures.close)
    closing.start()
    closing.join(30)
    is_waiting = closing.is_alive()
    release.set()
    assert not is_waiting


def test_workers_end_with_a_parent_that_is_killed():
    script = """
import os, time
from tsr_jax import workers
pool = workers.processes(2)
assert workers.submit_quietly(pool, os.getppid).result() == os.getpid()
workers.submit_quietly(pool, time.sleep, 600)
os.kill(os.getpid(), 9)
"""
    # The output stays open for as long as a worker lives.
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=120)
    assert ended.returncode == -9


def test_a_killed_worker_is_one_line(tsr, photos, monkeypatch):
    monkeypatch.setattr(workers, "PARALLEL_FROM_FILES", 2)
    monkeypatch.setattr(workers, "process_count", lambda: 2)
    monkeypatch.setattr(intake, "_attempt", lambda *_: os._exit(1))
    status, _, errors = tsr("predict", *NAMES)
    assert (status, errors.strip().count("\n")) == (1, 0)
    assert "worker process" in errors


def test_other_threads_keep_the_callers_settings():
    with jax.default_matmul_precision("highest"):
        seen = looking_ahead(lambda _: jax.default_matmul_precision.value, range(3))
        assert [future.result() for future in seen] == ["highest"] * 3


def test_no_count_or_size_of_images_compiles_anew(caplog, request):
    detector = tsr_jax.load_detector()
    model, crops = detector.recognizer, [noise(str(i), 20 + i, 30) for i in range(140)]
    for count in (2, 16, 64):
        model.predict(crops[:count])
    model.compare(*crops[:2])
    detector.detect(noise("scene", 300, 200))
    jax.config.update("jax_log_compiles", True)  # For all threads.
    request.addfinalizer(lambda: jax.config.update("jax_log_compiles", False))
    for count in (1, 3, 17, 65, 140):
        model.predict(crops[:count])
    model.compare(*crops[2:4])
    assert len(detector.detect([noise("other", 700, 90), street(["stop"])[0]])) == 1
    assert "Compiling" not in caplog.text
    jax.jit(lambda x: x + 1)(1)
    assert "Compiling" in caplog.text


@pytest.mark.parametrize("ending", [KeyboardInterrupt, OSError])
def test_json_that_is_cut_short_is_a_whole_array(ending, capsys, monkeypatch):
    def rows():
        yield from ({"row": number} for number in range(4))
        raise ending

    monkeypatch.setattr(console, "PAGE", 2)
    with pytest.raises(ending):
        console.print_rows(rows(), "json")
    assert json.loads(capsys.readouterr().out) == [{"row": number} for number in range(4)]
