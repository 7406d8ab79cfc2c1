"""Joins the boxes of successive frames into tracks: one for each physical sign."""

import collections
import heapq
from typing import NamedTuple

import numpy as np
from scipy import optimize

from tsr_jax.ops import boxes as box_ops
from tsr_jax.scenes import prudent
from tsr_jax.scenes.pipeline import Detector, Found

CONFIRMED = 3  # Detections after which a track is no chance, and the search may carry it on.
PATIENCE = 1.5  # Seconds for which a sign may go undetected.
GLIMPSE = 0.5  # The same for a track that has no name and is not confirmed.
ALIKE = 0.7  # The correlation from which the search is believed.
MOTION_MEMORY, CROPS_KEPT = 24, 5
IMPOSSIBLE = 1e6


class Moment(NamedTuple):
    frame: int
    seconds: float


class Crop(NamedTuple):
    quality: float
    frame: int
    box: list[int]
    pixels: np.ndarray


class Track:
    def __init__(self, number: int, now: Moment, num_classes: int) -> None:
        self.number, self.first, self.last, self.detected = number, now, now, now
        self.detections = 0
        self.crops: list[Crop] = []  # The best first.
        self.template = np.empty(0)
        self._path: collections.deque[np.ndarray] = collections.deque(maxlen=MOTION_MEMORY)
        self._votes, self._accepted_votes = np.zeros((2, num_classes))
        self._weight = 0.0

    @property
    def confidences(self) -> np.ndarray:
        """The mean over its detections, in which near ones count for more."""
        return self._votes / self._weight

    @property
    def accepted(self) -> bool:
        """Whether a third of that weight accepted the class that has won."""
        return bool(self._accepted_votes[self._votes.argmax()] >= self._weight / 3)

    def add(
        self, now: Moment, box: np.ndarray, confidences: np.ndarray, accepted: bool, trust: float
    ) -> None:
        """`trust` is how much the box says of the motion, from 0 to 1."""
        self.last = self.detected = now
        self.detections += 1
        self._path.append(np.array([now.frame, trust, *box]))
        weight = float(box_ops.sizes(box))
        self._weight += weight
        self._votes += weight * confidences
        self._accepted_votes[confidences.argmax()] += weight * accepted

    def keep(self, crop: Crop) -> None:
        self.crops = heapq.nlargest(CROPS_KEPT, [*self.crops, crop], key=lambda each: each.quality)

    def expected(self, frame: int) -> tuple[np.ndarray, float]:
        """Where it should be, and by how many of its sides that may be off.

        Seen from a camera at a steady speed, 1 / size and centre / size are linear in time.
        """
        path = np.array(self._path)
        frames, trusts, boxes = path[:, 0], path[:, 1], path[:, 2:]
        if len(frames) == 1:
            return boxes[0], min(1 + 0.5 * (frame - frames[0]), 4)
        # The longer it has been hidden, the further back its motion is worth taking from.
        gap = frame - frames[-1]
        weights = trusts / (1 + (frames[-1] - frames) / (2 + 2 * gap)) ** 2
        sizes, centres = box_ops.sizes(boxes), box_ops.centres(boxes)
        lines = np.column_stack([centres - centres[-1], np.ones(len(sizes))]) / sizes[:, None]
        *offset, inverse = np.polyfit(frames - frame, lines, 1, w=weights * sizes)[1]
        size = 1 / np.clip(inverse, 0.2 / sizes[-1], 2 / sizes[-1])
        shape = np.average(box_ops.sides(boxes) / sizes[:, None], 0, weights)
        box = box_ops.around(centres[-1] + np.array(offset) * size, shape * size)
        return box, min(1 + 0.05 * gap + 2 * gap / (frames[-1] - frames[0]), 4)

    def costs(self, frame: int, found: Found) -> np.ndarray:
        """Of taking each box as this sign."""
        box, slack = self.expected(frame)
        distances = np.linalg.norm(box_ops.centres(found.boxes) - box_ops.centres(box), axis=1)
        distances /= np.maximum(box_ops.sizes(found.boxes), box_ops.sizes(box))
        growths = np.abs(np.log(box_ops.sizes(found.boxes) / box_ops.sizes(box)))
        is_named_alike = found.confidences.argmax(1) == self.confidences.argmax()
        differs = found.accepted & self.accepted & ~is_named_alike
        # A far sign is easily misread, so another name only narrows where it may be.
        reach = np.where(differs, 0.5, np.where(found.accepted == self.accepted, slack, 1))
        possible = (distances < reach) & (growths < 0.4 + 0.2 * slack)
        # An established track comes before one that a stray box has just begun.
        doubts = 0.5 * (differs | (found.accepted != self.accepted)) + 3 / (1 + self.detections)
        return np.where(possible, distances**2 + 2 * growths**2 + doubts, IMPOSSIBLE)


class Tracker:
    def __init__(self, detector: Detector) -> None:
        self._detector = detector
        self._count = 0
        self.active: list[Track] = []

    def update(
        self, now: Moment, pixels: np.ndarray, found: Found
    ) -> tuple[list[tuple[Track, np.ndarray]], list[Track]]:
        """The tracks that this frame shows, with their boxes, and those that have ended."""
        shown = []
        owners = self._owners(now, found)
        for track, box, signness, confidences, accepted in zip(owners, *found, strict=True):
            # A box that the frame cuts, or a known sign that is half hidden, is out of place.
            is_whole = (box[:2] > 0).all() and (box[2:] < pixels.shape[1::-1]).all()
            trust = (1 if is_whole else 0.1) * (signness + 4 * confidences.max()) / 5
            track.add(now, box, confidences, accepted, trust)
            track.template = prudent.template(pixels, box)
            crop = self._detector.cut(pixels, box[None])[0].copy()
            track.keep(Crop(box_ops.sizes(box) * trust, now.frame, box.astype(int).tolist(), crop))
            shown.append((track, box))
        active, ended = list[Track](), list[Track]()
        for track in self.active:
            is_confirmed = track.detections >= CONFIRMED
            patience = PATIENCE if is_confirmed or track.accepted else GLIMPSE
            is_over = now.seconds - track.detected.seconds > patience
            if is_confirmed and track.last != now and not is_over:
                guess = track.expected(now.frame)[0][None]
                in_view = box_ops.share_inside(guess, box_ops.clipped(guess, pixels))[0, 0]
                is_over = in_view < 0.1 and track.last.seconds < now.seconds - GLIMPSE
                if in_view > 0.9:
                    shown += self._carry(track, now, pixels, guess[0], [box for _, box in shown])
            (ended if is_over else active).append(track)
        self.active = active
        return sorted(shown, key=lambda pair: pair[0].number), ended

    def _owners(self, now: Moment, found: Found) -> list[Track]:
        """The track of each box, which may be a new one."""
        costs = np.array([track.costs(now.frame, found) for track in self.active])
        costs = costs.reshape(len(self.active), len(found.boxes))
        pairs = zip(*optimize.linear_sum_assignment(costs.clip(max=20)), strict=True)
        owners = {box: self.active[row] for row, box in pairs if costs[row, box] < IMPOSSIBLE}
        for box in range(len(found.boxes)):
            if box not in owners:
                self._count += 1
                owners[box] = Track(self._count, now, found.confidences.shape[1])
                self.active.append(owners[box])
        return [owners[box] for box in range(len(found.boxes))]

    @staticmethod
    def _carry(
        track: Track, now: Moment, pixels: np.ndarray, guess: np.ndarray, taken: list[np.ndarray]
    ) -> list[tuple[Track, np.ndarray]]:
        """Looks for a sign that the detector has lost. What it finds never steers the track."""
        box, likeness = prudent.search(pixels, track.template, guess)
        overlaps = box_ops.iou(box[None], np.array([guess, *taken]))[0]
        if likeness < ALIKE or overlaps[0] < 0.3 or overlaps[1:].max(initial=0) > 0.3:
            return []
        track.last = now
        return [(track, box_ops.clipped(box, pixels).round())]
