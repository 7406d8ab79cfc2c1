import os
import shutil

import numpy as np
import pytest
from PIL import Image
from support import noise, open_at, write

from tsr_jax import workers
from tsr_jax.data import crops, loading, store
from tsr_jax.errors import UserError


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TSR_CACHE", str(tmp_path / "cache"))
    return write(tmp_path / "set", *(f"a/{i}.png" for i in range(7)))


def read(folder, size=32):
    return loading.read(open_at(folder), "train", size, 0.0)


def expected(name, size=32):
    return np.asarray(Image.fromarray(noise(name)).resize((size, size), Image.Resampling.BICUBIC))


def test_the_cache_is_mapped_and_serves_without_decoding(folder, monkeypatch):
    read(folder)
    monkeypatch.delattr(crops, "decode")
    images = read(folder).images
    assert isinstance(images.source.base, np.memmap)
    np.testing.assert_array_equal(images[:], [expected(f"a/{i}.png") for i in range(7)])


def test_a_changed_file_is_noticed_even_with_its_old_size_and_time(folder, tmp_path):
    before, path = read(folder), folder / "a/0.png"
    state = path.stat()
    shutil.copyfile(folder / "a/1.png", path)
    os.utime(path, ns=(state.st_atime_ns, state.st_mtime_ns))
    assert path.stat().st_size == state.st_size
    np.testing.assert_array_equal(read(folder).images[0], expected("a/1.png"))
    np.testing.assert_array_equal(before.images[0], expected("a/0.png"))
    assert len(list(tmp_path.glob("cache/**/pixels"))) == 1
    path.unlink()
    assert len(read(folder)) == 6
    np.testing.assert_array_equal(read(folder, 40).images[0], expected("a/1.png", 40))


def test_a_damaged_cache_is_made_again(folder, tmp_path):
    read(folder)
    next(tmp_path.glob("cache/**/pixels")).write_bytes(b"short")
    np.testing.assert_array_equal(read(folder).images[6], expected("a/6.png"))


def test_worker_processes_give_the_same_pixels_in_order(folder, monkeypatch):
    monkeypatch.setattr(workers, "PARALLEL_FROM_FILES", 2)
    monkeypatch.setattr(store, "CHUNK_FILES", 2)
    np.testing.assert_array_equal(
        read(folder).images[:], [expected(f"a/{i}.png") for i in range(7)]
    )


def test_broken_files_are_named_every_time(folder):
    write(folder, **{f"a/broken{i}.png": "" for i in range(7)})
    for _ in range(2):
        with pytest.raises(UserError, match=r"broken0.*broken4.*and 2 more"):
            read(folder)


def test_a_cache_that_cannot_be_written_is_explained(folder, monkeypatch):
    monkeypatch.setenv("TSR_CACHE", str(folder / "a/0.png/cache"))
    with pytest.raises(UserError, match="TSR_CACHE"):
        read(folder)
