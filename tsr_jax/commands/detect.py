"""usage: tsr detect [--model=DIR] [--recognizer=DIR] PHOTO|VIDEO|FOLDER ... [--output=DIR]

Finds and names the signs in street scenes, and in video follows each under a track number.
A sign that cannot be named is listed with its likeliest name, and accepted is false.
A file that cannot be read is named, the rest are answered, and the exit status is 2.
"""

import contextlib
import functools
import logging
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from absl import flags

import tsr_jax
from tsr_jax.commands import console, options
from tsr_jax.errors import TsrError, UserError

if TYPE_CHECKING:
    from tsr_jax.scenes.outputs import Coco
    from tsr_jax.scenes.pipeline import Detection, Detector
    from tsr_jax.scenes.video import Video

logger = logging.getLogger(__name__)

Rows = Iterator[dict[str, Any]]
Photo = tuple[Any, list["Detection"]]  # Its pixels and its signs.


def define_flags() -> flags.FlagValues:
    values = options.define(
        "model",
        recognizer="A model that names the signs, in place of the detector's own.",
        output="A folder for annotated copies and, of a video, its boxes, inventory and crops.",
        coco="A new JSON file for the detections, as a COCO data set.",
    )
    options.add_count(values, "stride", 1, "Looks at every so many frames.")
    options.add_switch(values, "inventory", "Prints a row for each physical sign of a video.")
    return values


def _look(detector: "Detector", path: str) -> Photo | None:
    from tsr_jax.data import images
    from tsr_jax.scenes import video

    if video.is_video(path):
        return None
    pixels = images.read(path)
    return pixels, detector.rows(path, detector.look(pixels))


def _of_photo(path: str, photo: Photo, target: Path | None, coco: "Coco | None") -> Rows:
    from tsr_jax.scenes import drawing, outputs

    pixels, rows = photo
    if target:
        outputs.save_image(drawing.annotated(pixels, rows), target)
    if coco:
        coco.add(path, pixels, rows)
    yield from map(dict, rows)


def _of_video(
    detector: "Detector",
    video: "Video",
    target: Path | None,
    coco: "Coco | None",
    stride: int,
    inventory: bool,
) -> Rows:
    from tsr_jax.scenes import footage, outputs

    with contextlib.ExitStack() as stack:
        bar = stack.enter_context(console.progress(total=video.stated_frames or None, unit="frame"))
        record = None
        for step in footage.follow(detector, video, stride):
            if target:
                record = record or stack.enter_context(
                    outputs.recording(target, video.rate / stride)
                )
                record(step)
            if coco and step.frame:
                coco.add(video.path, step.frame.pixels, step.boxes, frame=step.frame.number)
            yield from [sign.row for sign in step.signs] if inventory else step.boxes
            bar.update(video.frames_read - bar.n)
    if video.is_cut_short:
        message = "%s is cut short: these are the signs in the first %d of its %d frames"
        logger.warning(message, video.path, video.frames_read, video.stated_frames)


def run(arguments: Sequence[str]) -> int:
    values = define_flags()
    given = options.parse(values, arguments, files=True)
    if not given:
        raise UserError("detect needs at least one photo, video or folder")
    output = options.folder("output", values.output) if values.output else None
    coco_file = values.coco and options.new_file("coco", values.coco, ".json", coming=output)

    from tsr_jax.data import images
    from tsr_jax.scenes import outputs, video
    from tsr_jax.scenes.pipeline import looking_ahead

    paths = list(images.find(given, images.SUFFIXES + video.SUFFIXES, without=output))
    videos = sum(map(video.is_video, paths))
    if values.inventory and videos < len(paths):
        raise UserError("--inventory is for videos alone: pass the photos in another command")
    targets = output and outputs.plan(paths, output)
    console.announce_devices()
    detector = tsr_jax.load_detector(values.model, values.recognizer)
    coco = outputs.Coco(detector.recognizer.classes, coco_file) if coco_file else None
    failures: list[Exception] = []

    def rows(should_stop: Callable[[], bool]) -> Rows:
        looks = looking_ahead(functools.partial(_look, detector), paths)
        shown = console.progress(paths, unit="file", disable=len(paths) < 2)
        for index, (path, looked) in enumerate(zip(shown, looks, strict=True)):
            target = targets[index] if targets else None
            if should_stop():
                return
            try:
                if photo := looked.result():  # Beside a video's rows, it has the same columns.
                    blank = dict.fromkeys(("frame", "track") if videos else ())
                    yield from (row | blank for row in _of_photo(path, photo, target, coco))
                else:
                    with video.Video(path, should_stop) as source:
                        yield from _of_video(
                            detector, source, target, coco, values.stride, values.inventory
                        )
            except (TsrError, OSError) as error:
                console.print_error(error)
                failures.append(error)

    with console.deferring_interrupt() as should_stop:
        if not console.print_rows(rows(should_stop), values.format) and len(failures) < len(paths):
            logger.info("found no sign")
        if coco:
            coco.save()
    return min((getattr(error, "status", TsrError.status) for error in failures), default=0)
