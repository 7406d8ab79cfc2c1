"""The classes of the public sets: names, families and mirror images."""

from collections.abc import Iterable, Mapping, Sequence

from tsr_jax.data.dataset import CONTEXT, SignClass
from tsr_jax.data.labels import in_counting_order


def _numbered(
    names: Sequence[str],
    families: Mapping[str, Iterable[int]],
    symmetric: Iterable[int],
    mirror_pairs: Mapping[int, int],
) -> tuple[SignClass, ...]:
    family_of = {number: family for family, numbers in families.items() for number in numbers}
    mirrors = {n: n for n in symmetric} | {b: a for a, b in mirror_pairs.items()} | {**mirror_pairs}
    return tuple(
        SignClass(str(number), name, family_of.get(number, ""), str(mirrors.get(number, "")))
        for number, name in enumerate(names)
    )


GTSRB = _numbered(
    (
        *(f"speed limit {limit}" for limit in (20, 30, 50, 60, 70, 80)),
        *("end of speed limit 80", "speed limit 100", "speed limit 120", "no overtaking"),
        *("no overtaking by trucks", "priority at next junction", "priority road", "give way"),
        *("stop", "no vehicles", "no trucks", "no entry", "danger", "bend left", "bend right"),
        *("double bend", "uneven road", "slippery road", "road narrows on the right"),
        *("road works", "traffic signals", "pedestrians", "children", "cyclists", "snow or ice"),
        *("wild animals", "end of all limits", "turn right", "turn left", "ahead only"),
        *("ahead or right", "ahead or left", "keep right", "keep left", "roundabout"),
        *("end of no overtaking", "end of no overtaking by trucks"),
    ),
    {
        "prohibitory": (0, 1, 2, 3, 4, 5, 7, 8, 9, 10, 15, 16),
        "danger": (11, *range(18, 32)),
        "mandatory": range(33, 41),
        "derestriction": (6, 32, 41, 42),
    },
    symmetric=(11, 12, 13, 15, 17, 18, 22, 26, 30, 35),
    mirror_pairs={19: 20, 33: 34, 36: 37, 38: 39},
)

BELGIUMTSC = _numbered(
    (
        *("uneven road", "speed hump ahead", "slippery road", "bend left", "bend right"),
        *("double bend, left first", "double bend, right first", "children", "cyclists", "cattle"),
        *("road works", "traffic signals", "level crossing with barriers", "danger"),
        *("road narrows", "road narrows on the left", "road narrows on the right"),
        *("priority at next junction", "junction with priority to the right", "give way"),
        *("give way to oncoming traffic", "stop", "no entry", "no bicycles", "weight limit"),
        *("no trucks", "width limit", "height limit", "no vehicles", "no left turn"),
        *("no right turn", "no overtaking", "speed limit", "shared path", "ahead only"),
        *("follow the arrow", "ahead or turn", "roundabout", "cycle path"),
        *("divided path", "no parking", "no stopping", "no parking from the 1st to the 15th"),
        *("no parking from the 16th to the 31st", "priority over oncoming traffic", "parking"),
        *("parking for the disabled", "parking for cars", "parking for trucks"),
        *("parking for coaches", "parking on the pavement", "residential zone"),
        *("end of residential zone", "one way", "dead end", "end of road works"),
        *("pedestrian crossing", "cycle crossing", "direction to parking", "speed hump"),
        *("end of priority road", "priority road"),
    ),
    {
        "danger": range(19),
        "prohibitory": (20, *range(23, 33)),
        "mandatory": range(33, 40),
        "parking ban": range(40, 44),
        "information": range(44, 60),
        "priority road": (60, 61),
    },
    symmetric=(0, 1, 11, 12, 13, 14, 17, 18, 19, 22, 28, 34, 41, 53, 54, 59, 61),
    mirror_pairs={3: 4, 5: 6, 15: 16},
)

TSRD = _numbered(
    (
        *(f"speed limit {limit}" for limit in (5, 15, 30, 40, 50, 60, 70, 80)),
        *("no ahead or left", "no ahead or right", "no ahead", "no left turn"),
        *("no left or right turn", "no right turn", "no overtaking", "no U-turn"),
        *("no motor vehicles", "no horn", "end of speed limit 40", "end of speed limit 50"),
        *("ahead or right", "ahead only", "turn left", "turn left or right", "turn right"),
        *("keep left", "keep right", "roundabout", "motor vehicles only", "sound horn"),
        *("cycle lane", "U-turn", "obstacle, pass either side", "traffic signals", "danger"),
        *("pedestrians", "cyclists", "children", "bend right", "bend left", "steep descent"),
        *("steep ascent", "slow", "side road on the right", "side road on the left", "village"),
        *("double bend", "level crossing without barriers", "road works", "winding road"),
        *("level crossing with barriers", "accident spot", "stop", "no vehicles", "no stopping"),
        *("no entry", "give way", "checkpoint"),
    ),
    {
        "prohibitory": (*range(18), 53, 57),
        "derestriction": (18, 19),
        "mandatory": range(20, 32),
        "danger": range(32, 52),
    },
    symmetric=(21, 23, 28, 34, 53, 54, 55),
    mirror_pairs={22: 24, 25: 26, 43: 44},
)

NUMBERED = {"gtsrb": GTSRB, "belgiumtsc": BELGIUMTSC, "tsrd": TSRD}

# The classes with a hundred signs or more, on which TT100K's figures are published.
TT100K_STANDARD = (  # noqa: SIM905
    "i2 i4 i5 il100 il60 il80 io ip p10 p11 p12 p19 p23 p26 p27 p3 p5 p6 pg ph4 ph4.5 ph5 pl100 "
    "pl120 pl20 pl30 pl40 pl5 pl50 pl60 pl70 pl80 pm20 pm30 pm55 pn pne po pr40 w13 w32 w55 w57 "
    "w59 wo"
).split()


# Eight of GTSRB's test images are frames of this stop sign. Recompressed copies hide that.
LEAKED_GROUPS = {"gtsrb": frozenset({"14/23"})}


def context(label_set: str) -> float:
    """What the set's crops show on each side of a sign."""
    return 0.0 if label_set == "tt100k" else CONTEXT


def classes(label_set: str, found: Iterable[str]) -> Sequence[SignClass]:
    """All the classes of a numbered set, or of any other set those whose labels were found."""
    if label_set in NUMBERED:
        return NUMBERED[label_set]
    labels = in_counting_order(found)
    if label_set != "tt100k":
        return [SignClass(label, label) for label in labels]
    families = {"i": "mandatory", "p": "prohibitory", "w": "danger"}
    return [
        SignClass(label, label, families.get(label[0], ""), label * (label in ("pb", "pn", "pne")))
        for label in labels
    ]
