"""Finds and follows the signs of a video, and lists each physical sign once."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from tsr_jax.scenes.pipeline import Detector, Found, looking_ahead
from tsr_jax.scenes.tracks import CONFIRMED, Moment, Track, Tracker
from tsr_jax.scenes.video import Frame, Video

UNKNOWN = "unknown"


class Sign(NamedTuple):
    row: dict[str, Any]  # Of the inventory.
    crops: list[np.ndarray]  # The best first.


class Step(NamedTuple):
    frame: Frame | None  # None after the last, when the signs still in view are listed.
    boxes: list[dict[str, Any]]  # As `Detector.detect` gives them, named by their tracks so far.
    signs: list[Sign]  # Those that are now out of sight for good.


def follow(detector: Detector, video: Video, stride: int = 1) -> Iterator[Step]:
    """Looks at every `stride`th frame. Nothing is kept of the frames and signs gone by."""
    tracker, steps = Tracker(detector), 0

    def named(track: Track) -> dict[str, Any]:
        votes, accepted = track.confidences[None], np.array([track.accepted])
        return dict(detector.recognizer.rows([video.path], votes, accepted)[0])

    def is_sign(track: Track) -> bool:
        """A name makes up for the frames skipped. Without one, detections must not be sparse."""
        if track.accepted:
            return track.detections * stride >= min(CONFIRMED, steps)
        looks = (track.detected.frame - track.first.frame) / stride + 1
        return track.detections >= max(min(CONFIRMED, steps), looks / 3)

    def listed(tracks: list[Track]) -> list[Sign]:
        return [_as_sign(track, named(track)) for track in filter(is_sign, tracks)]

    def look(frame: Frame) -> tuple[Frame, Found]:
        return frame, detector.look(frame.pixels)

    for looked in looking_ahead(look, video.frames(stride)):
        frame, found = looked.result()
        steps += 1
        shown, ended = tracker.update(Moment(frame.number, frame.seconds), frame.pixels, found)
        boxes = [
            {
                **named(track),
                "box": box.astype(int).tolist(),
                "frame": frame.number,
                "track": track.number,
            }
            for track, box in shown
        ]
        yield Step(frame, boxes, listed(ended))
    yield Step(None, [], listed(tracker.active))


def _as_sign(track: Track, row: dict[str, Any]) -> Sign:
    crops = track.crops
    if not track.accepted:
        row |= {"label": "", "name": UNKNOWN}
    row |= {"box": crops[0].box, "frame": crops[0].frame, "track": track.number}
    row |= {"first_time": round(track.first.seconds, 3), "last_time": round(track.last.seconds, 3)}
    return Sign(row | {"detections": track.detections}, [crop.pixels for crop in crops])
