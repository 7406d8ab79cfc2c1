"""The hundred built-in signs: a plate, and strokes or text on it.

Coordinates run from -1 to 1, rightward and downward.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

Point = tuple[float, float]
Stroke = Sequence[Point]
Colour = tuple[int, int, int]

RED, BLUE, YELLOW = (200, 25, 35), (15, 75, 175), (245, 195, 20)
WHITE, BLACK = (240, 240, 240), (20, 20, 20)


def _polygon(sides: int, turn: float = 0, radius: float = 1, centre: Point = (0, 0)) -> Stroke:
    angles = [2 * math.pi * (corner + turn) / sides for corner in range(sides + 1)]
    return [(centre[0] + radius * math.sin(a), centre[1] - radius * math.cos(a)) for a in angles]


def _arrow(*shaft: Point) -> list[Stroke]:
    (x0, y0), (x, y) = shaft[-2:]
    back = math.atan2(y0 - y, x0 - x)
    left, right = [
        (x + 0.55 * math.cos(back + a), y + 0.55 * math.sin(back + a)) for a in (-0.7, 0.7)
    ]
    return [shaft, [left, (x, y), right]]


class Plate(NamedTuple):
    outline: Stroke
    rim: Colour
    face: Colour
    ink: Colour
    face_scale: float = 0.78
    ink_scale: float = 0.5
    middle: float = 0.0  # Where the face and its ink are centred, down the plate.


_DISC, _DIAMOND = _polygon(48), _polygon(4)
PLATES = {
    "prohibition": Plate(_DISC, RED, WHITE, BLACK),
    "end": Plate(_DISC, BLACK, WHITE, BLACK, 0.95),
    "mandatory": Plate(_DISC, WHITE, BLUE, WHITE, 0.94, 0.58),
    "danger": Plate(_polygon(3, 0, 1.2, (0, 0.28)), RED, WHITE, BLACK, 0.72, 0.33, 0.28),
    "warning": Plate(_DIAMOND, BLACK, YELLOW, BLACK, 0.92, 0.45),
    "information": Plate(_polygon(4, 0.5, 1.3), WHITE, BLUE, WHITE, 0.92, 0.62),
    "stop": Plate(_polygon(8, 0.5, 1.05), WHITE, RED, WHITE, 0.93, 0.7),
    "give way": Plate(_polygon(3, 0.5, 1.2, (0, -0.28)), RED, WHITE, BLACK, 0.68, 0.3, -0.28),
    "priority": Plate(_DIAMOND, WHITE, YELLOW, BLACK, 0.62),
    "no entry": Plate(_DISC, WHITE, RED, WHITE, 0.96, 0.65),
    "parking ban": Plate(_DISC, RED, BLUE, RED, 0.78, 0.6),
}

_UPRIGHT: Stroke = [(0, 1), (0, -1)]
_ACROSS: Stroke = [(-1, 0), (1, 0)]
SLASH: Stroke = [(-1, -1), (1, 1)]
_SYMMETRIC: dict[str, list[Stroke]] = {
    "ahead": _arrow(*_UPRIGHT),
    "crossroads": [_UPRIGHT, _ACROSS],
    "dead end": [[(0, 1), (0, -0.7)], [(-0.8, -0.7), (0.8, -0.7)]],
    "road narrows": [
        [(s * 0.7, 1), (s * 0.7, 0.3), (s * 0.3, -0.2), (s * 0.3, -1)] for s in (-1, 1)
    ],
    "hazard": [[(0, -1), (0, 0.3)], [(0, 0.9), (0, 0.95)]],
    "bump": [[(-1.1, 0.7), (-0.6, 0.7), (-0.25, 0.15), (0.25, 0.15), (0.6, 0.7), (1.1, 0.7)]],
    "roundabout": [_polygon(24, radius=0.8)],
    "pedestrians": [
        _polygon(8, 0, 0.1, (0, -0.85)),
        [(-0.5, 1), (0, 0.2), (0, -0.4), (0, 0.2), (0.5, 1)],
        [(-0.55, 0.1), (0, -0.4), (0.55, 0.1)],
    ],
}
_HANDED: dict[str, list[Stroke]] = {
    "go": _arrow(*_ACROSS),
    "turn": _arrow((-0.5, 1), (-0.5, -0.1), (-0.2, -0.4), (0.9, -0.4)),
    "keep": _arrow((-0.75, -0.75), (0.75, 0.75)),
    "ahead or": [*_arrow((-0.4, 1), (-0.4, -1)), *_arrow((-0.4, 0.3), (1, 0.3))],
    "u-turn": _arrow((-0.5, 1), (-0.5, -0.5), (0, -0.9), (0.5, -0.5), (0.5, 0.8)),
    "bend": [[(-0.3, 1), (-0.3, -0.1), (0, -0.5), (0.6, -0.75)]],
    "double bend": [[(-0.5, 1), (-0.5, 0), (0.4, 0.2), (0.4, -0.9)]],
    "side road": [_UPRIGHT, [(0, 0), (0.9, 0)]],
}
_PICTOGRAMS: dict[str, list[Stroke]] = {
    **_SYMMETRIC,
    **{f"{name} right": strokes for name, strokes in _HANDED.items()},
    **{
        f"{name} left": [[(-x, y) for x, y in stroke] for stroke in strokes]
        for name, strokes in _HANDED.items()
    },
}


class Design(NamedTuple):
    name: str
    plate: str
    strokes: Sequence[Stroke] = ()
    text: str = ""
    slash: Colour | None = None
    mirror: str = ""  # The name of the design that this one looks like when flipped.


def _pictograms(plate: str, names: str, slash: Colour | None = None) -> Iterator[Design]:
    for name in names.split(", "):
        sides = {name: name}
        if name in _HANDED:
            sides = {f"{name} left": f"{name} right", f"{name} right": f"{name} left"}
        for side, other in sides.items():
            mirror = "" if slash else f"{plate}: {other}"
            yield Design(f"{plate}: {side}", plate, _PICTOGRAMS[side], "", slash, mirror)


def _all_designs() -> Iterator[Design]:
    yield Design("stop", "stop", text="STOP")
    yield Design("give way", "give way", mirror="give way")
    yield Design("priority road", "priority", mirror="priority road")
    yield Design("no entry", "no entry", [_ACROSS], mirror="no entry")
    yield Design("no vehicles", "prohibition", mirror="no vehicles")
    yield Design("no parking", "parking ban", [SLASH])
    yield Design("no stopping", "parking ban", [SLASH, [(1, -1), (-1, 1)]], mirror="no stopping")
    for speed in (5, *range(10, 140, 10)):
        yield Design(f"speed limit {speed}", "prohibition", text=str(speed))
    for speed in range(30, 100, 10):
        yield Design(f"end of speed limit {speed}", "end", text=str(speed), slash=BLACK)
    for speed in range(30, 80, 10):
        yield Design(f"minimum speed {speed}", "mandatory", text=str(speed))
    for limit in ("2t", "3t", "5t", "7t", "12t", "2m", "3m", "4m", "5m"):
        yield Design(f"limit {limit}", "prohibition", text=limit)
    for name, letter in (("parking", "P"), ("hospital", "H"), ("metro", "M")):
        yield Design(name, "information", text=letter)
    roads = "crossroads, dead end, road narrows, bump, roundabout, pedestrians, bend, double bend"
    yield from _pictograms("prohibition", "ahead, pedestrians, turn, u-turn", RED)
    yield from _pictograms("mandatory", "ahead, roundabout, pedestrians, go, turn, keep, ahead or")
    yield from _pictograms("danger", f"{roads}, side road, hazard")
    yield from _pictograms("warning", f"{roads}, side road, hazard, turn, u-turn")
    yield from _pictograms("information", "ahead, dead end, pedestrians, bump, go, u-turn")


# These come first, so that a small set has several shapes as well as signs that look alike.
_FIRST_DOZEN = (
    *("stop", "give way", "priority road", "no entry"),
    *("speed limit 30", "speed limit 50", "speed limit 70", "parking"),
    *("mandatory: turn left", "mandatory: turn right", "danger: crossroads", "danger: bump"),
)
DESIGNS = tuple(sorted(_all_designs(), key=lambda design: design.name not in _FIRST_DOZEN))
