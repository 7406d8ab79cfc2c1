"""Run folders in an object store, which here is in memory."""

import itertools
import json
import shutil

import fsspec
import pytest
from support import contents, train_arguments, write

import tsr_jax
from tsr_jax import remote
from tsr_jax.errors import TsrError, UserError

STORE = fsspec.filesystem("memory")


@pytest.fixture
def url(tmp_path):
    return f"memory://bucket/{tmp_path.name}/run"


def opened(url, folder):
    folder.mkdir()
    mirror = remote.Mirror(url, folder)
    mirror.fetch(mirror.names)
    return mirror


def texts(folder):
    return {str(path.relative_to(folder)): data for path, data in contents(folder).items()}


def test_a_stopped_run_is_copied_there_resumes_and_is_used(run, gtsrb, tsr, tmp_path, url):
    finished = shutil.ignore_patterns("model", "100", "evaluation.json", ".lock")
    STORE.put(str(shutil.copytree(run, tmp_path / "stopped", ignore=finished)), url, recursive=True)
    status, _, errors = tsr(*train_arguments(gtsrb, url, "--config.seed=1"))
    assert (status, f"{url} holds a run with another config" in errors) == (2, True)

    status, output, errors = tsr(*train_arguments(gtsrb, url, "--format=json"))
    assert (status, "resuming from step 80" in errors) == (0, True)
    assert json.loads(output) == json.loads(STORE.cat(f"{url}/evaluation.json"))
    weights = "model/weights.safetensors"
    assert STORE.cat(f"{url}/{weights}") == (run / weights).read_bytes()
    assert tsr("evaluate", f"--model={url}", f"--data={gtsrb}", "--format=json")[1] == output
    assert tsr_jax.load(f"{url}/model").classes == tsr_jax.load(run).classes


def test_a_folder_that_is_no_run_is_left_alone(gtsrb, tsr, url):
    STORE.pipe(f"{url}/notes.txt", b"mine")
    status, _, errors = tsr(*train_arguments(gtsrb, url))
    assert (status, "neither empty nor a run folder" in errors) == (2, True)
    assert len(STORE.find(url)) == 1
    with pytest.raises(UserError, match="no model in memory://"):
        tsr_jax.load(url)


@pytest.mark.parametrize("lasts", range(7))
def test_cut_off_at_any_request_it_holds_the_old_files_or_the_new(
    url, tmp_path, monkeypatch, lasts
):
    mirror = opened(url, first := tmp_path / "first")
    old = texts(write(first, **{"1/a": "a", "1/b": "b"}))
    mirror.send()
    shutil.rmtree(first / "1")
    new = texts(write(first, **{"2/a": "c", "2/b": "d"}))
    requests = itertools.count()

    def failing(request):
        return lambda *arguments: request(*arguments) if next(requests) < lasts else 1 / 0

    with monkeypatch.context() as patch:
        for name in ("put_file", "pipe_file", "rm_file"):
            patch.setattr(mirror._store, name, failing(getattr(mirror._store, name)))
        try:
            mirror.send()
        except TsrError:
            assert next(requests) == lasts + 1
    again = opened(url, second := tmp_path / "second")
    assert texts(second) in (old, new)

    write(second, more="e")
    again.send()
    assert len(STORE.find(url)) == len(texts(second)) + 1  # Nothing is left over but the note.


def test_of_two_jobs_in_one_folder_the_second_to_write_stops(url, tmp_path):
    first, second = (opened(url, tmp_path / name) for name in "ab")
    write(tmp_path, **{"a/file": "first", "b/file": "second"})
    first.send()
    with pytest.raises(UserError, match="in use by another job"):
        second.send()
    assert STORE.cat(f"{url}/file") == b"first"
