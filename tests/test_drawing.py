import numpy as np
import pytest

from tsr_jax.scenes import drawing


def captioned(name):
    row = {"box": [20, 60, 60, 100], "accepted": True, "name": name, "confidence": 0.9}
    return drawing.annotated(np.full((120, 300, 3), 255, np.uint8), [row])


def test_letters_that_opencv_lacks_are_drawn_and_not_replaced():
    # Matplotlib brings a font with Greek, so this needs none from the system.
    assert not np.array_equal(captioned("ΣΤΟΠ"), captioned("ΟΔΟΣ"))


@pytest.mark.parametrize("name", ["give way", "Höhe", "ΣΤΟΠ", "限速", "a\nb\udce9"])
def test_a_caption_stays_on_its_plate(name):
    image = captioned(name)
    plate, ink = (
        np.argwhere((image[:57] == drawing.NAMED).all(-1)),
        np.argwhere(image[..., 1] < 128),
    )
    assert len(ink) > 20
    assert (ink.min(0) >= plate.min(0)).all()
    assert (ink.max(0) <= (60, plate[:, 1].max())).all()
