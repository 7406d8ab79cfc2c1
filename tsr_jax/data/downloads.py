"""Data sets by name: downloaded once, checked and unpacked into the cache."""

import difflib
import logging
import os
import shutil
import zipfile
from pathlib import Path
from typing import NamedTuple

from tsr_jax import cache, files
from tsr_jax.errors import TsrError, UserError
from tsr_jax.progress import Progress, silent

MIRROR = "TSR_MIRROR"
CONNECT_SECONDS, STALL_SECONDS = 3, 60
INSTEAD = "pass --data=PATH to a copy of it, or try the :demo preset, which needs no data"


class Download(NamedTuple):
    folder_url: str
    checksums: dict[str, str]  # By archive.


DOWNLOADS = {
    "gtsrb": Download(
        "https://sid.erda.dk/public/archives/daaeac0d7ce1152aea9b61d9f1e19370",
        {
            "GTSRB_Final_Training_Images.zip": "md5:f33fd80ac59bff73c82d25ab499e03a3",
            "GTSRB_Final_Test_Images.zip": "md5:c7e4e6327067d32654124b0fe9e82185",
            "GTSRB_Final_Test_GT.zip": "md5:fe31e9c9270bbcd7b84b7f21a9d9d9e5",
        },
    ),
    "belgiumtsc": Download(
        "https://btsd.ethz.ch/shareddata/BelgiumTSC",
        {
            "BelgiumTSC_Training.zip": (
                "sha256:e5f6a33c18716917d69989488b9f6af573821a7126ca1390af7e75403af1ee61"
            ),
            "BelgiumTSC_Testing.zip": (
                "sha256:1811447452f02ede83c0237f2852fa8bd278f39e40ddcb1ba01c2ed212e735fa"
            ),
        },
    ),
}
# These have no published checksum.
BY_HAND = {
    "gtsdb": "https://sid.erda.dk/public/archives/ff17dc924eba88d5d01a807357d6614c/FullIJCNN2013.zip",
    "btsd": "https://btsd.ethz.ch/shareddata/",
    "tsrd": "http://www.nlpr.ia.ac.cn/pal/trafficdata/recognition.html",
    "tt100k": "https://cg.cs.tsinghua.edu.cn/traffic-sign/data_model_code/data.zip",
}


def fetch(source: str, progress: Progress = silent) -> Path:
    """The folder of the set that `source` names."""
    name = source.lower()
    if name in BY_HAND:
        raise UserError(f"get {name} from {BY_HAND[name]}, unzip it and pass --data=PATH")
    if name not in DOWNLOADS:
        names = [*DOWNLOADS, *BY_HAND, "builtin"]
        near = difflib.get_close_matches(name, names, n=1, cutoff=0.8)
        hint = f"did you mean {near[0]!r}?" if near else f"nor is it one of {', '.join(names)}"
        raise UserError(f"no data at {source!r}: there is no such file or folder; {hint}")
    home = cache.root() / "downloads" / name
    unpacked, archives = home / name, home / "archives"
    if not unpacked.exists():
        with cache.writing(home):
            if not unpacked.exists():
                paths = [_download(name, a, archives, progress) for a in DOWNLOADS[name].checksums]
                with files.atomic(unpacked) as partial:
                    for path in paths:
                        with zipfile.ZipFile(path) as archive:
                            archive.extractall(partial)
                shutil.rmtree(archives)
    return unpacked


def _download(name: str, archive: str, folder: Path, progress: Progress) -> str:
    import pooch
    import requests

    pooch.get_logger().setLevel(logging.ERROR)
    url = f"{(os.environ.get(MIRROR) or DOWNLOADS[name].folder_url).rstrip('/')}/{archive}"
    with progress(desc=archive, unit="B", unit_scale=True, total=1) as bar:
        downloader = pooch.HTTPDownloader(bar, timeout=(CONNECT_SECONDS, STALL_SECONDS))
        try:
            checksum = DOWNLOADS[name].checksums[archive]
            path: str = pooch.retrieve(url, checksum, archive, folder, downloader=downloader)
        except requests.HTTPError as error:
            status = error.response.status_code
            raise UserError(
                f"cannot download {name}, as its host says {status}: {INSTEAD}"
            ) from error
        except requests.RequestException as error:
            raise UserError(
                f"cannot download {name}, as this machine is offline or the host is down: {INSTEAD}"
            ) from error
        except ValueError as error:
            raise TsrError(
                f"{archive} came with a wrong checksum: try again, or {INSTEAD}"
            ) from error
    return path
