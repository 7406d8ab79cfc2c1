"""Downloads, from a server of this test's own on loopback."""

import functools
import hashlib
import http.server
import shutil
import socket
import threading

import pytest
from support import listing, open_at

from tsr_jax.data import downloads
from tsr_jax.errors import TsrError


@pytest.fixture
def host(gtsrb, tmp_path, monkeypatch):
    """The folder that is served, in which GTSRB's stand-in is one archive."""
    folder = tmp_path / "host"
    shutil.make_archive(folder / "all", "zip", gtsrb)
    checksums = {"all.zip": "md5:" + hashlib.md5((folder / "all.zip").read_bytes()).hexdigest()}
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setitem(downloads.DOWNLOADS, "gtsrb", downloads.Download("", checksums))
        monkeypatch.setenv("TSR_MIRROR", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setenv("TSR_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.chdir(tmp_path)
        yield folder
        server.shutdown()


def test_a_set_downloads_once(host, gtsrb, tmp_path):
    assert listing(open_at("gtsrb")) == listing(open_at(gtsrb))
    (host / "all.zip").unlink()
    assert open_at("GTSRB").origin.startswith(str(tmp_path / "cache"))
    assert not list(tmp_path.glob("cache/**/*.zip"))


@pytest.mark.parametrize(("content", "cause"), [(b"other", "wrong checksum"), (None, "says 404")])
def test_a_failed_download_leaves_nothing_in_the_way(host, content, cause):
    archive = host / "all.zip"
    good = archive.read_bytes()
    archive.write_bytes(content) if content else archive.unlink()
    with pytest.raises(TsrError, match=cause):
        open_at("gtsrb")
    archive.write_bytes(good)
    assert open_at("gtsrb").label_set == "gtsrb"


def test_offline_is_one_line_that_says_what_to_do(host, tsr, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("TSR_MIRROR", f"http://127.0.0.1:{closed.getsockname()[1]}")
        status, _, errors = tsr("train", "--config=siamese_vgg")
    assert (status, errors.count("\n")) == (2, 1)
    assert all(word in errors for word in ("offline", "--data=PATH", ":demo"))
