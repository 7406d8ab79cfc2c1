import numpy as np

from tsr_jax.data import builtin


def test_there_are_a_hundred_different_designs_and_mirrors_are_true():
    drawn = {design.name: builtin.draw(design).astype(float) for design in builtin.DESIGNS}
    assert len({image.tobytes() for image in drawn.values()}) == 100
    for design in (design for design in builtin.DESIGNS if design.mirror):
        flipped = np.roll(drawn[design.name][:, ::-1], 1, axis=1)
        assert min(drawn, key=lambda name: np.abs(drawn[name] - flipped).sum()) == design.mirror


def test_a_built_in_image_depends_on_its_seed_and_path_alone():
    small, whole, other = builtin.dataset(3), builtin.dataset(), builtin.dataset(3, seed=1)
    assert small.synthetic
    train, test = (small.splits[name][0].path for name in ("train", "test"))
    np.testing.assert_array_equal(small.read(test), whole.read(test))
    assert not np.array_equal(small.read(test), other.read(test))
    assert not np.array_equal(small.read(test), small.read(train))
