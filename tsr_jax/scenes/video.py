"""Reads and writes video a frame at a time, through OpenCV."""

import contextlib
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from tsr_jax import files
from tsr_jax.errors import TsrError, UserError

SUFFIXES = (
    ".mp4",
    ".m4v",
    ".mov",
    ".avi",
    ".mkv",
    ".webm",
    ".ts",
    ".mts",
    ".m2ts",
    ".mpg",
    ".mpeg",
    ".wmv",
    ".3gp",
    ".flv",
)
USUAL_RATE = 30.0  # For a file that does not state its own.
# A frame count may be an estimate from the length, which sound can prolong.
MISSING_SECONDS = 0.5


def is_video(name: str) -> bool:
    return name.lower().endswith(SUFFIXES)


class Frame(NamedTuple):
    number: int
    seconds: float
    pixels: np.ndarray  # RGB, and upright.


class Video:
    """Use it in a `with` statement."""

    def __init__(
        self, path: str | os.PathLike[str], should_stop: Callable[[], bool] = bool
    ) -> None:
        """Once `should_stop` gives true, the video ends as if it were cut short."""
        self.path, self._should_stop = os.fspath(path), should_stop
        try:
            # Given a name, FFmpeg would take it for an address or a pattern if it could.
            self._file = open(path, "rb")  # noqa: SIM115
        except OSError as error:
            raise UserError(f"cannot read {path}: {error.strerror}") from error
        self._capture = cv2.VideoCapture(self._file, cv2.CAP_FFMPEG, [])  # type: ignore[call-overload]
        if not self._capture.isOpened():
            self.__exit__()
            raise UserError(
                f"cannot read {path}: not a video, or one that was cut off before its index"
            )
        rate = self._capture.get(cv2.CAP_PROP_FPS)
        self.rate = rate if 0 < rate < 10_000 else USUAL_RATE
        self.stated_frames = max(0, int(self._capture.get(cv2.CAP_PROP_FRAME_COUNT)))
        self.frames_read, self._seconds = 0, 0.0

    def __enter__(self) -> "Video":
        return self

    def __exit__(self, *_: object) -> None:
        self._capture.release()
        self._file.close()

    def frames(self, stride: int = 1) -> Iterator[Frame]:
        while not (self.frames_read and self._should_stop()) and self._capture.grab():
            number, stamp = self.frames_read, self._capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
            self._seconds = (
                stamp if stamp > self._seconds else self._seconds + bool(number) / self.rate
            )
            self.frames_read += 1
            if number % stride == 0:
                is_read, pixels = self._capture.retrieve()
                if is_read:
                    yield Frame(number, self._seconds, cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB))
        if not self.frames_read:
            raise UserError(f"cannot read {self.path}: none of its frames can be decoded")

    @property
    def is_cut_short(self) -> bool:
        """Once it is read: whether it ended before the frame and the time that it states."""
        reached = max(self.frames_read / self.rate, self._seconds)
        stated = self.stated_frames / self.rate
        return stated - reached > min(MISSING_SECONDS, stated / 5)


@contextlib.contextmanager
def writing(path: Path, rate: float) -> Iterator[Callable[[np.ndarray], None]]:
    """Gives a function that adds an RGB frame to an MP4 file, which appears when it is whole."""
    writer, rate = cv2.VideoWriter(), min(max(round(rate, 2), 0.1), 600)  # As MPEG-4 can state.
    with files.atomic(path, suffix=".mp4") as partial:

        def write(pixels: np.ndarray) -> None:
            if not writer.isOpened():
                name, codec = os.fsencode(partial.resolve()), cv2.VideoWriter.fourcc(*"mp4v")
                if not writer.open(name, cv2.CAP_FFMPEG, codec, rate, pixels.shape[1::-1]):  # type: ignore[call-overload]
                    raise UserError(
                        f"cannot write {path}: MPEG-4 takes sides from 2 to 8,190 pixels"
                    )
            writer.write(cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR))

        try:
            yield write
        finally:
            writer.release()
        try:  # OpenCV says nothing when it fails to write.
            Video(partial).__exit__()
        except UserError as error:
            raise TsrError(f"cannot write {path}: is the disk full?") from error
